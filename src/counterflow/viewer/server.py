"""Serving the viewer, to this machine alone."""

import mimetypes
import secrets
import socket
import threading
import webbrowser
from contextlib import suppress

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount

from counterflow.utils.errors import InputError
from counterflow.viewer.guard import Guard
from counterflow.viewer.routes import make_routes
from counterflow.viewer.workbench import Workbench

# Python takes these from Windows' registry, where other programs change them. A browser runs no text/plain module.
MEDIA_TYPES = {".css": "text/css", ".html": "text/html", ".js": "text/javascript", ".svg": "image/svg+xml"}


def serve(bench: Workbench, port: int, open_browser: bool) -> None:
    """Print the address, and serve until interrupted."""
    for suffix, media_type in MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"cannot listen on port {port} ({error.strerror})") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    port, token = listener.getsockname()[1], secrets.token_urlsafe(18)
    refusals = dict.fromkeys((ValueError, TypeError, LookupError, AttributeError), _refuse)
    app = Starlette(routes=[Mount(f"/{token}", routes=make_routes(bench))], exception_handlers=refusals)
    config = uvicorn.Config(
        Guard(app, port, token), log_level="warning", lifespan="off", ws="none", proxy_headers=False
    )
    address = f"http://127.0.0.1:{port}/{token}/"
    print(address, flush=True)
    if open_browser:
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    with listener, suppress(KeyboardInterrupt):  # which is how it is meant to end
        uvicorn.Server(config).run([listener])


def _refuse(_: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error) if isinstance(error, InputError) else f"Bad request: {error!r}", 400)
