"""A model provider on loopback that gives the answers it is told to."""

import json
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Self

from pydantic import SecretStr

from turnstep.schemas.config import Api
from turnstep.schemas.frozen import Json
from turnstep.steps.config.settings import Settings
from turnstep.testing.answers import Answer, Call, Cut, Delayed, Raw, Say, Slowly, Together, response_to
from turnstep.testing.loopback import Handler, Server
from turnstep.testing.streams import Stream
from turnstep.testing.strictness import faults_in

MODEL_NAME = "scripted"
API_KEY = "scripted-model-key"


class ScriptedModel:
    """A real HTTP server that speaks Chat Completions, Responses and constrained JSON, streamed if asked.

    While `strict`, it refuses what the strictest provider would, with a 400 that uses up no answer.

    `answers` are given in order, or are a function from a request's body to its answer.
    `api` is the one that `settings` and `environment` choose.

        with ScriptedModel([call("get_order", order_id="ord_1"), say("It has shipped.")]) as model:
            plugin = TurnstepPlugin(settings=model.settings)
    """

    def __init__(
        self, answers: Iterable[Answer] | Callable[[Json], Answer] = (), *, api: Api = "chat", strict: bool = True
    ) -> None:
        self.requests: list[Json] = []
        """The body of each request so far."""
        self._function = answers if callable(answers) else None
        self._answers = deque(() if callable(answers) else answers)
        self._api, self._strict = api, strict

    def __enter__(self) -> Self:
        self._server = Server(_Handler, self._answer)
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    def script(self, *answers: Answer) -> None:
        """Add answers. They are given before a function is asked."""
        self._answers.extend(answers)

    @property
    def url(self) -> str:
        """The base URL, as `OPENAI_BASE_URL` takes it."""
        return f"http://127.0.0.1:{self._server.server_port}/v1"

    @property
    def settings(self) -> Settings:
        """Settings for a worker in this process."""
        return Settings(base_url=self.url, api_key=SecretStr(API_KEY), model=MODEL_NAME, api=self._api)

    @property
    def environment(self) -> dict[str, str]:
        """Variables for a worker in another process."""
        return {
            "OPENAI_BASE_URL": self.url,
            "OPENAI_API_KEY": API_KEY,
            "TURNSTEP_MODEL": MODEL_NAME,
            "TURNSTEP_API": self._api,
        }

    def _answer(self, request: Json) -> Answer:
        self.requests.append(request)
        if self._strict and (faults := faults_in(request)):
            message = f"A strict provider would refuse this request: {'; '.join(dict.fromkeys(faults))}"
            return Raw(400, {"error": {"type": "invalid_request_error", "message": message}})
        with suppress(IndexError):
            return self._answers.popleft()
        if self._function is None:
            return _refusal(f"ScriptedModel has no answer left for request {len(self.requests)}; script another")
        try:
            return self._function(request)
        except Exception as error:  # A dropped connection would be retried, which hides the test's own fault.
            return _refusal(f"ScriptedModel's function raised {error!r}")


def _refusal(message: str) -> Raw:
    return Raw(400, {"error": {"code": "script_failed", "message": message}})


class _Handler(Handler):
    def do_POST(self) -> None:
        length = int(self.headers["content-length"])
        if len(body := self.rfile.read(length)) == length:
            request = json.loads(body)
            self._give(request, self.server.answer(request))

    def _give(self, request: Json, answer: Answer | None, seconds: float = 0, most: int | None = None) -> None:
        match answer:
            case Delayed(wait, later):
                self._give(request, Cut() if self.server.stopped.wait(wait) else later, seconds, most)
            case Slowly(inner, more):
                self._give(request, inner, seconds + more, most)
            case Cut(inner, after):
                self._give(request, inner, seconds, after if most is None else min(most, after))
            case Say() | Call() | Together() if request.get("stream"):
                self._stream(Stream(request, response_to(request, answer), most).pieces, seconds, ends=most is None)
            case _ if self.server.stopped.wait(seconds) or most is not None:
                self.close_connection = True
            case Say() | Call() | Together():
                self._send(Raw(200, response_to(request, answer)))
            case Raw():
                self._send(answer)
            case _:
                self._send(_refusal(f"ScriptedModel cannot give {answer!r}; use say(), call() or raw()"))

    def _stream(self, pieces: list[str], seconds: float, *, ends: bool) -> None:
        self.send_response_only(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        began = time.monotonic()
        # An answer of one piece takes its time too.
        for at, piece in enumerate(pieces := pieces if len(pieces) > 1 else [*pieces, ""]):
            if self.server.stopped.wait(began + seconds * at / (len(pieces) - 1) - time.monotonic()):
                ends = False
                break
            if data := piece.encode():
                self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
            self.wfile.flush()
        if ends:
            self.wfile.write(b"0\r\n\r\n")
        else:
            self.close_connection = True
