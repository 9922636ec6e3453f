"""A recording of the Rust example `webapp`, replayed by a handler in Python."""

from pathlib import Path

import pytest
from wopf.testing import Replay

RECORDING = Path(__file__).parents[3] / "tests/fixtures/recording-1/negative-replicas.recording.json"


def load(plugin, replicas):
    plugin(f"""
        @wopf.reconcile("examples.wopf.dev/v1/WebApp", owns=["apps/v1/Deployment"], reads=["v1/ConfigMap"])
        def reconcile(name, spec, cx):
            assert cx.require("v1/ConfigMap", spec["settings"])["data"] == {{"COLOR": "blue"}}
            labels = {{"app": name}}
            container = {{"name": "app", "image": spec["image"], "envFrom": [{{"configMapRef": {{"name": name}}}}]}}
            template = {{"metadata": {{"labels": labels}}, "spec": {{"containers": [container]}}}}
            cx.ensure({{
                "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {{"name": name, "labels": labels}},
                "spec": {{"replicas": {replicas}, "selector": {{"matchLabels": labels}}, "template": template}},
            }})
    """)


def test_the_same_request_gets_the_recorded_refusal(plugin):
    load(plugin, 'spec["replicas"]')
    assert "spec.replicas: Invalid value: -1" in str(Replay(RECORDING).run_again().error)


def test_a_refusal_stands_while_the_refused_value_is_still_sent(plugin):
    load(plugin, 'spec["replicas"], "paused": True')
    assert "Invalid value: -1" in str(Replay(RECORDING).run_again().error)


def test_a_secret_that_the_test_gives_takes_the_place_of_the_masked_one(plugin, tmp_path):
    plugin("""
        @wopf.reconcile("examples.wopf.dev/v1/WebApp", reads=["v1/Secret"])
        def reconcile(spec, cx):
            raise wopf.PermanentError(cx.require("v1/Secret", spec["settings"])["data"]["COLOR"])
    """)
    (tmp_path / "secret.json").write_text(RECORDING.read_text().replace("ConfigMap", "Secret"))
    replay = Replay(tmp_path / "secret.json")
    replay.given(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "shop-settings"}, "data": {"COLOR": "cmVk"}}
    )
    assert str(replay.run_again().error) == "cmVk"


def test_a_mended_handler_succeeds(plugin):
    load(plugin, 'max(spec["replicas"], 0)')
    replay = Replay(RECORDING)
    assert replay.run_again().error is None
    assert replay.get("Deployment/shop")["spec"]["replicas"] == 0


def test_a_damaged_recording_is_refused_with_the_cause(plugin, tmp_path):
    load(plugin, 1)
    (tmp_path / "cut.json").write_text(RECORDING.read_text()[:500])
    with pytest.raises(AssertionError, match="cut.json is damaged"):
        Replay(tmp_path / "cut.json")
