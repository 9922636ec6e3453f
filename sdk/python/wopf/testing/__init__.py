"""Two ways to test a plugin with pytest.

A `TestHost` runs a handler natively, as the host would, against a small API server in memory. A `Cluster` runs the
built plugin on a real API server. With `pytest_plugins = ["wopf.testing.fixtures"]`, they are the fixtures `host` and
`cluster`. A `Replay` turns a call that has failed in a cluster into a test.
"""

from .cluster import Cluster
from .host import Admitted, Run, TestHost
from .replay import Replay
from .world import Command, Connection, HttpRequest, Write

__all__ = ["Admitted", "Cluster", "Command", "Connection", "HttpRequest", "Replay", "Run", "TestHost", "Write"]
