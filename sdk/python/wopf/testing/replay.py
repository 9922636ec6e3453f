"""A recorded call as a unit test."""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import cast

from .._dispatch import Failure
from .._host import Host
from ..errors import Stopping, TemporaryError
from ..next import Next
from ..objects import Object
from .fake import FakeHost
from .host import Run, TestHost
from .recorded import RecordedHost, peers_of
from .tape import Tape, read_recording, without_reads_of
from .world import key_of


class Replay(TestHost):
    """A failed call that the host has recorded, ready to be run by the plugin's present code.

        assert Replay("tests/negative-replicas.recording.json").run_again().error is None

    The handler gets the recorded object, cause, config and time. A call to the host that the recording has gets the
    recorded answer. Any other is answered as by a `TestHost`, so give this what a mended handler reads in addition.
    """

    def __init__(self, file: str | Path):
        self._recording = recording = read_recording(file)
        super().__init__(json.loads(recording["config"]))
        seconds = recording["wallClock"][0] / 1e9 if recording["wallClock"] else recording["beganAt"] / 1e3
        self._world.now = datetime.fromtimestamp(seconds, UTC)
        self._world.peers.extend(peers_of(recording))
        self._input = json.loads(recording["input"] or "null")
        self._own = Object(self._input) if isinstance(self._input, dict) and "kind" in self._input else None
        if self._own:
            self._own.metadata.setdefault("generation", 1)
            self._world.objects[key_of(self._own)] = self._own

    def run_again(self) -> Run:
        """Runs the handler. A daemon that gets through the whole recording and waits again has succeeded."""
        secrets = {given.name for given in self._world.objects.values() if given["kind"] == "Secret"}
        recording, tape = self._recording, Tape(without_reads_of(secrets, self._recording))
        entry = self._entry_of(recording["handler"])
        fake = FakeHost(self._world, self._manifest, entry, self._input, json.loads(recording["cause"]))
        host = cast(Host, RecordedHost(fake, tape))
        self._world.waits_left = sys.maxsize

        def call() -> Next | Failure | None:
            if recording["function"] is None:
                return self._plugin.handle(entry["id"], host)
            self._plugin.query(recording["function"], host)
            return None

        run = self._run(fake, self._own, call)
        if isinstance(run.error, Stopping):
            run.error = None
        elif run.error is None and recording["failedAfterwards"] and tape.was_followed:
            # The server refused this very status or prune, which the test's own server cannot know.
            run.error = TemporaryError(recording["failure"])
        return run
