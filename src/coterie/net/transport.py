"""Streams of raw bytes over gRPC, with mutual TLS. The only module that knows of gRPC.

Each end trusts nothing but pinned certificates, and those cannot sign others. The listener also
checks that a caller's certificate is exactly the one pinned for the name that it claims.
"""

import os
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address
from queue import SimpleQueue
from typing import Any

from coterie.errors import CoterieError
from coterie.net.identity import HOST, fingerprint
from coterie.net.pipe import MAX_MESSAGE, WINDOW, Stream
from coterie.net.roster import Roster, is_loopback, split_address

os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # or every failed handshake is logged to stderr
import grpc

_SERVICE, _METHOD = "coterie.Links", "Open"
_CALLER, _LANE = "coterie-caller-bin", "coterie-lane-bin"
_MAX_STRANGERS = 1024

_CLOSED = (grpc.RpcError, ValueError)  # the latter if gRPC will not start the read

_OPTIONS = {
    "grpc.max_receive_message_length": MAX_MESSAGE,
    "grpc.compression_enabled_algorithms_bitset": 1,  # none: ciphertext does not shrink
    # A fixed window is the back-pressure; left to itself, gRPC grows it without a useful bound.
    "grpc.http2.bdp_probe": 0,
    "grpc.http2.lookahead_bytes": WINDOW,
    "grpc.http2.max_frame_size": 2 << 20,
    # gRPC's own threads answer pings, so a busy party lives and a frozen one is lost in 18 s.
    "grpc.keepalive_time_ms": 3_000,
    "grpc.keepalive_timeout_ms": 15_000,
    "grpc.http2.ping_timeout_ms": 15_000,
    "grpc.http2.max_pings_without_data": 0,
    "grpc.http2.min_ping_interval_without_data_ms": 1_000,
    "grpc.enable_channelz": 0,
}
_LISTENER_OPTIONS = _OPTIONS | {
    "grpc.so_reuseport": 0,
    "grpc.server_handshake_timeout_ms": 10_000,  # how long a silent stranger holds a socket
}
_DIALER_OPTIONS = _OPTIONS | {
    "grpc.ssl_target_name_override": HOST,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 500,
    "grpc.dns_min_time_between_resolutions_ms": 1_000,
    "grpc.service_config_disable_resolution": 1,  # DNS has no say in our settings
    "grpc.use_local_subchannel_pool": 1,
    "grpc.enable_retries": 0,  # they would buffer what we send
}


class Server:
    """Hands each authenticated stream to `accept(caller, lane, stream)`, which may decline it."""

    def __init__(
        self, roster: Roster, key: bytes, bind: str, accept: Callable[[str, str, Stream], bool]
    ) -> None:
        callers = {
            name: pem for name, pem in roster.certificates.items() if name != roster.listener
        }
        pins = {name.encode(): [fingerprint(pem)] for name, pem in callers.items()}

        def handle(requests: Iterator[bytes], context: Any, respond: Any = None) -> Any:
            claims = dict(context.invocation_metadata())
            shown = [fingerprint(pem) for pem in context.auth_context().get("x509_pem_cert", ())]
            if shown != pins.get(claims.get(_CALLER, b"")):
                context.abort(grpc.StatusCode.PERMISSION_DENIED, "")
            caller, lane = claims[_CALLER].decode(), claims.get(_LANE, b"").decode(errors="replace")
            if not accept(caller, lane, _AcceptedStream(requests, context, respond)):
                context.abort(grpc.StatusCode.ALREADY_EXISTS, "")

        # As in gRPC's own health service: the call outlives its handler, and any thread responds.
        handle.experimental_non_blocking = True  # type: ignore[attr-defined]
        methods: dict[str, Any] = {_METHOD: grpc.stream_stream_rpc_method_handler(handle)}
        credentials = grpc.ssl_server_credentials(
            [(key, roster.certificates[roster.listener])],
            root_certificates=b"\n".join(callers.values()),
            require_client_auth=True,
        )
        limits = {
            "grpc.max_allowed_incoming_connections": _spare_sockets() + len(callers),
            "grpc.max_concurrent_streams": 2 * len(roster.certificates),  # each has a window
        }
        self._pool = ThreadPoolExecutor(1, "coterie-accept")
        self._server = grpc.server(
            self._pool,
            [grpc.method_handlers_generic_handler(_SERVICE, methods)],
            options=list((_LISTENER_OPTIONS | limits).items()),
        )
        try:
            self.port = self._server.add_secure_port(bind, credentials)
        except RuntimeError:
            raise CoterieError(
                f"Cannot listen on {bind}: the port is taken or needs privileges, or the address "
                "is not this machine's. Stop what is using it, or choose another."
            ) from None
        self._server.start()

    def close(self) -> None:
        self._server.stop(None).wait()
        self._pool.shutdown()


