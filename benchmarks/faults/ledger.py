"""The world behind the actions. It records every request, drops no duplicate, and shares no code with turnstep."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Effect(NamedTuple):
    """What one message asks for. No two messages ask for the same."""

    account: str
    action: str
    order: str


class Entry(NamedTuple):
    effect: Effect
    key: str
    at: float


Conduct = Callable[[Effect, int], bool]
"""Given an effect and how often it was requested before, takes its time and says whether to answer."""


@dataclass
class Ledger:
    url: str = ""
    entries: list[Entry] = field(default_factory=list)


@contextmanager
def open_ledger(conduct: Conduct) -> Iterator[Ledger]:
    ledger = Ledger()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            # A worker can die at any byte of the request or the response.
            with suppress(ConnectionError, TypeError, ValueError):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                effect = Effect(body["account"], self.path.strip("/"), body["order"])
                earlier = sum(entry.effect == effect for entry in ledger.entries)
                ledger.entries.append(Entry(effect, self.headers["Idempotency-Key"], time.time()))
                if conduct(effect, earlier):
                    receipt = json.dumps({"receipt": effect.order}).encode()
                    self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(receipt), receipt))

    class Server(ThreadingHTTPServer):
        request_queue_size = 1024

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        ledger.url = f"http://127.0.0.1:{server.server_port}"
        try:
            yield ledger
        finally:
            server.shutdown()
