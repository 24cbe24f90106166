"""The connection to a model provider, with its rate limit and quick retries."""

import asyncio
import hashlib
import logging
from collections.abc import Iterator
from contextlib import aclosing, suppress
from functools import cached_property
from urllib.parse import parse_qsl, urlsplit

import httpx2
import openai
from cachetools import LRUCache
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception,
    stop_after_attempt,
    stop_before_delay,
    stop_never,
    wait_exponential,
    wait_random,
)

from turnstep.schemas.frozen import Json
from turnstep.steps.library_logs import screened_logs
from turnstep.steps.models import attachments, environment
from turnstep.steps.models.api import Reader, parsed, text_of
from turnstep.steps.models.faults import (
    CACHE_KEY,
    MESSAGE_CHARACTERS,
    QUIRKS,
    Fault,
    ProviderError,
    diagnose,
    usual_quirks,
)
from turnstep.steps.models.model import ModelResponse
from turnstep.steps.models.provider import OPENAI_URL, Provider
from turnstep.steps.models.stream import BREAKS, Stream
from turnstep.steps.telemetry import signals
from turnstep.steps.telemetry.observers import conversation_id, model_call
from turnstep.steps.telemetry.signals import Labels

logger = logging.getLogger(__name__)

TRIES = 3
QUICK_WAIT_SECONDS = 2
CONNECT_SECONDS = 5
# For a model with a fall-back, which must answer within three seconds.
HURRIED_RETRY_SECONDS, HURRIED_CONNECT_SECONDS = 1, 2

_backoff = wait_exponential(multiplier=0.1) + wait_random(0, 0.1)


