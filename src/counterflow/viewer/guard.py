"""Keeping every other site, and every other user of the machine, away from the viewer."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 1_000_000
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # the address holds the token
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """Lets a request through only if it names this server, comes from no other site, and starts with the token."""

    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self.app, self.token = app, token
        self.hosts = {f"{name}:{port}" for name in ("127.0.0.1", "localhost")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        headers, app = Headers(scope=scope), self.app
        host, token = headers.get("host"), scope["path"].lstrip("/").partition("/")[0]
        is_ours = host in self.hosts and headers.get("origin", f"http://{host}") == f"http://{host}"
        if not is_ours or not secrets.compare_digest(token.encode(errors="replace"), self.token.encode()):
            app = PlainTextResponse("Open the address that counterflow view printed.", 403)
        elif "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            app = PlainTextResponse("The request is too large.", 413)
        await app(scope, receive, send_marked)
