#!/usr/bin/env python3
"""Writes deploy/layout.ld, with which deploy/build-host puts the code that a running host needs in one place.

It runs `wopf-bench tour` with a breakpoint on every function of the host. It needs Linux on x86-64.
"""

import bisect
import ctypes
import itertools
import os
import re
import signal
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
RELEASE = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve() / "release"
HOST, MAP = RELEASE / "wopf", RELEASE / "wopf.map"
# One more pattern has to keep out this many bytes that are not needed.
PATTERN_COST = 1024

TRACE_ME, PEEK_USER, POKE_USER, CONTINUE, DETACH, SET_OPTIONS = 0, 3, 6, 7, 17, 0x4200
# Follow forks, vforks, clones and execs, and end all of them with this script.
OPTIONS, EXEC, ALL_THREADS = 0x10001E, 4, 0x40000000
RIP, BREAKPOINT = 128, b"\xcc"

libc = ctypes.CDLL(None)
libc.ptrace.argtypes, libc.ptrace.restype = [ctypes.c_long] * 4, ctypes.c_long


class Section(NamedTuple):
    name: str
    size: int
    needed: bool


def base_of(task: int) -> int:
    with open(f"/proc/{task}/maps") as maps:
        return int(maps.readline().partition("-")[0], 16)


def swap(task: int, address: int, new: bytes) -> bytes:
    with open(f"/proc/{task}/mem", "r+b", buffering=0) as memory:
        old = os.pread(memory.fileno(), 1, address)
        os.pwrite(memory.fileno(), new, address)
    return old


def record(functions: set[int]) -> set[int]:
    """The functions that a host runs during the tour."""
    root = os.fork()
    if root == 0:
        libc.ptrace(TRACE_ME, 0, 0, 0)
        os.execl(RELEASE / "wopf-bench", "wopf-bench", "tour")
    os.waitpid(root, 0)
    libc.ptrace(SET_OPTIONS, root, 0, OPTIONS)
    libc.ptrace(CONTINUE, root, 0, 0)
    original: dict[int, bytes] = {}
    ran: set[int] = set()
    while True:
        task, status = os.waitpid(-1, ALL_THREADS)
        if not os.WIFSTOPPED(status):
            if task == root:
                assert status == 0 and ran, "the tour failed"
                return ran
            continue
        event, stop = status >> 16, os.WSTOPSIG(status)
        if event == EXEC:
            program, argument, *rest = Path(f"/proc/{task}/cmdline").read_text().split("\0")
            # Other shells guard the control plane, and must outlive this script to end it after an interrupt.
            starts_host = program == "/bin/sh" and str(HOST) in rest
            if program == str(HOST) and argument in ("run", "serve"):
                base = base_of(task)
                original |= {function: swap(task, base + function, BREAKPOINT) for function in functions - ran}
            elif not starts_host:
                libc.ptrace(DETACH, task, 0, 0)
                continue
        elif stop == signal.SIGTRAP and not event:
            address = libc.ptrace(PEEK_USER, task, RIP, 0) - 1
            function = address - base_of(task)
            swap(task, address, original[function])
            libc.ptrace(POKE_USER, task, RIP, address)
            ran.add(function)
        libc.ptrace(CONTINUE, task, 0, 0 if stop in (signal.SIGTRAP, signal.SIGSTOP) else stop)


def sections(ran: list[int]) -> dict[str, list[Section]]:
    """By a pattern for their file. Names lose their hashes, which change with every toolchain and lock file."""
    found = defaultdict(list)
    for start, size, file, name in re.findall(
        r"(?m)^ *(\w+) +\w+ +(\w+) +\d+ +(\S+):\((\.text\S*)\)$", MAP.read_text()
    ):
        start, size, library = int(start, 16), int(size, 16), re.search(r"/(lib\w+)-\w+\.rlib", file)
        if library or ".wopf." in file:
            needed = bisect.bisect_left(ran, start) < bisect.bisect_left(ran, start + size)
            name = re.sub(r"Cs[0-9a-zA-Z]{8,11}_", "Cs*_", re.sub(r"17h[0-9a-f]{16}E.*", "17h", name))
            found[f"*/{library[1]}-*:*" if library else "*.wopf.*"].append(Section(name, size, needed))
    return found


def prefixes(group: list[Section], length: int) -> tuple[int, list[str]]:
    """The cheapest prefixes that cover what is needed of a sorted group, whose names share their first `length`."""
    if not any(section.needed for section in group):
        return 0, []
    whole = PATTERN_COST + sum(section.size for section in group if not section.needed), [group[0].name[:length]]
    shared = len(os.path.commonprefix([group[0].name, group[-1].name]))
    if group[0].name == group[-1].name or any(section.needed and len(section.name) == shared for section in group):
        return whole[0], [group[0].name[:shared]]
    parts = itertools.groupby(group, lambda section: section.name[: shared + 1])
    split = [prefixes(list(part), shared + 1) for _, part in parts]
    return min(whole, (sum(cost for cost, _ in split), [name for _, names in split for name in names]))


def main() -> None:
    # Cargo knows nothing of the map or the layout, and would not link again for them.
    (ROOT / "host/cli/src/main.rs").touch()
    link = ["rustc", "--release", "-p", "wopf", "--bin", "wopf", "--", f"-Clink-arg=-Wl,-Map={MAP}"]
    for arguments in (["build", "--release", "-p", "wopf-bench"], link):
        subprocess.run(["cargo", *arguments], cwd=ROOT, check=True)
    symbols = subprocess.check_output(["readelf", "-sW", HOST], text=True)
    ran = record({int(address, 16) for address in re.findall(r"(\w{16}) +\w+ FUNC ", symbols)} - {0})
    lines = []
    for file, group in sorted(sections(sorted(ran)).items()):
        if names := prefixes(sorted(group), len(".text"))[1]:
            lines.append(f"{file}({' '.join(f'{name}*' for name in names)})\n")
    assert lines, "the linker's map cannot be read; it must be lld's"
    script = f"SECTIONS {{ .text.hot : {{\n{''.join(lines)}}} }} INSERT BEFORE .text;\n"
    (ROOT / "deploy/layout.ld").write_text(f"/* Written by tests/layout.py. */\n{script}")


if __name__ == "__main__":
    main()
