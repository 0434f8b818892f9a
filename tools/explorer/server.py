"""Serves Model Explorer's web app and a model's graphs, to this computer alone.

Model Explorer's own server is not used: it hands any file of the user's to whoever asks, looks for updates over the
network, and under Colab listens on every interface.
"""

import contextlib
import importlib.util
import json
import mimetypes
import re
import socketserver
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from ttc.frontends.extras import needs_extra
from ttc.hardware.errors import InputError
from ttc.tools.explorer.graph import Json

LOOPBACK = "127.0.0.1"
_PACKAGE = "model_explorer"
# The app would fetch fonts from Google. With this it uses its own copies, and loads nothing remote.
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:"
_JSON_ADAPTER = {"id": "builtin_json", "type": "adapter", "name": "JSON", "description": "", "fileExts": ["json"]}
_PRECONNECT = re.compile(rb'<link rel="preconnect"[^>]*>')


def find_web_app() -> Path:
    """The package is not imported, since that would load Flask, IPython and PyTorch."""
    with needs_extra("explore"):
        found = importlib.util.find_spec(_PACKAGE)
        if not found or not found.origin:
            raise ModuleNotFoundError(name=_PACKAGE)
    return Path(found.origin).with_name("web_app")


class Explorer(socketserver.ThreadingTCPServer):
    """Every answer is made beforehand, so no request can name a file."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, web_app: Path, label: str, graphs: list[Json], port: int) -> None:
        self.answers = _files(web_app) | {
            path: ("application/json", json.dumps(answer).encode()) for path, answer in _api(graphs).items()
        }
        try:
            super().__init__((LOOPBACK, port), _Handler)
        except OSError as error:
            remedy = "Give another --port, or none to take a free one."
            raise InputError(f"cannot listen on port {port}: {error.strerror}", remedy=remedy) from error
        models = {"models": [{"url": f"graphs://{label}/0"}]}
        self.url = f"http://{LOOPBACK}:{self.server_address[1]}/?data={quote(json.dumps(models))}"


def _files(web_app: Path) -> dict[str, tuple[str, bytes]]:
    files = {
        f"/{path.relative_to(web_app).as_posix()}": (mimetypes.guess_type(path)[0] or "", path.read_bytes())
        for path in web_app.rglob("*")
        if path.is_file()
    }
    if "/index.html" not in files:
        raise InputError(f"Model Explorer's web app is not in {web_app}", remedy="Install the package again.")
    files["/"] = files["/index.html"] = ("text/html", _PRECONNECT.sub(b"", files["/index.html"][1]))
    return files


def _api(graphs: list[Json]) -> dict[str, Any]:
    # The app opens the largest graph of the first collection, so the first graph has a collection to itself.
    parts = {"": graphs[:1], "other graphs": graphs[1:]}
    collections = [{"label": name, "graphs": listed} for name, listed in parts.items() if listed]
    return {
        "/api/v1/load_graphs_json": {"graphCollections": collections},
        "/api/v1/get_extensions": [_JSON_ADAPTER],
        "/api/v1/check_new_version": {"version": "", "runningVersion": ""},
    }


class _Handler(BaseHTTPRequestHandler):
    server: Explorer

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # a tab that is closed while it loads
            super().handle()

    def do_GET(self) -> None:
        # Another name in Host means a foreign page whose name was made to resolve to this computer.
        if re.sub(r":\d+$", "", self.headers.get("Host", "")) not in (LOOPBACK, "localhost"):
            self.send_error(HTTPStatus.FORBIDDEN)
        elif answer := self.server.answers.get(urlsplit(self.path).path):
            kind, body = answer
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", kind or "application/octet-stream")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Content-Security-Policy", _POLICY)
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(body)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged."""