class _AcceptedStream:
    def __init__(
        self, requests: Iterator[bytes], context: Any, respond: Callable[[bytes], None]
    ) -> None:
        self._requests, self._context, self._respond = requests, context, respond

    def send(self, message: bytes) -> bool:
        self._respond(message)
        return bool(self._context.is_active())

    def recv(self) -> bytes:
        try:
            return next(self._requests, b"")
        except _CLOSED:
            return b""

    def close(self) -> None:
        self._context.cancel()


class Client:
    def __init__(self, roster: Roster, name: str, key: bytes) -> None:
        credentials = grpc.ssl_channel_credentials(
            roster.certificates[roster.listener], key, roster.certificates[name]
        )
        proxy = {"grpc.enable_http_proxy": int(not is_loopback(split_address(roster.address)[0]))}
        self._name = name
        self._channel = grpc.secure_channel(
            f"dns:///{roster.address}", credentials, list((_DIALER_OPTIONS | proxy).items())
        )

    def open(self, lane: str) -> "DialedStream":
        claims = ((_CALLER, self._name.encode()), (_LANE, lane.encode()))
        method: Any = self._channel.stream_stream(f"/{_SERVICE}/{_METHOD}")
        return DialedStream(lambda requests: method(requests, metadata=claims))

    def close(self) -> None:
        self._channel.close()


class DialedStream:
    def __init__(self, start: Callable[[Iterator[bytes]], Any]) -> None:
        # A bounded queue that closing can wake: a sender takes a slot, and gRPC's thread frees it.
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._slots: SimpleQueue[None] = SimpleQueue()
        self._slots.put(None)
        self._open = True
        self._call = start(self._requests())
        self._call.add_done_callback(self._wake)

    def send(self, message: bytes) -> bool:
        self._slots.get()
        if not self._open:
            self._slots.put(None)  # for the next call
            return False
        self._outbox.put(message)
        return True

    def recv(self) -> bytes:
        try:
            return next(self._call, b"")
        except _CLOSED:
            return b""

    def close(self) -> None:
        self._call.cancel()
        self._wake()

    def why_closed(self) -> tuple[str, str]:
        return self._call.code().name, self._call.details() or ""

    def _requests(self) -> Iterator[bytes]:
        while (message := self._outbox.get()) is not None:
            self._slots.put(None)
            yield message

    def _wake(self, _call: object = None) -> None:
        self._open = False
        self._outbox.put(None)
        self._slots.put(None)


def _spare_sockets() -> int:
    """How many strangers may hold, so that the job can still open its files."""
    allowed = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return min(allowed // 4, _MAX_STRANGERS) if allowed > 0 else _MAX_STRANGERS


def bind_address(address: str) -> str:
    """Where to listen so that others reach `address`, which may be a router's or a proxy's."""
    host, port = split_address(address)
    return address if is_loopback(host) or _is_own_ip(host) else f"[::]:{port}"


def _is_own_ip(host: str) -> bool:
    try:
        with socket.socket(
            socket.AF_INET6 if ip_address(host).version == 6 else socket.AF_INET
        ) as probe:
            probe.bind((host, 0))
    except (ValueError, OSError):
        return False
    return True
