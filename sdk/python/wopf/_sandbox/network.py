"""Leads the connections of stock libraries to the host.

Those of urllib, requests and httpx become HTTP requests of the host, so that a host which is allowed for HTTP is enough.
Any other is a TCP connection.
"""

import importlib.util
import io
import json
import socket
import sys
from http import HTTPStatus
from typing import Any, Self

from .._host import Fetched, Host
from ..errors import CallError, Unsupported
from ..values import Json, milliseconds
from . import active, places
from .guards import Replacement

_HTTP_CLIENTS = ("http.client", "httpcore", "urllib3")
_HOP_BY_HOP = {"connection", "content-length", "host", "keep-alive", "te", "transfer-encoding", "upgrade"}


def current_host() -> Host:
    if active.current is None:
        raise Unsupported(f"{places.of_caller()} opens a connection at import; do that inside a handler")
    return active.current.host


class HttpSocket:
    """Takes in one request as a client writes it. At the first read, it has the host send that."""

    def __init__(self, address: tuple[str, int], timeout: Any):
        host, port = address[0].strip("[]"), address[1]
        self._server = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self._timeout = timeout if isinstance(timeout, int | float) else None
        self._request = bytearray()
        self._response = io.BytesIO()
        self.tls: Json | None = None

    def sendall(self, data: bytes) -> None:
        self._request += data

    def send(self, data: bytes) -> int:
        self.sendall(data)
        return len(data)

    def recv(self, size: int) -> bytes:
        return self._answer().read(size)

    def makefile(self, *_: Any) -> io.BytesIO:
        return self._answer()

    def settimeout(self, seconds: float | None) -> None:
        self._timeout = seconds

    def setsockopt(self, *_: Any) -> None:
        pass

    def shutdown(self, *_: Any) -> None:
        pass

    def close(self) -> None:
        pass

    def fileno(self) -> int:
        return -1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def _answer(self) -> io.BytesIO:
        if self._request:
            request, self._request = self._request, bytearray()
            self._response = io.BytesIO(self._exchange(bytes(request)))
        return self._response

    def _exchange(self, written: bytes) -> bytes:
        head, _, body = written.partition(b"\r\n\r\n")
        start, *lines = head.decode("latin-1").split("\r\n")
        method, path, _ = start.split(" ")
        if not path.startswith("/"):
            raise Unsupported(f"{places.of_caller()} names a proxy; the host uses its own HTTPS_PROXY for a plugin")
        headers = [(name.lower(), value.strip()) for name, _, value in (line.partition(":") for line in lines)]
        scheme, usual_port = ("http", ":80") if self.tls is None else ("https", ":443")
        request = {
            "method": method,
            "url": f"{scheme}://{self._server.removesuffix(usual_port)}{path}",
            "headers": [header for header in headers if header[0] not in _HOP_BY_HOP],
            "timeout": None if self._timeout is None else milliseconds(self._timeout),
            "tls": self.tls if self.tls and any(self.tls.values()) else None,
        }
        try:
            reply = current_host().fetch(
                json.dumps(request), _unchunked(body) if ("transfer-encoding", "chunked") in headers else body
            )
        except CallError as error:
            raise (TimeoutError if "time limit" in str(error) else ConnectionError)(str(error)) from None
        return _as_written(reply, has_body=method != "HEAD")


def _unchunked(body: bytes) -> bytes:
    stream, whole = io.BytesIO(body), bytearray()
    while size := int(stream.readline().split(b";")[0], 16):
        whole += stream.read(size)
        stream.readline()
    return bytes(whole)


def _as_written(reply: Fetched, has_body: bool) -> bytes:
    """The client is told that the connection ends, so it makes a new socket for its next request."""
    phrase = next((status.phrase for status in HTTPStatus if status == reply.status), "")
    headers = [
        (name, value)
        for name, value in reply.headers
        if name not in _HOP_BY_HOP or (name == "content-length" and not has_body)
    ]
    headers += [("content-length", str(len(reply.body)))] if has_body else []
    lines = [f"HTTP/1.1 {reply.status} {phrase}", *(f"{name}: {value}" for name, value in headers), "connection: close"]
    return "\r\n".join([*lines, "", ""]).encode() + reply.body


def replacements() -> list[Replacement]:
    def create_connection(address: tuple[str, int], timeout: Any = None, *_: Any, **__: Any) -> Any:
        if sys._getframe(1).f_globals["__name__"].startswith(_HTTP_CLIENTS):
            return HttpSocket(address, timeout)
        try:
            connection = current_host().connect(*address)
        except CallError as error:
            raise ConnectionError(str(error)) from None
        connection.settimeout(timeout if isinstance(timeout, int | float) else None)
        return connection

    found: list[Replacement] = [(socket, "create_connection", create_connection)]
    if importlib.util.find_spec("urllib3"):
        found.append((importlib.import_module("urllib3.util.connection"), "create_connection", create_connection))
    return found
