"""The web server, on its own thread, with its access checks and resource limits."""

import asyncio
import json
import secrets
import socket
import threading
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from aiohttp import web

from pixtrack_ros.errors import PixtrackError, RequestError, SettingError
from pixtrack_ros.ros.console.commands import Commands
from pixtrack_ros.ros.console.refusals import (
    ConfirmationRequiredError,
    ForbiddenError,
    UnreachableError,
)
from pixtrack_ros.ros.console.wording import reword_message

MAX_VIEWERS, MAX_CONNECTIONS, MAX_COMMANDS = 8, 64, 4
MAX_REQUEST_BYTES = 2**18
_VIEWER_TIMEOUT = 5.0  # Seconds without a request.
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Server:
    def __init__(self, commands: Commands, host: str, port: int, token: str) -> None:
        """Raises SettingError if it cannot listen on `host` and `port`."""
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server((host, port), family=family)
        except (OSError, TypeError) as error:  # TypeError is for a host that IDNA cannot encode.
            cause = getattr(error, "strerror", error)
            raise SettingError(f"cannot listen on {host}, port {port}: {cause}") from None
        self._commands, self._token = commands, token
        self._allowed_hosts = {"localhost", "127.0.0.1", "::1", host.lower()}
        if host in ("0.0.0.0", "::"):
            host = socket.gethostname().lower()
            self._allowed_hosts |= {host, f"{host}.local"}
        url_host = f"[{host}]" if ":" in host else host
        self.address = f"http://{url_host}:{self._socket.getsockname()[1]}/{self._token}/"
        page_files = Path(__file__).with_name("page").iterdir()
        self._files = {file.name: file for file in page_files if file.suffix in _CONTENT_TYPES}
        self._last_request_times: dict[str, float] = {}
        self._pending_command_count = 0
        self._closed = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(2.0)

    async def _serve(self) -> None:
        app = web.Application(middlewares=[self._check_request], client_max_size=MAX_REQUEST_BYTES)
        app.router.add_get("/{token}/state", self._on_state)
        app.router.add_get("/{token}/image", self._on_image)
        app.router.add_get("/{token}/failure_image", self._on_failure_image)
        app.router.add_get("/{token}/{file:[^/]*}", self._on_file)
        app.router.add_post("/{token}/{command}", self._on_command)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        server: Any = runner.server

        def accept_connection() -> asyncio.Protocol:
            # Evict the oldest, so that idle or stalled connections never block a stop.
            for connection in server.connections[: 1 - MAX_CONNECTIONS]:
                if connection.transport:
                    connection.transport.abort()
            return server()

        loop = asyncio.get_running_loop()
        listener = await loop.create_server(accept_connection, sock=self._socket)
        while not self._closed.is_set():
            await asyncio.sleep(0.1)
        listener.close()

    @web.middleware
    async def _check_request(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        token = request.path.lstrip("/").partition("/")[0].encode(errors="replace")
        try:
            if not self._is_same_origin(request):
                raise ForbiddenError("the request has a foreign Origin or Host header")
            if not secrets.compare_digest(token, self._token.encode()):
                raise ForbiddenError("invalid token: open the full URL that the console printed")
            response = await handler(request)
        except ForbiddenError as error:
            response = _make_response(str(error), 403)
        except ConfirmationRequiredError as error:
            response = _make_response(str(error), 428, confirmation=error.fields)
        except UnreachableError as error:
            response = _make_response(str(error), 503)
        except PixtrackError as error:
            response = _make_response(reword_message(str(error)), 400)
        response.headers.update(_SECURITY_HEADERS)
        return response

    def _is_same_origin(self, request: web.Request) -> bool:
        """Any port is accepted, since an SSH tunnel may use a different one."""
        host = request.headers.get("Host", "")
        local_address = (request.transport and request.transport.get_extra_info("sockname")) or [""]
        try:
            hostname = urlsplit(f"//{host}").hostname
        except ValueError:
            return False
        is_allowed = hostname in (*self._allowed_hosts, local_address[0]) and "@" not in host
        return is_allowed and request.headers.get("Origin", f"http://{host}") == f"http://{host}"

    def _admit_viewer(self, request: web.Request) -> bool:
        """Register the request's viewer. Return False if `MAX_VIEWERS` others are active."""
        now, viewer = time.monotonic(), request.query.get("viewer", "")[:32]
        self._last_request_times = {
            name: requested_at
            for name, requested_at in self._last_request_times.items()
            if now - requested_at < _VIEWER_TIMEOUT
        }
        if viewer in self._last_request_times or len(self._last_request_times) < MAX_VIEWERS:
            self._last_request_times[viewer] = now
        return viewer in self._last_request_times

    async def _on_file(self, request: web.Request) -> web.Response:
        if (file := self._files.get(request.match_info["file"] or "index.html")) is None:
            return _make_response("there is no such page", 404)
        return web.Response(text=file.read_text("utf-8"), content_type=_CONTENT_TYPES[file.suffix])

    async def _on_state(self, request: web.Request) -> web.Response:
        if not self._admit_viewer(request):
            return _make_response(f"{MAX_VIEWERS} pages are open already: close one", 429)
        return web.json_response(self._commands.get_state(request.query.get("tracker", "")))

    async def _on_image(self, request: web.Request) -> web.Response:
        """Viewers request each image, so none is queued for a stalled viewer."""
        is_admitted = self._admit_viewer(request)
        image = await self._commands.get_image(request.query) if is_admitted else None
        if image is None or image.stamp == request.query.get("shown"):
            return web.Response(status=204)
        headers = {"X-Stamp": image.stamp, "X-Age": f"{image.age:.3f}"}
        return web.Response(body=image.jpeg, content_type="image/jpeg", headers=headers)

    async def _on_failure_image(self, request: web.Request) -> web.Response:
        if (jpeg := self._commands.get_failure_image(request.query)) is None:
            return _make_response("there is no such image", 404)
        return web.Response(body=jpeg, content_type="image/jpeg")

    async def _on_command(self, request: web.Request) -> web.Response:
        name = request.match_info["command"]
        if (handler := self._commands.handlers.get(name)) is None:
            return _make_response("there is no such command", 404)
        if name == "stop":  # It needs no body, and is exempt from MAX_COMMANDS.
            return _make_response(await handler(request.query))
        body = await request.read()
        try:
            content = json.loads(body)
        except (ValueError, RecursionError):
            content = None
        if not isinstance(content, dict):
            raise RequestError("a command's body must be a JSON object")
        if self._pending_command_count >= MAX_COMMANDS:
            return _make_response("too many commands are pending: try again", 429)
        self._pending_command_count += 1
        try:
            return _make_response(await handler(content))
        finally:
            self._pending_command_count -= 1


def _make_response(message: str, status: int = 200, **fields: Any) -> web.Response:
    return web.json_response({"message": message, **fields}, status=status)
