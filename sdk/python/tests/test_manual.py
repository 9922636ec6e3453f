"""The manual's examples in Python work as it says."""

import re
import textwrap
from pathlib import Path

import pytest
import wopf
from wopf.testing import TestHost

DOCS = Path(__file__).parents[3] / "docs"


def examples_of(page):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    return "\n\n".join(textwrap.dedent(block) for block in blocks if "@kopf." not in block)


def queue(**spec):
    return {"apiVersion": "example.com/v1", "kind": "Queue", "metadata": {"name": "a"}, "spec": spec}


@pytest.fixture
def ported(plugin):
    plugin(examples_of("from-kopf.md"))
    return TestHost().given(queue(size=3, topics=["x", "y"]))


def test_the_guide(plugin):
    guide = plugin(examples_of("python.md"))
    host = TestHost({"reportUrl": "https://example.com/closed"})
    guide.test_a_site_waits_for_its_theme(host)

    site = host.get("Site/shop")
    admitted = host.admit(site | {"spec": {"title": "Other", "unknown": 1}}, old=site)
    assert admitted.rejections == ["spec.title: it cannot be changed"]
    assert (admitted.object.labels, admitted.object.spec["unknown"]) == ({"example.com/size": "small"}, 1)

    [request] = host.delete("Site/shop").http_reply(204).run("report", "Site/shop").http_requests
    assert request.json() == {"closed": "shop"}
    assert not host.get("Site/shop")


def test_children_and_status(ported):
    assert ported.run("provision", "Queue/a").status == {"provisioned": True}
    assert ported.get("ConfigMap/a")["data"] == {"size": "3"}


def test_errors(ported):
    assert ported.http_reply(503).run("register", "Queue/a").error.delay == 30
    assert isinstance(ported.given(queue(size=1001)).run("register", "Queue/a").error, wopf.PermanentError)


def test_events_updates_and_two_decorators(ported, caplog):
    caplog.set_level("INFO")
    assert [event["reason"] for event in ported.run("announce", "Queue/a", reason="new").events] == ["Noticed"]
    ported.run("resize", "Queue/a", diff=[("spec.size", 1, 3)])
    assert "from 1 to 3" in caplog.text
    for handler in ("count", "count_new"):
        ported.run(handler, "Queue/a")
    assert ported.metric("queues_seen") == 2


def test_a_finished_step_is_not_repeated(ported):
    assert ported.http_reply(200).http_reply(500).run("add_topics", "Queue/a").error
    assert [request.url[-1] for request in ported.http_reply(200).run("add_topics", "Queue/a").http_requests] == ["y"]


def test_startup_hands_a_value_to_cleanup(ported, caplog):
    caplog.set_level("INFO")
    ported.http_reply(200, "7").run("greet_broker")
    ported.run("say_goodbye")
    assert "leaving broker 7" in caplog.text


def test_a_daemon_polls(ported):
    began = ported.now
    run = ported.http_reply(200, json={"length": 1}).http_reply(200, json={"length": 0}).run("drain", "Queue/a")
    assert (run.status, (ported.now - began).seconds) == ({"drained": True}, 10)


def test_indexes_and_filters(ported):
    spec = {"nodeName": "n", "containers": [{}]}
    ported.given({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "labels": {"queue": "a"}}, "spec": spec})
    assert ported.run("list_consumers", "Queue/a").status == {"consumers": ["p"]}
    with pytest.raises(AssertionError, match="leaves Pod/p out"):
        ported.run("crowded", "Pod/p")


def test_admission(ported):
    assert ported.admit(queue()).object.spec == {"size": 10}
    assert ported.admit(queue(size=0)).rejections == ["spec.size: it must be at least 1"]
    assert ported.admit(queue(size=501)).warnings == ["a queue of this size is slow"]