class Transport:
    """Sends request bodies through the `openai` client. Every failure is a `ProviderError`."""

    def __init__(self, provider: Provider) -> None:
        self.provider = provider
        server = urlsplit(provider.url)
        self._labels: Labels = {
            signals.PROVIDER: "openai",  # the API's maker; `server.address` says who answers
            "server.address": server.hostname or "",
            "server.port": server.port or (443 if server.scheme == "https" else 80),
        }
        self._quirks: LRUCache[str, frozenset[Fault]] = LRUCache(256)

    async def send(self, path: str, body: Json, read: Reader, stream: Stream | None = None) -> ModelResponse:
        """The answer to `body`, put the way that its model has been found to want it."""
        if not (self.provider.key or self.provider.has_own_address) and self.provider.url == OPENAI_URL:
            raise ProviderError(Fault.REJECTED, "no provider is set. Set OPENAI_API_KEY, or OPENAI_BASE_URL.")
        model, body = body["model"], self.provider.amended(body)
        if self.provider.takes_cache_key and (conversation := conversation_id.get()):
            # An id may name a customer, so the provider gets its digest. A key in `extra_body` wins.
            body = {CACHE_KEY: hashlib.sha256(conversation.encode()).hexdigest()[:32]} | body
        quirks = self._quirks.get(model, usual_quirks(model))
        for quirk in quirks:
            body = QUIRKS[quirk](body)
        while True:
            try:
                response = await self._with_retries(path, body, read, stream)
            except ProviderError as error:
                if error.fault not in QUIRKS or (adapted := QUIRKS[error.fault](body)) == body:
                    raise
                logger.warning("The request to %s is sent in another form (%s): %s", model, error.fault.name, error)
                body, quirks = adapted, quirks | {error.fault}
            else:
                self._quirks[model] = quirks  # Only an answer shows that the model takes this form.
                return response

    async def aclose(self) -> None:
        """Close the connections. A later worker of the same plugin opens new ones."""
        if client := vars(self).pop("_client", None):
            await client.close()

    @cached_property
    def _client(self) -> openai.AsyncOpenAI:
        # The client would add each request's path after the query.
        address, _, query = self.provider.url.partition("?")
        try:
            return openai.AsyncOpenAI(
                base_url=address,
                default_query=dict(parse_qsl(query, keep_blank_values=True)),
                # The client insists on a key, though a local server needs none.
                api_key=self.provider.key or "unused",
                max_retries=0,
                timeout=openai.Timeout(
                    None, connect=HURRIED_CONNECT_SECONDS if self.provider.hurried else CONNECT_SECONDS
                ),
            )
        except Exception as error:  # Its text may quote a proxy's password.
            raise self._rejected(environment.why_no_client(error, self.provider)) from None

    @cached_property
    def _headers(self) -> dict[str, str | openai.Omit]:
        provider = self.provider
        # The client adds an organization and any other headers that it finds in the environment.
        unwanted = [*self._client.default_headers] * provider.has_own_address + ["Authorization"] * (not provider.key)
        unwanted = [name for name in unwanted if name.lower() not in ("accept", "user-agent")]
        ours = {"Content-Type": "application/json"}
        ours |= {"Authorization": f"Bearer {provider.key}"} if provider.key and provider.has_own_address else {}
        headers: dict[str, str | openai.Omit] = {**dict.fromkeys(unwanted, openai.omit), **ours, **provider.headers}
        sent = {"Authorization": f"Bearer {provider.key}", **self._client.default_headers, **headers}
        if fault := environment.fault_in_headers(sent, provider):
            raise self._rejected(fault)
        return headers

    async def _with_retries(self, path: str, body: Json, read: Reader, stream: Stream | None) -> ModelResponse:
        stop = stop_after_attempt(TRIES) | (
            stop_before_delay(HURRIED_RETRY_SECONDS) if self.provider.hurried else stop_never
        )
        # A positive list: tenacity would otherwise retry a cancellation too.
        retrying = AsyncRetrying(retry=retry_if_exception(_passes_quickly), stop=stop, wait=_wait, reraise=True)
        # The last try is not streamed, since something on the way may break every stream.
        streams = iter([stream] * (TRIES - 1))
        return await retrying(self._observed_call, path, body, read, streams)

    async def _observed_call(
        self, path: str, body: Json, read: Reader, streams: Iterator[Stream | None]
    ) -> ModelResponse:
        stream = next(streams, None)
        await self.provider.rate.wait()
        with model_call(self._labels, body) as record:
            try:
                return await self._call(path, body, lambda answered: record(read(answered), answered), stream)
            except ProviderError:
                if stream:
                    stream.on_text("")
                raise

    async def _call(self, path: str, sent: Json, read: Reader, stream: Stream | None) -> ModelResponse:
        """One call of the model."""
        # Conversations share cached answers, so a prompt names none.
        is_named = CACHE_KEY in sent and CACHE_KEY not in self.provider.extra_body
        asked = QUIRKS[Fault.REFUSES_CACHE_KEY](sent) if is_named else sent
        prompt, whole = text_of(asked), sent | stream.fields if stream else sent
        response = await self._post(path, prompt if len(whole) == len(asked) else text_of(whole), stream)
        body = parsed(response.text)
        if response.is_success and isinstance(body, dict):
            with suppress(LookupError, TypeError, AttributeError, ValueError):
                return read(body).model_copy(update={"prompt": prompt})
        said = response.text if body is None else body
        error = diagnose(
            response.status_code, response.headers, said, attachments=attachments.are_in(sent), streamed=bool(stream)
        )
        raise ProviderError(error.fault, self._redacted(str(error)), error.retry_after, error.status)

    async def _post(self, path: str, content: str, stream: Stream | None = None) -> httpx2.Response:
        # On a redirect the client takes out `Authorization`, but not a key in any other header.
        options: openai.RequestOptions = {"headers": self._headers, "follow_redirects": not self.provider.table}
        client = self._client
        try:
            # The client's own time-out is per read, which a server that drips bytes never meets.
            async with asyncio.timeout(self.provider.timeout):
                with screened_logs():
                    response = await client.post(
                        path, cast_to=httpx2.Response, content=content.encode(), options=options, stream=bool(stream)
                    )
                    async with aclosing(response):
                        # A server may ignore `stream`.
                        if stream and "text/event-stream" in response.headers.get("content-type", "").lower():
                            return await stream.unstreamed(response)
                        await response.aread()
                        return response
        except openai.APIStatusError as error:
            if error.status_code == 407:
                raise self._connection_error(httpx2.ProxyError("407 Proxy Authentication Required")) from None
            return error.response
        except TimeoutError:
            message = f"no answer within {self.provider.timeout:g} s (TURNSTEP_MODEL_TIMEOUT_SECONDS)"
            raise ProviderError(Fault.SLOW, self._redacted(message)) from None
        except (openai.APIConnectionError, *BREAKS) as error:
            raise self._connection_error(error.__cause__ or error) from None

    def _connection_error(self, cause: BaseException) -> ProviderError:
        proxy = environment.proxy_variable(self.provider.url)
        route = f" through the proxy in {proxy}" if proxy else ""
        message = f"the connection to {self._client.base_url.netloc.decode()}{route} failed: {cause!r}"
        if isinstance(cause, httpx2.ProxyError) and str(cause).startswith(("401", "403", "407")):
            return self._rejected(message)
        # The provider's own certificate may be at fault, which is an outage that a fall-back can cover.
        if "CERTIFICATE_VERIFY_FAILED" in message:
            message += ". SSL_CERT_FILE or SSL_CERT_DIR names the authorities to trust"
        return ProviderError(Fault.PASSING, self._redacted(message))

    def _rejected(self, message: str) -> ProviderError:
        return ProviderError(Fault.REJECTED, self._redacted(message))

    def _redacted(self, message: str) -> str:
        message = self.provider.secrets.redact(self.provider.reworded(message))
        return message if len(message) <= MESSAGE_CHARACTERS else f"{message[:MESSAGE_CHARACTERS]}…"


def _passes_quickly(error: BaseException) -> bool:
    passing = isinstance(error, ProviderError) and error.fault is Fault.PASSING
    return passing and _asked_wait(error) <= QUICK_WAIT_SECONDS


def _wait(state: RetryCallState) -> float:
    return _asked_wait(state.outcome.exception() if state.outcome else None) or _backoff(state)


def _asked_wait(error: BaseException | None) -> float:
    return (error.retry_after or 0) if isinstance(error, ProviderError) else 0
