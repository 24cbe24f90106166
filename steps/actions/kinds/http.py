"""`kind = "http"`: a JSON endpoint."""

import json
import logging
import re
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from turnstep.schemas import limits
from turnstep.schemas.bindings import HttpBinding
from turnstep.schemas.calls import Call
from turnstep.schemas.frozen import Json
from turnstep.schemas.names import suggestion
from turnstep.steps.actions.declare import Unanswered, UnusableResult
from turnstep.steps.actions.kinds.http_status import Response, check_failures, refusal, rule_for
from turnstep.steps.actions.kinds.placeholders import (
    CONTEXT,
    Body,
    as_text,
    names_in_url,
    place_in_header,
    place_in_url,
    with_context,
)
from turnstep.steps.actions.runner import Context, Runner
from turnstep.steps.config.references import VARIABLE, Place

if TYPE_CHECKING:
    from turnstep.steps.actions.kinds.http_client import Client

logger = logging.getLogger(__name__)

# The host ends before the first placeholder, so no input can be part of it.
FIXED_ORIGIN = re.compile(
    r"https?://([^/?#{}\s@]*@)?([\w.-]+|\[[\da-f:.]+\])(:(?P<port>\d{1,5}))?([/?]|$)", re.IGNORECASE
)
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
STILL_RUNNING_SECONDS = 5


def check_url(url: str, place: Place) -> None:
    if not (origin := FIXED_ORIGIN.match(url)):
        raise place.error("must start with http:// or https:// and a host, and take inputs only after the host")
    if origin["port"] and not 0 < int(origin["port"]) < 2**16:
        raise place.error("its port must be from 1 to 65535")


def check_headers(headers: dict[str, str], place: Place) -> None:
    for name, value in headers.items():
        if not (HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            raise (place / name).error("a header's name is one word, and its value one line of ASCII")


class HttpRunner(Runner[HttpBinding]):
    binding_type = HttpBinding
    _client: "Client | None" = None

    def __init__(self, binding: HttpBinding, place: Place, context: Context) -> None:
        super().__init__(binding, place, context)
        check_failures(binding.failures, place / "failures", repeatable=bool(self.terms.repeatable))

    def defaults(self) -> Json:
        binding = self.binding
        if not VARIABLE.search(binding.url):
            check_url(binding.url, self.place / "url")
        if binding.body is not None and binding.method == "GET":
            raise self.error("body", "a GET request has none; remove it, or choose another method")
        if declared := (binding.parameters or {}).get("properties"):
            for name in (*names_in_url(VARIABLE.sub("", binding.url)), *binding.query):
                if name not in declared and not name.startswith(CONTEXT):
                    raise self.error("parameters", f'has no "{name}", which the URL or the query takes')
            for name in Body(binding.body).names:
                if name not in declared and not name.startswith(CONTEXT):
                    hint = suggestion(name, declared) or "; for the text itself, write {{" + name + "}}"
                    raise self.error("body", f'there is no input "{name}"{hint}')
        return {"attempts": 3, "read_only": binding.method == "GET"}

    def prepare(self) -> None:
        self._url = self.fill("url", self.binding.url).partition("#")[0]
        headers = self.variables.fill_table(self.binding.headers, self.place / "headers")
        self._headers = {name: value.strip() for name, value in headers.items()}
        self._body = Body(self.binding.body, partial(self.fill, "body"))
        check_url(self._url, self.place / "url")
        check_headers(self._headers, self.place / "headers")
        self.variables.add_credentials(self._url, self._headers)

    def check(self, inputs: Json) -> None:
        names = [name for name in (*names_in_url(self._url), *self._body.names) if name.startswith(CONTEXT)]
        self._request(inputs, inputs | dict.fromkeys(names, "not known yet"))

    async def run(self, call: Call, attempt: int) -> Any:
        from turnstep.steps.actions.kinds.http_client import Client

        self._client = self._client or Client(self.terms.timeout)
        values = with_context(call.parameters, call.context)
        headers = {name.lower(): place_in_header(header, values) for name, header in self._headers.items()}
        headers["idempotency-key"] = call.key
        url, body = self._request(call.parameters, values)
        response = await self._client.send(self.binding.method, url, headers, call.action_id, body)
        if not 200 <= response.status < 300 or rule_for(response.status, self.binding.failures):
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

    def _request(self, parameters: Json, values: Json) -> tuple[str, Any]:
        """The URL and the body. Without a template for the body, each input goes to one of them."""
        binding, url, in_url = self.binding, place_in_url(self._url, values), names_in_url(self._url)
        left = {name: value for name, value in parameters.items() if name not in in_url}
        has_body = binding.body is not None or binding.method not in ("GET", "DELETE")
        query = {name: left.pop(name) for name in list(left) if name in binding.query or not has_body}
        pairs = [
            (name, as_text(item))
            for name, value in query.items()
            for item in (value if isinstance(value, list) else [value])
            if item is not None
        ]
        if pairs:
            url += ("&" if "?" in url else "?") + urlencode(pairs, quote_via=quote)
        if binding.body is not None:
            return url, self._body.place(values)
        return url, left if has_body else None

    def _refusal(self, response: Response, call: Call, attempt: int) -> Exception:
        rule = rule_for(response.status, self.binding.failures)
        if response.status == 409 and attempt > 1 and not (rule and rule.settles_doubt):
            pause = min(STILL_RUNNING_SECONDS, self.terms.timeout or STILL_RUNNING_SECONDS)
            return Unanswered("an earlier attempt is still running", pause if response.wait is None else response.wait)
        return refusal(response, call.action_id, repeatable=bool(self.terms.repeatable), rule=rule)
