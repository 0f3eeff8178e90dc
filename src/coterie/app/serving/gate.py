"""Who may call the API, and with how much."""

import hmac
import os
import time
from pathlib import Path

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from coterie.app.serving.metrics import Metrics
from coterie.errors import CoterieError
from coterie.net.roster import is_loopback

MAX_BODY = 1 << 20
TOKEN_VARIABLE = "COTERIE_TOKEN"
_SHORTEST_TOKEN = 16


def read_token(file: Path | None, host: str) -> bytes | None:
    """The token that callers must show. Only loopback may go without."""
    token = file.read_bytes() if file else os.fsencode(os.environ.get(TOKEN_VARIABLE, "")) or None
    make = "Make one with `openssl rand -hex 32`."
    if token is None:
        if not is_loopback(host):
            raise CoterieError(
                f"Other machines could reach {host}, so the API needs a token, in --token-file or "
                f"{TOKEN_VARIABLE}. {make}"
            )
        return None
    token = token.strip()
    if len(token) < _SHORTEST_TOKEN or not all(32 < byte < 127 for byte in token):
        raise CoterieError(
            f"A token is one word of at least {_SHORTEST_TOKEN} ASCII characters. {make}"
        )
    return token


class Gate:
    """Plain ASGI, which costs far less for each request than a `BaseHTTPMiddleware`."""

    def __init__(self, app: ASGIApp, token: bytes | None, metrics: Metrics) -> None:
        self._app, self._token, self._metrics = app, token, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, size = time.perf_counter(), 0

        async def limited() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > MAX_BODY:
                raise HTTPException(413, f"A body has at most {MAX_BODY:,} bytes. Split it.")
            return message

        async def measured(message: Message) -> None:
            if message["type"] == "http.response.start" and scope["method"] == "POST":
                seconds = time.perf_counter() - started
                self._metrics.seconds.labels(message["status"]).observe(seconds)
            await send(message)

        refusal = None if scope["path"] == "/health" else self._refusal(dict(scope["headers"]))
        return await (refusal or self._app)(scope, limited, measured)

    def _refusal(self, headers: dict[bytes, bytes]) -> JSONResponse | None:
        if self._token is not None:
            scheme, _, shown = headers.get(b"authorization", b"").partition(b" ")
            if hmac.compare_digest(shown, self._token) and scheme.lower() == b"bearer":
                return None
            detail = "Send the header Authorization: Bearer TOKEN."
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        # A web page can point its own name at loopback, or post there from its own origin.
        host = headers.get(b"host", b"").decode("latin-1")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if is_loopback(name) and b"origin" not in headers:
            return None
        detail = "Without a token, the API answers only at localhost, and never to a web page."
        return JSONResponse({"detail": detail}, 403)
