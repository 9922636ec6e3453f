"""`python -m wopf._build PROJECT [--dev]` builds a project, and prints the path of its module."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from . import dependencies
from .project import BuildError, Project

_SDK = Path(__file__).parent.parent
# The compiled form of the standard library is kept from one build to the next.
_ENTRY = """import sys
sys.pycache_prefix = "/3/compiled"
from wopf._guest.start import start
Handlers = start()
"""
_LEFT_OUT = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "*~", "#*#")


def build(project: Project, is_dev: bool) -> Path:
    target = project.folder / "target"
    work = target / "wopf"
    (work / "notes").mkdir(parents=True, exist_ok=True)
    with open(work / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        installed = dependencies.install(project, work / "dependencies")
        _copy(project.source, work / "source")
        _copy(_SDK, work / "sdk/wopf")
        (work / "sdk/wopf_plugin.py").write_text(_ENTRY)
        facts = {
            "name": project.name,
            "version": project.version,
            "modules": [project.module, *project.late_imports(), *installed.to_try],
            "filesWithHandlers": project.files_with_handlers(),
            "native": installed.native,
            "isDev": is_dev,
        }
        (work / "notes/build.json").write_text(json.dumps(facts))
        # An author who deploys a module must not find that of `wopf dev` in its place.
        module = (work if is_dev else target) / f"{project.name}.wasm"
        _componentize(work, module)
        return module


def _copy(source: Path, to: Path) -> None:
    shutil.rmtree(to, ignore_errors=True)
    try:
        shutil.copytree(source, to, ignore=_LEFT_OUT)
    except shutil.Error as error:
        raise BuildError(f"cannot copy {error.args[0][0][0]}: {error.args[0][0][2]}") from None


def _componentize(work: Path, module: Path) -> None:
    failure, unfinished = work / "notes/failure.txt", work / "unfinished.wasm"
    failure.unlink(missing_ok=True)
    shutil.rmtree(work / "notes/compiled/0", ignore_errors=True)
    # componentize-py adds the packages of the environment that it finds, so it is given an empty one.
    (work / "empty/lib/site-packages").mkdir(parents=True, exist_ok=True)
    environment = {"VIRTUAL_ENV": str(work / "empty"), "TMPDIR": os.environ.get("TMPDIR", "/tmp")}
    program = Path(sysconfig.get_path("scripts")) / "componentize-py"
    command: list[str | Path] = [program, "--quiet", "--wit-path", _SDK / "_build/plugin.wit", "--world", "plugin", "componentize"]
    paths = [f"--python-path={folder}" for folder in ("source", "dependencies", "sdk", "notes")]
    done = subprocess.run(
        [*command, *paths, "--output", unfinished, "wopf_plugin"],
        cwd=work,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        raise BuildError(failure.read_text(encoding="utf-8") if failure.exists() else done.stderr)
    unfinished.replace(module)


if __name__ == "__main__":
    try:
        print(build(Project.read(Path(sys.argv[1]).resolve()), is_dev="--dev" in sys.argv[2:]))
    except (BuildError, OSError) as error:
        sys.exit(str(error))
