import json
import logging
from datetime import timedelta

import wopf

MAP = "v1/ConfigMap"


def say(*values):
    logging.getLogger(__name__).info(json.dumps({"said": values}))


def actions(case):
    return json.loads(case.spec.script or "[]")


def ending(case, cx):
    match case.annotations.get("end"):
        case "retry":
            raise wopf.TemporaryError("later", "1h", reason="Busy")
        case "fail":
            raise wopf.PermanentError("never")
        case "missing":
            cx.require(MAP, "none")
        case "wait":
            cx.not_ready("Waiting", "not yet")
            return wopf.Next.on_change()
    return None


def config_map(name, value):
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "labels": {"of": "script"}},
        "data": {"key": value},
    }


def value_of(found):
    return found and found.get("data", {}).get("key")


def http(cx, url, body):
    response = cx.http("POST", url, headers={"x-of": "script"}, json=body)
    return [response.status, response.is_whole, response.ok().text]


def tcp(cx, host, port, ca):
    with cx.connect(host, port) as stream:
        if ca:
            stream.start_tls(wopf.Tls(ca=ca))
        stream.write(b"GET /healthz HTTP/1.0\r\n\r\n")
        return stream.read(12).decode()


def run_command(cx, *words):
    output = cx.pod("one", container="main").exec(words, stdin="in")
    try:
        return [output.exit_code, output.text, bool(output.ok())]
    except wopf.TemporaryError:
        return [output.exit_code, output.text, False]


def perform(cx, action, a=None, b=None, c=None):
    api, child = cx.api(MAP), config_map(a, b or "")
    far = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "far", "namespace": a}}
    return {
        "ensure": lambda: value_of(cx.ensure(child)),
        "adopt": lambda: value_of(cx.ensure(child, adopt=True)),
        "retain": lambda: cx.ensure(child, retain=True).metadata.get("ownerReferences"),
        "ensure all": lambda: [value_of(one) for one in cx.ensure_all([child, config_map(b, a)])],
        "ensure anywhere": lambda: cx.ensure(far, anywhere=True)["type"],
        "create owned": lambda: value_of(cx.create_owned(child)),
        "owned": lambda: [one.name for one in cx.owned(MAP)],
        "keep": lambda: cx.keep_owned(child),
        "leftovers": lambda: [[left["object"].name, left["protected"], left["retained"]] for left in cx.leftovers()],
        "retain leftover": lambda: cx.retain_owned(cx.leftovers()[0]["object"]),
        "prune now": cx.prune_now,
        "get": lambda: value_of(cx.get(MAP, a)),
        "require": lambda: value_of(cx.require(MAP, a)),
        "get all": lambda: [found is not None for found in cx.get_all(MAP, [a, b])],
        "get undeclared": lambda: cx.get("v1/Pod", "a"),
        "api get": lambda: value_of(api.get(a)),
        "api metadata": lambda: value_of(cx.api(MAP, metadata_only=True).get(a)),
        "api list": lambda: [found.name for found in api.list(labels=a, page_size=2)],
        "api create": lambda: value_of(api.create(child)),
        "api dry run": lambda: value_of(cx.api(MAP, dry_run=True).create(child)),
        "api replace": lambda: value_of(api.replace(child)),
        "api apply": lambda: value_of(cx.api(MAP, field_manager="other").apply(child)),
        "api force": lambda: value_of(cx.api(MAP, field_manager="other").apply(child, force=True)),
        "api merge": lambda: value_of(api.patch(a, b)),
        "api json": lambda: value_of(api.patch(a, b, type="json")),
        "api delete": lambda: api.delete(a, because=("Scripted", "as asked")),
        "api delete if": lambda: api.delete(a, if_uid=b),
        "set status": lambda: cx.set_status(a),
        "patch status": lambda: cx.patch_status(a),
        "set condition": lambda: cx.set_condition(a, b, "Because", "so"),
        "remove condition": lambda: cx.remove_condition(a),
        "emit": lambda: cx.emit(a, b, warning=True),
        "count": lambda: cx.count(a, 2, {"a": "b"}) or cx.gauge("level", 7),
        "memo set": lambda: cx.plugin_memo.set(a, b),
        "memo get": lambda: cx.plugin_memo.get(a),
        "memo swap": lambda: cx.plugin_memo.compare_and_swap(a, b, c),
        "memo remove": lambda: cx.plugin_memo.remove(a),
        "store set": lambda: cx.store.set(a, b),
        "store get": lambda: cx.store.get(a),
        "index get": lambda: [[entry.object.name, entry.value] for entry in cx.index("by_key").get(a)],
        "index scan": lambda: [entry.key for entry in cx.index("by_key")],
        "sleep": lambda: cx.sleep("1ms"),
        "digest": lambda: wopf.digest(a),
        "duration": lambda: wopf.parse_duration(a) // timedelta(milliseconds=1),
        "http": lambda: http(cx, a, b),
        "https": lambda: cx.http("GET", a, tls=wopf.Tls(ca=b)).text,
        "tcp": lambda: tcp(cx, a, b, c),
        "exec": lambda: run_command(cx, a, b),
        "logs": lambda: cx.pod("one").logs(tail=2, limit_bytes=14),
        "token": lambda: len(cx.token(a).split(".")),
    }[action]()
