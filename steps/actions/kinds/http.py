"""`kind = "http"`: a JSON endpoint."""

import json
import logging
import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from turnstep.schemas import limits
from turnstep.schemas.bindings import HttpBinding
from turnstep.schemas.calls import Call
from turnstep.schemas.frozen import Json
from turnstep.steps.actions.declare import ActionFailed, Unanswered, UnusableResult
from turnstep.steps.actions.runner import Runner
from turnstep.steps.config.references import VARIABLE, Place

if TYPE_CHECKING:
    from turnstep.steps.actions.kinds.http_client import Client, Response

logger = logging.getLogger(__name__)

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
# The host ends before the first placeholder, so no input can be part of it.
FIXED_ORIGIN = re.compile(r"https?://([^/?#{}\s@]*@)?([\w.-]+|\[[\da-f:.]+\])(:\d{1,5})?([/?]|$)", re.IGNORECASE)
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
STILL_RUNNING_SECONDS = 5
# A gateway gave up on a service that may have done the work. The last two are Cloudflare's.
LOST_ANSWERS = (502, 504, 520, 524)


def check_url(url: str, place: Place) -> None:
    if not FIXED_ORIGIN.match(url):
        raise place.error("must start with http:// or https:// and a host, and take inputs only after the host")


def check_headers(headers: dict[str, str], place: Place) -> None:
    for name, value in headers.items():
        if not (HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            raise (place / name).error("a header's name is one word, and its value one line of ASCII")


class HttpRunner(Runner[HttpBinding]):
    binding_type = HttpBinding
    _client: "Client | None" = None

    def defaults(self) -> Json:
        binding = self.binding
        if not VARIABLE.search(binding.url):
            check_url(binding.url, self.place / "url")
        if declared := (binding.parameters or {}).get("properties"):
            for name in (*PLACEHOLDER.findall(VARIABLE.sub("", binding.url)), *binding.query):
                if name not in declared:
                    raise self.error("parameters", f'has no "{name}", which the URL or the query takes')
        return {"attempts": 3, "read_only": binding.method == "GET"}

    def prepare(self) -> None:
        self._url = self.fill("url", self.binding.url).partition("#")[0]
        headers = self.context.variables.fill_table(self.binding.headers, self.place / "headers")
        self._headers = {name: value.strip() for name, value in headers.items()}
        check_url(self._url, self.place / "url")
        check_headers(self._headers, self.place / "headers")

    def check(self, inputs: Json) -> None:
        self._request(inputs)

    async def run(self, call: Call, attempt: int) -> Any:
        from turnstep.steps.actions.kinds.http_client import Client

        self._client = self._client or Client(self._headers, self.terms.timeout)
        url, body = self._request(call.parameters)
        response = await self._client.send(self.binding.method, url, body, call)
        if not 200 <= response.status < 300:
            logger.warning("%s answered %s with HTTP %d", self.place.key, call.action_id, response.status)
            raise self._refusal(response, call, attempt)
        if len(response.body) > limits.RESPONSE_BYTES:
            raise UnusableResult(f"the response is over the limit of {limits.RESPONSE_BYTES} bytes")
        try:
            return json.loads(response.body.strip() or b"{}")
        except (ValueError, RecursionError):
            raise UnusableResult("the response is not JSON") from None

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()

    def _request(self, parameters: Json) -> tuple[str, Json | None]:
        """The URL and the body. Each input goes to one of them."""
        url = PLACEHOLDER.sub(lambda match: _segment(match[1], parameters.get(match[1])), self._url)
        in_url = PLACEHOLDER.findall(self._url)
        left = {name: value for name, value in parameters.items() if name not in in_url}
        has_body = self.binding.method not in ("GET", "DELETE")
        query = {name: left.pop(name) for name in list(left) if name in self.binding.query or not has_body}
        pairs = [
            (name, _text(item))
            for name, value in query.items()
            for item in (value if isinstance(value, list) else [value])
            if item is not None
        ]
        if pairs:
            url += ("&" if "?" in url else "?") + urlencode(pairs, quote_via=quote)
        return url, left if has_body else None

    def _refusal(self, response: "Response", call: Call, attempt: int) -> Exception:
        status, action_id = response.status, call.action_id
        wait = _seconds(response.retry_after)
        if status == 409 and attempt > 1:
            pause = min(STILL_RUNNING_SECONDS, self.terms.timeout or STILL_RUNNING_SECONDS)
            return Unanswered("an earlier attempt is still running", pause if wait is None else wait)
        if status in (400, 404, 409, 422):
            return ActionFailed(
                "ask_user", _message(response.body) or f"{action_id} refused these inputs (HTTP {status})."
            )
        if status in LOST_ANSWERS and not self.terms.repeatable:
            return Unanswered(f"a gateway answered with HTTP {status}", wait)
        if status in (408, 429) or status >= 500:
            return ActionFailed("retry_later", f"{action_id} is unavailable (HTTP {status}).", retry_after=wait)
        return ActionFailed("escalate", f"{action_id} was refused (HTTP {status}).")


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _segment(name: str, value: object) -> str:
    if value is None or value == "":
        raise ActionFailed("ask_user", f"Invalid inputs: {name} is required.")
    # No escaping keeps these from moving up the path: clients and servers decode them first.
    if not {".", ".."}.isdisjoint(re.split(r"[/\\]", _text(value))):
        raise ActionFailed("ask_user", f'Invalid inputs: {name} cannot be "." or "..", nor a path through them.')
    return quote(_text(value), safe="")


def _message(body: bytes) -> str | None:
    with suppress(ValueError, RecursionError):
        match json.loads(body):
            case {"message": str(message)} | {"error": {"message": str(message)}} | {"detail": str(message)}:
                return message
    return None


def _seconds(retry_after: str) -> float | None:
    """`Retry-After` is a number of seconds or a date."""
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", retry_after):
        return float(retry_after)
    with suppress(ValueError, TypeError):
        return max(0, (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds())
    return None
