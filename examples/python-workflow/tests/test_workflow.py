from datetime import timedelta

import wopf
from workflow import Spec, Step, Workflow, run


def workflow(*sleeps):
    return Workflow(
        metadata=wopf.Metadata(name="a"), spec=Spec(steps=[Step(f"s{n}", sleep) for n, sleep in enumerate(sleeps)])
    )


def test_a_long_sleep_parks_the_daemon_until_it_is_over(host):
    began = host.now
    parked = host.given(workflow("1s", "1h")).run(run, "Workflow/a")
    assert parked.next == wopf.Next.at(began + timedelta(hours=1, seconds=1))
    assert (parked.status["phase"], parked.status["completedSteps"]) == ("Running", 1)

    status = host.advance("1h").run(run, "Workflow/a").status
    assert (status["phase"], status["completedSteps"]) == ("Succeeded", 2)
    assert "sleepUntil" not in status


def test_a_mistake_in_a_late_step_fails_it_before_the_first(host):
    status = host.given(workflow("1s", "soon")).run(run, "Workflow/a").status
    assert (status["phase"], status["completedSteps"]) == ("Failed", 0)
    assert status["message"].startswith('step s1: "soon" is not a duration')


def test_the_sample_works_on_a_real_api_server(cluster):
    cluster.kubectl("apply", "-f", "samples")
    status = cluster.wait_for("workflow/naps", lambda found: found.status["phase"] == "Succeeded").status
    assert sorted(status) == ["completedSteps", "finishedAt", "message", "phase", "startedAt"]
    assert "finished: all steps are complete" in cluster.log
