"""Imports the plugin while it is built. componentize-py then takes a snapshot, from which every call starts."""

import gc
import importlib
import io
import json
import logging
import os
import sys
import typing
from typing import Any

from . import files

ROOTS = ["/0", "/1", "/2", "/python"]
"""The author's code, its dependencies, the SDK and the standard library."""
WORK = "/3"
"""It has what the build has found out, and takes the report of a failure."""


def start() -> Any:
    """Returns the class of the exports."""
    files.install()
    sys.modules["ssl"] = importlib.import_module("wopf._guest.ssl")
    try:
        with open(f"{WORK}/build.json") as file:
            return _prepare(json.load(file))
    except BaseException as error:
        from .._failures import format_traceback

        with open(f"{WORK}/failure.txt", "w", encoding="utf-8", errors="replace") as file:
            file.write(format_traceback(error, with_messages=True))
        raise


def _require_imported(paths: list[str], by: str) -> None:
    for path in paths:
        name = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        if name not in sys.modules:
            raise ImportError(f"src/{path} has handlers that would never run; import {name} in {by}")


def _prepare(build: dict[str, Any]) -> Any:
    from .. import _registry
    from .._dispatch import Plugin
    from .._sandbox import guards, network
    from .._sandbox.lasting import Variables
    from . import exports, library

    sys.path[:] = ROOTS
    os.chdir(ROOTS[0])
    library.MissingModules(build["native"]).install()
    library.complete()
    registry = _registry.current()
    registry.name = build["name"]
    registry.version = build["version"]

    with guards.replacing(guards.at_import()):
        guards.replace(guards.at_all_times())
        guards.replace(network.replacements())
        for module in build["modules"]:
            importlib.import_module(module)
    _require_imported(build["filesWithHandlers"], by=build["modules"][0])
    plugin = Plugin(registry)
    variables = Variables() if build["isDev"] else None

    for stream in (sys.stdout, sys.stderr):
        typing.cast(io.TextIOWrapper, stream).reconfigure(encoding="utf-8", errors="replace")
    # This also replaces a handler that the author's `basicConfig` has added, which would log every line as stderr.
    level = logging.root.level if logging.root.handlers else logging.DEBUG
    logging.basicConfig(level=level, handlers=[exports.HostLog()], force=True)
    # The host shows only a record's level and message. Python's manual lists these switches for skipping the rest.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    vars(logging).update(_srcfile=None, logAsyncioTasks=False)
    handlers = exports.exports_of(plugin, variables)
    files.seal(ROOTS)
    # The collector would write to every object, and so make each instance copy all their pages.
    gc.collect()
    gc.freeze()
    return handlers
