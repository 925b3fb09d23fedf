"""Serves the page on loopback, and answers only that page."""

from __future__ import annotations

import hmac
import secrets
import socket
from threading import Thread
from typing import Any, TypeVar

from flask import Flask, Response, abort, jsonify, request
from werkzeug.exceptions import HTTPException
from werkzeug.serving import WSGIRequestHandler, make_server

from ...errors import RowcastError
from .session import Session

Value = TypeVar("Value")

_LOOPBACK = "127.0.0.1"
_MAX_BODY_BYTES = 4096
_POLL_SECONDS = 10
# Windows takes types from its registry, where they are often wrong.
_TYPES = {"index.html": "text/html", "style.css": "text/css", "page.js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _QuietHandler(WSGIRequestHandler):
    """A log would scroll the terminal, and hold the token."""

    timeout = 60

    def log(self, *arguments: Any) -> None:
        pass


class Server:
    """Every path starts with a secret, so neither another site nor another user can guess one."""

    def __init__(self, session: Session, http_port: int) -> None:
        try:
            listener = socket.create_server((_LOOPBACK, http_port))
        except (OSError, OverflowError):
            raise RowcastError(
                f"Cannot serve the page on port {http_port}. Choose another --http-port, or none."
            ) from None
        with listener:  # The server keeps a copy.
            port, token = listener.getsockname()[1], secrets.token_urlsafe(16)
            app, number = _app(session, port, token), listener.fileno()
            self._server = make_server(_LOOPBACK, port, app, True, 1, _QuietHandler, fd=number)
        self.url = f"http://{_LOOPBACK}:{port}/{token}/"
        self._thread = Thread(target=self._server.serve_forever, args=(0.1,), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._server.shutdown()
        self._thread.join()


def _field(name: str, kind: type[Value]) -> Value:
    body = request.get_json()
    value = body.get(name) if isinstance(body, dict) else None
    if not isinstance(value, kind):
        abort(400, f"The request needs a {kind.__name__} called {name}.")
    return value


def _app(session: Session, port: int, token: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = _MAX_BODY_BYTES
    hosts = {f"{name}:{port}".removesuffix(":80") for name in (_LOOPBACK, "localhost")}

    @app.before_request
    def admit() -> None:
        host, origin = request.headers.get("Host"), request.headers.get("Origin")
        # A browser leaves the origin out only of a GET, which changes nothing here.
        is_own = origin == f"http://{host}" or (origin is None and request.method == "GET")
        given = request.path.split("/")[1].encode()
        if not (hmac.compare_digest(given, token.encode()) and host in hosts and is_own):
            abort(403, "Open the address that `rowcast watch` printed. It is new each time.")

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(RowcastError)
    def explain(error: RowcastError) -> tuple[Response, int]:
        return jsonify(error=str(error)), 409

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[Response, int]:
        return jsonify(error=error.description), error.code or 500

    @app.get(f"/{token}/")
    @app.get(f"/{token}/<any('style.css', 'page.js'):name>")
    def page(name: str = "index.html") -> Response:
        with app.open_resource(f"page/{name}") as file:
            return Response(file.read(), mimetype=_TYPES[name])

    @app.get(f"/{token}/state")
    def state() -> Response:
        return jsonify(session.state(request.args.get("after", 0, int), _POLL_SECONDS))

    @app.post(f"/{token}/order")
    def order() -> Response:
        session.set_order(_field("order", str))
        return jsonify({})

    @app.post(f"/{token}/whole-frames")
    def whole_frames() -> Response:
        session.set_whole_frames(_field("wanted", bool))
        return jsonify({})

    @app.post(f"/{token}/class")
    def add_class() -> Response:
        return jsonify(name=session.add_class(_field("name", str)))

    @app.post(f"/{token}/save")
    def save() -> Response:
        name = _field("name", str)
        number = _field("frame", int) if "frame" in request.get_json() else None
        return jsonify(path=str(session.save(name, number)))

    @app.post(f"/{token}/take-back")
    def take_back() -> Response:
        return jsonify(path=str(session.take_back()))

    return app
