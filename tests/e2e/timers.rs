//! A busy machine may make a timer late, so these check only that none is early.

use crate::*;

fn gaps(runs: &[Run]) -> Vec<i64> {
    runs.windows(2).map(|pair| pair[1].at - pair[0].at).collect()
}

#[test]
fn an_interval_repeats_until_the_object_unmatches() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["timer"]).start();
    scene.create(THING, "a", sized(1));
    host.await_runs("timer", 2);
    scene.patch(THING, "a", sized(2));
    eventually("the edit to show", || (host.runs("timer").pop()?.object["spec"]["size"] == 2).then_some(()));
    assert!(gaps(&host.runs("timer")).iter().all(|gap| *gap >= 200));
    scene.patch(THING, "a", labelled(json!({"off": ""})));
    host.await_metric("wopf_objects", 0);
    assert_eq!([host.metric("wopf_timers"), host.writes()], [0, 0]);
}

#[test]
fn a_fixed_rate_does_not_drift_with_the_time_that_a_run_takes() {
    let (scene, web) = (Scene::default(), Server::web());
    let host = scene.wopf().probe(&["steady"]).allow("probe", &web).start();
    let _gate = web.always("", Fault::Hold);
    scene.create(THING, "a", scripted("steady", json!([{"try": {"getWithin": [web.url("/"), 1000]}}])));
    // With a fixed delay every gap would be 3 s or more. One that is shorter shows the rate.
    eventually("a gap of one period", || gaps(&host.runs("steady")).iter().any(|gap| *gap < 2900).then_some(()));
}

#[test]
fn an_initial_delay_holds_the_first_run_back() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["delayed"]).start();
    let began = now_millis();
    scene.create(THING, "a", json!({}));
    assert!(host.await_runs("delayed", 1)[0].at - began >= 700);
}

#[test]
fn an_idle_timer_runs_once_after_each_quiet_spell() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["quiet"]).start();
    scene.create(THING, "a", json!({}));
    for round in 1..=2 {
        let mut edited = 0;
        for size in 0..10 {
            edited = now_millis();
            scene.patch(THING, "a", sized(round * 100 + size));
        }
        let last = |run: &Run| run.object["spec"]["size"] == round * 100 + 9;
        assert!(eventually("a run", || host.runs("quiet").into_iter().find(last)).at - edited >= 700);
        host.await_metric("wopf_timers", 0);
    }
}

#[test]
fn a_cron_schedule_runs_once_in_each_of_its_periods() {
    let scene = Scene::default();
    let host = scene.wopf().probe(&["cron"]).start();
    let began = now_millis();
    scene.create(THING, "a", json!({}));
    let periods: Vec<_> = [began].into_iter().chain(host.await_runs("cron", 3).iter().map(|run| run.at)).collect();
    assert!(periods.windows(2).all(|pair| pair[0] / 2000 < pair[1] / 2000), "{periods:?}");
}

#[test]
fn a_reconcile_and_the_plugin_as_a_whole_may_have_an_interval() {
    let scene = Scene::default();
    scene.create(THING, "a", json!({}));
    let host = scene.wopf().probe(&["periodic", "whole_timer"]).start();
    for handler in ["periodic", "whole_timer"] {
        assert!(gaps(&host.await_runs(handler, 4)).iter().all(|gap| *gap >= 100));
    }
}

fn scheduled(scene: &Scene, schedule: Value) -> Host {
    scene.wopf().probe_with(json!({"enable": ["cron"], "set": {"cron": schedule}})).start()
}

/// What `wopf explain` says of the timer's next run.
fn next_run(scene: &Scene, host: &Host) -> String {
    host.settle();
    printed(wopf().args(["explain", "thing/a", "-n", &scene.namespace, "--address", &host.address]))
}

#[test]
fn a_cron_schedule_waits_for_its_weekday_in_its_time_zone() {
    let scene = Scene::default();
    scene.create(THING, "a", json!({}));
    let day = jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).date() + jiff::Span::new().days(3);
    let cron = format!("* * * * * {}", day.strftime("%a"));
    let host = scheduled(&scene, json!({"cron": cron}));
    assert_contains(&next_run(&scene, &host), &format!("at {day}T00:00:00Z"));
    assert!(host.runs("cron").is_empty());

    let host = scheduled(&scene, json!({"cron": cron, "timeZone": "Asia/Kolkata"}));
    assert_contains(&next_run(&scene, &host), &format!("at {}T18:30:00Z", day.yesterday().unwrap()));
}

#[test]
fn the_schedules_that_only_a_cronjob_had_are_taken_too() {
    let scene = Scene::default();
    scene.create(THING, "a", json!({}));
    for cron in ["@annually", "*/60 * * * *", "0 0 1 * MON"] {
        assert_eq!(scheduled(&scene, json!({"cron": cron})).metric("wopf_timers"), 1, "{cron}");
    }
    let host = scheduled(&scene, json!({"cron": "@every 1s"}));
    assert!(gaps(&host.await_runs("cron", 2)).iter().all(|gap| *gap >= 1000));
}
