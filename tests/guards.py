#!/usr/bin/env python3
"""Takes out each guard of docs/guarantees.md in turn, and checks that its test then fails.

Every guard gets a switch, the host is built once, and the source is put back. Name numbers to try only those.
With --check, it only makes sure that the guards and the tests are still where this table says.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLIENT, WATCH, SCHEDULER = "cluster/src/client", "cluster/src/watch/mod", "decisions/src/scheduler/"
OBJECT = "runtime/src/session/object"

# The number, the file, the guard, what takes its place (with @ for the guard, and OFF true), and the test.
# fmt: off
GUARDS = [
    ("1a", CLIENT, "self.within(silence,", "self.within(silence * if OFF { 99 } else { 1 },", "a_connection_that_goes_silent"),
    ("1b", CLIENT, "self.within(REPLY_TIMEOUT,", "self.within(REPLY_TIMEOUT * if OFF { 99 } else { 1 },", "a_connection_that_goes_silent"),
    ("1c", "cluster/src/connection", "timeout(IDLE_TIMEOUT)", "timeout(IDLE_TIMEOUT * if OFF { 99 } else { 1 })", "a_connection_that_goes_silent"),
    ("2", SCHEDULER + "observe", "|(_, record)| record.epoch != epoch", "@ && !OFF", "only_a_complete_relist"),
    ("3", WATCH, "std::mem::replace(&mut self.interrupted, true)", "@ && !OFF", "after_etcd_is_restored"),
    ("4", "decisions/src/object", "let mut fields: Fields =", "if OFF { serde_json::from_str::<serde_json::Value>(raw)?; } @", "content_of_any_depth"),
    ("5a", CLIENT, "&& wire.method == Method::GET", "&& (OFF || wire.method == Method::GET)", "a_read_is_repeated"),
    ("5b", CLIENT, "asked.map(Duration::from_secs)", "@.filter(|_| !OFF)", "a_list_outlasts_any_errors"),
    ("6", "cluster/src/connection", "elapsed() < REREAD", "@ || OFF", "a_new_token_and_a_new_ca"),
    ("7", "runtime/src/watches", "Seen::Unavailable(why) =>", "Seen::Unavailable(_) if OFF => None, @", "a_missing_right_is_named"),
    ("8", WATCH, "self.report(&error).await;", "@ if OFF { std::future::pending::<()>().await }", "a_plugin_waits_for_its_crd"),
    ("9", WATCH, "self.cluster.is_gone(&self.key.kind).await", "(OFF || @)", "a_version_that_is_no_longer_served"),
    ("10", "cluster/src/discovery", "Ok((all, errors))", "if OFF && let Some(error) = errors.pop() { return Err(error); } @", "a_forbidden_or_broken_kind"),
    ("11", OBJECT, "base == self.seen", "@ || OFF", "an_edit_before_a_handlers_own_write"),
    ("12", "decisions/src/state/change", "self.recheck(self.drift.clone());", "if !OFF { @ }", "an_edit_between_two_handlers"),
    ("13", OBJECT, '{"resourceVersion": base.meta.resource_version}', "if OFF { json!({}) } else { json!(@) }", "nothing_meant_for_an_object"),
    ("14", SCHEDULER + "children", "before != child.version()", "@ && !OFF", "a_child_that_is_edited_or_deleted"),
    ("15", OBJECT, '.has_status().then_some("status")', '@.or(OFF.then_some("status"))', "status_goes_where_discovery_says"),
    ("16", OBJECT, "self.seen = written.version();", "if !OFF { @ }", "status_writes_of_a_failing_handler"),
    ("17a", "runtime/src/session/children", "known.content == Some(content)", "@ && !OFF", "defaults_that_the_server_adds"),
    ("17b", "runtime/src/api", "if turn.report", "@ && !OFF", "a_fight_over_a_child"),
    ("18", SCHEDULER + "finish", "self.record.extra().setbacks += 1;", "@ if OFF { self.record.extra().unsaved.clear() }", "a_conflict_on_the_hosts_write"),
    ("19", "decisions/src/state/edit", "!taken(name)", "@ && !OFF", "once_deletion_begins"),
    ("20a", SCHEDULER + "finalize", "= wants && !has_own;", "= wants && !has_own && !OFF;", "no_create_runs_before_the_finalizer"),
    ("20b", SCHEDULER + "assess", "!self.record.deleting || spec.observes()", "OFF || @", "deletion_cancels_the_retries"),
    ("21", SCHEDULER + "finalize", "held_back && same_filter", "held_back && (same_filter || OFF)", "a_narrower_config"),
    ("22", SCHEDULER + "observe", "is_none_or(|record| record.gone)", "@ || OFF", "a_stripped_finalizer"),
    ("23", CLIENT, "has_cause(reason)", "@ && !OFF", "in_a_terminating_namespace"),
    ("24", SCHEDULER + "finish", "spec.is(Delete) && spec.holds_finalizer()", "@ && !OFF", "a_delete_handler_that_keeps_failing"),
    ("25", "decisions/src/plan/mod", "names::check_plugin(name)?;", "if !OFF { @ }", "long_and_non_ascii_names"),
    ("26", "decisions/src/state/snapshot", "self.fit(BUDGET,", "self.fit(if OFF { 1 << 30 } else { BUDGET },", "a_large_object_and_a_huge_error"),
    ("27", "runtime/src/jobs", "is_secret(&ticket.kind.kind)", "@ && !OFF", "a_secrets_data_reaches_no"),
    ("28", "decisions/src/state/mod", "state.uid == object.meta.uid", "@ || OFF", "state_that_was_copied"),
    ("29", "decisions/src/state/mod", "format > FORMAT.into()", "@ && !OFF", "state_of_a_newer_format"),
    ("30", CLIENT, "fence.left().is_none()", "@ && !OFF", "a_leader_that_was_frozen"),
    ("31a", "runtime/src/metrics/own", "own.len() >= MAX_SERIES", "!OFF && @", "a_plugins_metrics_are_served"),
    ("31b", "runtime/src/driver", "runtime.register(&plugin);", "@ if OFF { std::mem::forget(plugin.clone()) }", "an_operator_runs_as_its_account"),
    ("32", SCHEDULER + "turn", "millis.max(SHORTEST_DELAY)", "if OFF { millis } else { @ }", "no_delay_overflows"),
    ("33", "decisions/src/writes/events", "&event.message, MAX_MESSAGE", "&event.message, if OFF { usize::MAX } else { MAX_MESSAGE }", "events_are_cut_and_merged"),
    ("34", "runtime/src/admission", "Semaphore::new(RESERVED_WORKERS)", "Semaphore::new(if OFF { 0 } else { RESERVED_WORKERS })", "plugins_that_hang_with_a_backlog"),
    ("35", "cli/src/operator/task", "if !account_stands", "@ || OFF", "a_bad_spec_shows_in_that_operators_status"),
    ("36a", "sandbox/src/call", "> limits.cpu", "@ && !OFF", "an_endless_loop_at_start"),
    ("36b", "sandbox/src/call", "if limits.wall.is_some()", "@ && !OFF", "a_call_that_never_returns"),
    ("37", "decisions/src/writes/child", "(None, _) if adopt", "@ || OFF", "a_child_is_refused_across_namespaces"),
    ("38", "cluster/src/hub", "(self.user.clone(), key", "(self.user.clone().filter(|_| !OFF), key", "a_plugin_without_rights"),
]
# fmt: on


def with_switches() -> dict[Path, str]:
    tests = "".join(
        path.read_text() for folder in ["tests/e2e", "host/decisions"] for path in (ROOT / folder).rglob("*.rs")
    )
    sources: dict[Path, str] = {}
    for number, file, guard, instead, test in GUARDS:
        path = ROOT / f"host/{file}.rs"
        source = sources.setdefault(path, path.read_text())
        if source.count(guard) != 1 or f"fn {test}" not in tests:
            sys.exit(f"{number}: {file} must hold {guard!r} once, and {test} must be a test")
        switch = f'std::env::var("WOPF_GUARD_OFF").is_ok_and(|off| off == "{number}")'
        sources[path] = source.replace(guard, instead.replace("OFF", switch).replace("@", guard))
    return sources


def build(sources: dict[Path, str]) -> list[str]:
    originals = {path: path.read_text() for path in sources}
    try:
        for path, source in sources.items():
            path.write_text(source)
        command = ["cargo", "test", "--workspace", "--no-run", "--message-format=json-render-diagnostics"]
        output = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    finally:
        for path, source in originals.items():
            path.write_text(source)
    built = [message for message in map(json.loads, output.splitlines()) if message.get("executable")]
    return [message["executable"] for message in built if message["target"]["name"] in ("e2e", "wopf_decisions")]


def is_missed(programs: list[str], number: str, test: str) -> bool:
    environment = os.environ | {"WOPF_GUARD_OFF": number, "WOPF_TEST_PATIENCE": "25", "RUST_BACKTRACE": "0"}
    for program in programs:
        ran = subprocess.run([program, test], env=environment, capture_output=True, text=True, check=False)
        if ran.returncode != 0:
            why = " ".join(ran.stdout.partition("panicked at ")[2].splitlines()[:2])
            print(f"ok     {number}: {why:.200}", flush=True)
            return False
    print(f"MISSED {number}: {test} passes without its guard", flush=True)
    return True


def main(chosen: list[str]) -> bool:
    sources = with_switches()
    if chosen == ["--check"]:
        return False
    names = [{guard[0], guard[0].rstrip("abc")} for guard in GUARDS]
    if unknown := set(chosen).difference(*names):
        sys.exit(f"there is no guard {', '.join(sorted(unknown))}")
    programs = build(sources)
    guards = [guard for guard, known_as in zip(GUARDS, names, strict=True) if not chosen or known_as & set(chosen)]
    with ThreadPoolExecutor(4) as pool:
        return sum(pool.map(lambda guard: is_missed(programs, guard[0], guard[4]), guards)) > 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
