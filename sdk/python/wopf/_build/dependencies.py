"""Installs a project's dependencies, without their native code and without any trace of this machine."""

import importlib.metadata
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from .project import BuildError, Project

_ALWAYS = ["tzdata"]
_NATIVE = (".so", ".pyd", ".dylib")
_OF_THIS_MACHINE = ("RECORD", "direct_url.json", "INSTALLER", "REQUESTED")


class Installed(NamedTuple):
    native: dict[str, str]
    """By the name of each native module, its distribution."""
    to_try: list[str]
    """The packages that had native modules. Many work without them, and only an import shows which."""


def install(project: Project, folder: Path) -> Installed:
    """Does nothing if the folder has these dependencies already. One that names a local path is installed each time."""
    wanted, note = project.dependencies + _ALWAYS, folder.with_suffix(".json")
    if note.exists() and folder.exists() and not any("file:" in line for line in wanted):
        earlier = json.loads(note.read_text())
        if earlier["wanted"] == wanted:
            return Installed(*earlier["installed"])
    note.unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
    print(f"installing {', '.join(wanted)}", file=sys.stderr)
    pip = [sys.executable, "-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]
    done = subprocess.run([*pip, "--target", folder, "--", *wanted], cwd=project.folder, stdout=sys.stderr, check=False)
    if done.returncode != 0:
        raise BuildError("pip cannot install the dependencies in pyproject.toml")
    installed = _strip(folder)
    note.write_text(json.dumps({"wanted": wanted, "installed": installed}))
    return installed


def _strip(folder: Path) -> Installed:
    native: dict[str, str] = {}
    to_try: set[str] = set()
    for distribution in importlib.metadata.distributions(path=[str(folder)]):
        for file in (file for file in distribution.files or [] if file.suffix in _NATIVE and ".." not in file.parts):
            parts = [*file.parts[:-1], file.name.partition(".")[0]]
            native[".".join(parts)] = f"{distribution.name} {distribution.version}"
            if (folder / parts[0] / "__init__.py").exists():
                to_try.add(parts[0])
    for path in list(folder.rglob("*")):
        is_note = path.parent.suffix == ".dist-info" and path.name in _OF_THIS_MACHINE
        if path.is_file() and (is_note or set(path.suffixes) & set(_NATIVE)):
            path.unlink()
    shutil.rmtree(folder / "bin", ignore_errors=True)
    return Installed(native, sorted(to_try))
