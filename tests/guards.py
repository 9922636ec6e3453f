#!/usr/bin/env python3
"""Turns each guard of docs/guarantees.md off in turn, and checks that its test passes with it and fails without it.

In the source, a guard is marked with `guard_is_off("NUMBER")`. That is a constant `false` but in a build with the
feature `guard-switches`, where it reads WOPF_GUARD_OFF. Name numbers to try only those. With --check, this only makes
sure that the table below, the switches and the tests agree.
"""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Each guard's number, and the start of its test's name.
GUARDS = {
    "1a": "a_connection_that_goes_silent",
    "1b": "a_connection_that_goes_silent",
    "1c": "a_connection_that_goes_silent",
    "2": "only_a_complete_relist",
    "3": "after_etcd_is_restored",
    "4": "content_of_any_depth",
    "5a": "a_read_is_repeated",
    "5b": "a_list_outlasts_any_errors",
    "6": "a_new_token_and_a_new_ca",
    "7": "a_missing_right_is_named",
    "8": "a_plugin_waits_for_its_crd",
    "9": "a_version_that_is_no_longer_served",
    "10": "a_forbidden_or_broken_kind",
    "11": "an_edit_before_a_handlers_own_write",
    "12": "an_edit_between_two_handlers",
    "13": "nothing_meant_for_an_object",
    "14": "a_child_that_is_edited_or_deleted",
    "15": "status_goes_where_discovery_says",
    "16": "status_writes_of_a_failing_handler",
    "17a": "defaults_that_the_server_adds",
    "17b": "a_fight_over_a_child",
    "18": "a_conflict_on_the_hosts_write",
    "19": "once_deletion_begins",
    "20a": "no_create_runs_before_the_finalizer",
    "20b": "deletion_cancels_the_retries",
    "21": "a_narrower_config",
    "22": "a_stripped_finalizer",
    "23": "in_a_terminating_namespace",
    "24": "a_delete_handler_that_keeps_failing",
    "25": "long_and_non_ascii_names",
    "26": "a_large_object_and_a_huge_error",
    "27": "a_secrets_data_reaches_no",
    "28": "state_that_was_copied",
    "29": "state_of_a_newer_format",
    "30": "a_leader_that_was_frozen",
    "31a": "a_plugins_metrics_are_served",
    "31b": "an_operator_runs_as_its_account",
    "32": "no_delay_overflows",
    "33": "events_are_cut_and_merged",
    "34": "plugins_that_hang_with_a_backlog",
    "35": "a_bad_spec_shows_in_that_operators_status",
    "36a": "an_endless_loop_at_start",
    "36b": "a_call_that_never_returns",
    "37": "a_child_is_refused_across_namespaces",
    "38": "a_plugin_without_rights",
    "39": "a_handover_waits_for_a_call",
    "40": "a_replica_that_has_only_the_last_good",
}


def sources(*folders: str) -> str:
    return "".join(path.read_text() for folder in folders for path in (ROOT / folder).rglob("*.rs"))


def check_table() -> None:
    switches = set(re.findall(r'guard_is_off\("(\w+)"\)', sources("host")))
    if unmatched := switches ^ GUARDS.keys():
        sys.exit(f"these guards lack a switch in host/, or a row in this table: {', '.join(sorted(unmatched))}")
    tests = sources("tests/e2e", "host/decisions", "host/object")
    for number, test in GUARDS.items():
        if f"fn {test}" not in tests:
            sys.exit(f"{number}: there is no test {test}")


def build() -> list[str]:
    """The test programs."""
    command = ["cargo", "test", "--workspace", "--features=guard-switches", "--no-run"]
    command.append("--message-format=json-render-diagnostics")
    output = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    built = [message for message in map(json.loads, output.splitlines()) if message.get("executable")]
    with_guard_tests = ("e2e", "wopf_decisions", "wopf_object")
    return [message["executable"] for message in built if message["target"]["name"] in with_guard_tests]


def failure(programs: list[str], test: str, guard_off: str | None) -> str | None:
    """Why the test fails, or None if it passes."""
    environment = os.environ | {"RUST_BACKTRACE": "0"}
    if guard_off:
        environment |= {"WOPF_GUARD_OFF": guard_off, "WOPF_TEST_PATIENCE": "25"}
    for program in programs:
        ran = subprocess.run([program, test], env=environment, capture_output=True, text=True, check=False)
        if ran.returncode != 0:
            return " ".join(ran.stdout.partition("panicked at ")[2].splitlines()[:2]) or "it crashed"
    return None


def is_caught(programs: list[str], number: str) -> bool:
    test = GUARDS[number]
    if why := failure(programs, test, None):
        print(f"BROKEN {number}: {test} fails with its guard on: {why:.200}", flush=True)
        return False
    if why := failure(programs, test, number):
        print(f"ok     {number}: {why:.200}", flush=True)
        return True
    print(f"MISSED {number}: {test} passes without its guard", flush=True)
    return False


def main(chosen: list[str]) -> bool:
    check_table()
    if chosen == ["--check"]:
        return True
    # 17 stands for 17a and 17b.
    names = {number: {number, number.rstrip("abc")} for number in GUARDS}
    if unknown := set(chosen).difference(*names.values()):
        sys.exit(f"there is no guard {', '.join(sorted(unknown))}")
    numbers = [number for number in GUARDS if not chosen or names[number] & set(chosen)]
    programs = build()
    with ThreadPoolExecutor(4) as pool:
        return all(list(pool.map(lambda number: is_caught(programs, number), numbers)))


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else 1)
