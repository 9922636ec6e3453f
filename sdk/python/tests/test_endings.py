"""How daemons, steps and groups of tasks end."""

import pytest
import wopf
from wopf.testing import TestHost

MAP = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}


@pytest.mark.parametrize("wait", ["cx.sleep(1)", "time.sleep(1)", "await asyncio.sleep(1)"])
def test_a_daemon_that_catches_every_exception_stops_and_finishes_its_cleanup(plugin, wait):
    plugin(f"""
        import asyncio, time

        @wopf.daemon("v1/ConfigMap")
        async def work(cx):
            try:
                for _ in range(100):
                    try:
                        {wait}
                    except Exception:
                        pass
            finally:
                time.sleep(1)
                await asyncio.sleep(1)
                cx.emit("Cleaned", "all of it")
    """)
    done = TestHost().given(MAP).run("work", "ConfigMap/a", waits=3)
    assert isinstance(done.error, wopf.Stopping)
    assert [event["reason"] for event in done.events] == ["Cleaned"]


def test_a_task_group_ends_as_its_tasks_error_says(plugin):
    plugin("""
        import asyncio

        async def fail():
            raise wopf.PermanentError("never")

        @wopf.reconcile("v1/ConfigMap")
        async def work():
            async with asyncio.TaskGroup() as group:
                group.create_task(fail())
    """)
    assert isinstance(TestHost().given(MAP).run("work", "ConfigMap/a").error, wopf.PermanentError)


def test_two_steps_of_one_name_are_refused(plugin):
    plugin("""
        @wopf.create("v1/ConfigMap")
        def work(cx):
            for size in (1, 2):
                cx.step("disk", lambda: size)
    """)
    assert "two steps have the name disk" in str(TestHost().given(MAP).run("work", "ConfigMap/a").error)


def test_an_async_step_runs_once(plugin):
    plugin("""
        @wopf.create("v1/ConfigMap")
        async def work(cx):
            async def attempt():
                return cx.attempt
            raise wopf.TemporaryError(f"made in attempt {await cx.async_step('disk', attempt)}")
    """)
    host = TestHost().given(MAP)
    assert [str(host.run("work", "ConfigMap/a", attempt=n).error) for n in (1, 2)] == ["made in attempt 1"] * 2
