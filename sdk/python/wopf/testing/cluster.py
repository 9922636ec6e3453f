"""A plugin on a real API server."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from .. import _codec
from ..objects import Object

_PATIENCE = 60


class Cluster:
    """Builds the project's plugin, and runs it on a local control plane with its CRDs. Pods never run there.

    It runs `wopf dev --test`, from `$WOPF` or `PATH`. All of it ends with `close`, or when the test is killed.
    """

    def __init__(self, project: str | Path = ".", arguments: Sequence[str] = ()):
        """`arguments` are more flags of `wopf dev`, such as `--config` and `--allow-host`."""
        self._project = project
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "log"
        command = [os.environ.get("WOPF", "wopf"), "dev", ".", "--test", "--listen=127.0.0.1:0", *arguments]
        with open(self._log, "wb") as log:
            try:
                self._host = subprocess.Popen(
                    command, cwd=project, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
                )
            except FileNotFoundError:
                raise AssertionError("cannot run wopf; put it on PATH, or name it in the variable WOPF") from None
        assert self._host.stdout is not None
        line = self._host.stdout.readline()
        assert line, f"the plugin did not start:\n{self.log}"
        self._access = json.loads(line)

    @property
    def log(self) -> str:
        """The host's log so far."""
        return self._log.read_text(errors="replace")

    def kubectl(self, *arguments: str, input: str = "") -> str:
        """Runs kubectl in the project's folder, and returns what it printed."""
        command = [self._access["kubectl"] or "kubectl", "--kubeconfig", self._access["kubeconfig"]]
        command += ["--cache-dir", self._folder.name, *arguments]
        done = subprocess.run(
            command, cwd=self._project, input=input, capture_output=True, encoding="utf-8", check=False
        )
        assert done.returncode == 0, f"kubectl {' '.join(arguments)}: {done.stderr}"
        return done.stdout

    def apply(self, body: object) -> None:
        """Creates or updates an object, given as a dict or a `Resource`."""
        self.kubectl("apply", "-f", "-", input=_codec.dumps(body))

    def get(self, what: str) -> Object:
        """What `kubectl get` finds for words such as `configmap/a -n team`. It is empty if there is no such object."""
        return Object(json.loads(self.kubectl("get", "--output=json", "--ignore-not-found", *what.split()) or "{}"))

    def wait_for(self, what: str, condition: Callable[[Object], object]) -> Object:
        """Waits until the condition holds of what `get` finds, and returns that. A missing key counts as "not yet"."""
        deadline = time.monotonic() + _PATIENCE
        while True:
            found = self.get(what)
            try:
                if condition(found):
                    return found
            except LookupError:
                pass
            assert time.monotonic() < deadline, f"gave up waiting for {what}, which is {found}\n{self.log}"
            time.sleep(0.1)

    def close(self) -> None:
        # This closes its stdin, which ends it.
        self._host.communicate()
        self._folder.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
