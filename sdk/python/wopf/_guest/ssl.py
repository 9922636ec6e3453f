"""Stands in for the module `ssl`, which the interpreter lacks. A context only notes options, and the host does the TLS."""

import enum
import json
from typing import Any

from .._sandbox import network, places
from ..errors import CallError, Unsupported
from ..outside import Tls

CERT_NONE, CERT_OPTIONAL, CERT_REQUIRED = 0, 1, 2
PROTOCOL_TLS = PROTOCOL_SSLv23 = 2
PROTOCOL_TLS_CLIENT = 16
OP_NO_COMPRESSION = OP_NO_TICKET = OP_NO_SSLv2 = OP_NO_SSLv3 = OP_NO_TLSv1 = OP_NO_TLSv1_1 = 0
VERIFY_DEFAULT = VERIFY_X509_PARTIAL_CHAIN = VERIFY_X509_STRICT = 0
HAS_SNI = HAS_NEVER_CHECK_COMMON_NAME = True
HAS_ALPN = False
# urllib3 refuses to load beside anything but a recent OpenSSL.
OPENSSL_VERSION = "OpenSSL 3.5.0 (a stand-in: the wopf host does the TLS)"
OPENSSL_VERSION_INFO = (3, 5, 0, 0, 0)
OPENSSL_VERSION_NUMBER = 0x30500000

VerifyMode = VerifyFlags = Options = int
TLSVersion = enum.IntEnum("TLSVersion", "MINIMUM_SUPPORTED SSLv3 TLSv1 TLSv1_1 TLSv1_2 TLSv1_3 MAXIMUM_SUPPORTED")
Purpose = enum.Enum("Purpose", "SERVER_AUTH CLIENT_AUTH")


class SSLError(OSError):
    pass


class SSLCertVerificationError(SSLError, ValueError):
    pass


class SSLWantReadError(SSLError):
    """Libraries name this and its kin in `except` clauses. None of them is ever raised."""


SSLWantWriteError = SSLSyscallError = SSLEOFError = SSLZeroReturnError = SSLWantReadError
CertificateError = SSLCertVerificationError


class SSLSocket:
    """Libraries name this and its kin in type hints. A wrapped socket stays of its own class."""


SSLObject = SSLSession = MemoryBIO = SSLSocket


class SSLContext:
    def __init__(self, protocol: int = PROTOCOL_TLS_CLIENT):
        self.protocol = protocol
        self.verify_mode = CERT_REQUIRED
        self.check_hostname = True
        self.options = self.verify_flags = 0
        self.minimum_version = TLSVersion.TLSv1_2
        self.maximum_version = TLSVersion.MAXIMUM_SUPPORTED
        self.post_handshake_auth = self.keylog_filename = None
        self._ca: str | None = None
        self._certificate: str | None = None
        self._key: str | None = None

    def load_verify_locations(self, cafile: Any = None, capath: Any = None, cadata: str | None = None) -> None:
        if capath:
            raise Unsupported(f"{places.of_caller()} names a folder of CAs; give one PEM file, or its text as cadata")
        # requests and httpx name certifi's bundle by default, which must not replace the deployer's CA.
        if cafile and not str(cafile).endswith("certifi/cacert.pem"):
            self._ca = (self._ca or "") + _read(cafile) + "\n"
        if cadata:
            self._ca = (self._ca or "") + cadata + "\n"

    def load_cert_chain(self, certfile: Any, keyfile: Any = None, password: Any = None) -> None:
        self._certificate = _read(certfile)
        self._key = _read(keyfile or certfile)

    def _leave_to_host(self, *_: Any, **__: Any) -> None:
        pass

    load_default_certs = set_default_verify_paths = set_alpn_protocols = set_ciphers = _leave_to_host

    def wrap_socket(self, sock: Any, *_: Any, server_hostname: str | None = None, **__: Any) -> Any:
        if self.verify_mode == CERT_NONE:
            raise Unsupported(f"{places.of_caller()} turns the check of the certificate off; give its CA instead")
        tls = Tls(ca=self._ca, certificate=self._certificate, key=self._key, server_name=server_hostname).to_json()
        if isinstance(sock, network.HttpSocket):
            sock.tls = tls
            return sock
        try:
            network.current_host().start_tls(sock.getsockname()[1], json.dumps(tls))
        except CallError as error:
            raise SSLError(str(error)) from None
        return sock


def _read(file: Any) -> str:
    with open(file) as opened:
        return opened.read()


def create_default_context(purpose: Any = None, **locations: Any) -> SSLContext:
    context = SSLContext()
    context.load_verify_locations(**locations)
    return context


def _create_unverified_context(*_: Any, **__: Any) -> SSLContext:
    context = SSLContext()
    context.verify_mode = CERT_NONE
    return context


_create_default_https_context = create_default_context
_create_stdlib_context = _create_unverified_context
