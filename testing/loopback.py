"""The HTTP server under the scripted model and the scripted org."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from pydantic import BaseModel

from turnstep.testing.answers import Raw


class Server(ThreadingHTTPServer):
    """It serves from the moment that it is built. `answer` is for its handler to call."""

    request_queue_size = 1024

    def __init__(self, handler: "type[Handler]", answer: Any) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.answer = answer
        self.stopped = threading.Event()
        self.connections: set[socket.socket] = set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self) -> None:
        self.stopped.set()
        self.shutdown()
        self.server_close()
        for connection in self.connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):  # A caller that was cancelled or killed hangs up.
            super().handle()

    def finish(self) -> None:
        self.server.connections.discard(self.connection)
        with suppress(ConnectionError):
            super().finish()

    def _send(self, response: Raw) -> None:
        body = response.body if isinstance(response.body, str | bytes) else json.dumps(response.body, default=_fields)
        data = body.encode() if isinstance(body, str) else body
        self.send_response_only(response.status)
        headers = {name.lower(): value for name, value in response.headers.items()}
        for name, value in {"content-type": "application/json", "content-length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_: Any, **__: Any) -> None:
        pass


def _fields(value: object) -> Any:
    """For the `openai` package's own objects."""
    if not isinstance(value, BaseModel):
        raise TypeError(f"raw() cannot send a {type(value).__name__} as JSON")
    return value.model_dump(mode="json", by_alias=True, warnings=False)
