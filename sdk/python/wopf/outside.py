"""HTTP, TCP, TLS, and the containers of Pods."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from ._host import Host, Socket
from .errors import TemporaryError
from .values import Duration, Json, milliseconds

_QUOTED = 512


@dataclass(frozen=True, kw_only=True)
class Tls:
    """How the host secures a connection. All but `server_name` are PEM. The server's certificate is always checked."""

    ca: str | bytes | None = None
    certificate: str | bytes | None = None
    key: str | bytes | None = field(default=None, repr=False)
    server_name: str | None = None

    def to_json(self) -> Json:
        given = {"ca": self.ca, "certificate": self.certificate, "key": self.key, "serverName": self.server_name}
        return {name: pem.decode(errors="replace") if isinstance(pem, bytes) else pem for name, pem in given.items()}


@dataclass(frozen=True)
class Response:
    """A whole response, of any status. The names of its headers are in lower case."""

    status: int
    headers: dict[str, str]
    body: bytes

    def ok(self) -> Self:
        """Raises unless the status is 2xx. The handler is then retried after `Retry-After`, if that is in seconds."""
        if 200 <= self.status < 300:
            return self
        seconds = self.headers.get("retry-after", "")
        delay = int(seconds) if seconds.isdecimal() and 1 <= int(seconds) <= 3600 else None
        raise TemporaryError(f"the server answered with status {self.status}", delay)

    @property
    def is_whole(self) -> bool:
        """Whether the body is known to be the whole resource, and neither a range nor perhaps cut short."""
        return self.status == 200 and not self.headers.keys() & {"content-range", "wopf-undelimited"}

    @property
    def text(self) -> str:
        return self.body.decode()

    def json(self) -> Any:
        return json.loads(self.body)


class Stream:
    """An open TCP connection. The host closes it when the call ends. A read or write waits for at most 30 s."""

    def __init__(self, host: Host, socket: Socket):
        self._host = host
        self._socket = socket
        socket.settimeout(30)

    def start_tls(self, tls: Tls | None = None) -> None:
        """Makes it a TLS connection. Go on to read and write it as before."""
        self._host.start_tls(self._socket.getsockname()[1], json.dumps((tls or Tls()).to_json()))

    def set_timeout(self, timeout: Duration) -> None:
        self._socket.settimeout(milliseconds(timeout) / 1000)

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def read(self, size: int = 65536) -> bytes:
        """Up to `size` bytes, as soon as there are any. Empty when the peer has closed the connection."""
        return self._socket.recv(size)

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@dataclass(frozen=True)
class Output:
    """How a command ended, with the first MiB of each stream."""

    exit_code: int
    stdout: bytes
    stderr: bytes
    truncated: bool

    def ok(self) -> Self:
        """Raises unless the exit code is 0 and the output is whole."""
        if self.exit_code != 0:
            end = self.stderr[-_QUOTED:].decode(errors="replace").strip()
            raise TemporaryError(f"the command ended with exit code {self.exit_code}{': ' if end else ''}{end}")
        if self.truncated:
            raise TemporaryError("the command succeeded, and wrote more than the 1 MiB that the host keeps")
        return self

    @property
    def text(self) -> str:
        return self.stdout.decode()


class Pod:
    """One container of a Pod, from `cx.pod`."""

    def __init__(self, host: Host, container: Json):
        self._host = host
        self._container = container

    def exec(self, command: Sequence[str], *, stdin: str | bytes | None = None, timeout: Duration = "1m") -> Output:
        """Runs a program once, without a shell. It needs `uses={"v1/Pod.exec": ["create"]}`."""
        if isinstance(command, str):
            raise TypeError('a command is a list of words, such as ["sh", "-c", "..."]')
        request = {"container": self._container, "command": list(command), "timeout": milliseconds(timeout)}
        return Output(*self._host.exec(json.dumps(request), stdin.encode() if isinstance(stdin, str) else stdin))

    def logs(
        self,
        *,
        tail: int | None = None,
        limit_bytes: int | None = None,
        since: Duration | None = None,
        previous: bool = False,
        timestamps: bool = False,
    ) -> str:
        """By default the last 1,000 lines, up to 1 MiB. It needs `uses={"v1/Pod.log": ["get"]}`."""
        query = {
            "container": self._container,
            "tailLines": tail,
            "limitBytes": limit_bytes,
            "sinceSeconds": None if since is None else max(math.ceil(milliseconds(since) / 1000), 1),
            "previous": previous,
            "timestamps": timestamps,
        }
        return self._host.logs(json.dumps(query)).decode(errors="replace")
