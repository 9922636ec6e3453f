"""Two ways to test a plugin with pytest.

A `TestHost` runs a handler natively, as the host would, against a small API server in memory. A `Cluster` runs the
built plugin on a real API server. With `pytest_plugins = ["wopf.testing.fixtures"]`, they are the fixtures `host` and
`cluster`.
"""

from .cluster import Cluster
from .host import Admitted, Run, TestHost
from .world import Command, Connection, HttpRequest, Write

__all__ = ["Admitted", "Cluster", "Command", "Connection", "HttpRequest", "Run", "TestHost", "Write"]
