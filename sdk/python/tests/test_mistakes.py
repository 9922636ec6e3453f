"""Each mistake gets a message with its place and its cure."""

import pytest
import wopf
from wopf.testing import TestHost

MAP = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}


def run(plugin, preamble, statement):
    """The statement is on line 5."""
    plugin(f"{preamble}\n@wopf.reconcile('v1/ConfigMap')\nasync def work(cx):\n    {statement}\n")
    return TestHost().given(MAP).run("work", "ConfigMap/a")


@pytest.mark.parametrize(
    ("preamble", "statement", "advice"),
    [
        ("import os", "os.environ.get('HOME')", "declare a config"),
        ("from os import environ", "environ['HOME']", "declare a config"),
        ("import threading", "threading.Timer(1, print).start()", "a timer or a daemon"),
        (
            "from concurrent.futures import ThreadPoolExecutor",
            "ThreadPoolExecutor().submit(print)",
            "a timer or a daemon",
        ),
        ("import asyncio", "await asyncio.to_thread(print)", "do not need await"),
        ("import subprocess", "subprocess.check_output(['true'])", "in a Job"),
        ("import os", "os.system('true')", "in a Job"),
        ("import tempfile", "tempfile.NamedTemporaryFile()", "io.BytesIO"),
        ("import tempfile", "tempfile.TemporaryDirectory()", "io.BytesIO"),
    ],
)
def test_what_a_sandbox_lacks(plugin, preamble, statement, advice):
    with pytest.raises(wopf.Unsupported, match=f"src/handlers.py:5 .*{advice}"):
        run(plugin, preamble, statement)


@pytest.mark.parametrize(
    ("preamble", "statement"),
    [
        ("SEEN = {}", "SEEN['a'] = 1"),
        ("SEEN = {'a': [[]]}", "SEEN['a'][0].append(1)"),
        ("SEEN = 0", "global SEEN; SEEN += 1"),
        ("class SEEN: count = 0", "SEEN.count += 1"),
        ("import itertools; SEEN = itertools.count()", "next(SEEN)"),
    ],
)
def test_a_changed_module_variable_fails_the_test(plugin, preamble, statement):
    with pytest.raises(AssertionError, match="work changed the module-level variable SEEN in src/handlers.py.*cx.memo"):
        run(plugin, preamble, statement)


def test_a_cache_inside_a_library_is_no_change(plugin):
    assert run(plugin, "import logging; LOG = logging.getLogger('a')", "LOG.info('a')").error is None


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("@wopf.create('v1/Pod', retries=3)\ndef a(): ...", "did you mean attempts"),
        ("@wopf.create('v1/Pod')\ndef a(patch): ...", r"a \(handlers.py:2\) takes patch.*cx.set_status"),
        ("@wopf.create('pods')\ndef a(): ...", "'pods' is not a kind such as"),
        ("@wopf.create\ndef a(body): ...", "it names no kind"),
        ("@wopf.timer('v1/Pod', interval='1 h')\ndef a(): ...", "is not a duration"),
        ("@wopf.resume('v1/Pod')\n@wopf.create('v1/Pod')\ndef a(): ...", "two handlers have the id a"),
        ("def a(): ...", "the plugin has no handler"),
    ],
)
def test_a_wrong_declaration(plugin, declaration, message):
    with pytest.raises(TypeError, match=message):
        plugin(declaration)
        TestHost()


def test_a_returned_status_is_not_dropped_silently(plugin):
    with pytest.raises(TypeError, match="call cx.set_status"):
        run(plugin, "pass", "return {'done': True}")


def test_an_undeclared_request_fails_the_test(plugin):
    with pytest.raises(AssertionError, match="add uses="):
        run(plugin, "pass", "cx.api('v1/Secret').get('a')")


@pytest.mark.parametrize(
    "call", ["requests.post(URL, json=1).text", "httpx.post(URL, json=1).text", "urlopen(URL, b'1').read().decode()"]
)
def test_stock_clients_reach_the_script_and_no_network(plugin, call):
    plugin(f"""
        import httpx, requests
        from urllib.request import urlopen
        URL = "https://example.test/a?b"

        @wopf.reconcile("v1/ConfigMap", condition="Ready")
        def work(cx):
            cx.set_status({{"reply": {call}}})
    """)
    done = TestHost().given(MAP).http_reply(200, "fine").run("work", "ConfigMap/a")
    assert done.status["reply"] == "fine"
    assert [(sent.method, sent.url, sent.body) for sent in done.http_requests] == [
        ("POST", "https://example.test/a?b", b"1")
    ]


def test_a_status_that_is_changed_and_not_sent_is_pointed_out(plugin, caplog):
    plugin("@wopf.reconcile('v1/ConfigMap')\ndef work(status):\n    status['done'] = True\n")
    TestHost().given(MAP).run("work", "ConfigMap/a")
    assert "work (handlers.py:2) changed its parameter status" in caplog.text
