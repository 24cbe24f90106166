"""One HTTP exchange, telling a request that was never sent from one that was never answered."""

from contextlib import suppress
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx2

from turnstep.schemas import limits
from turnstep.steps.actions.declare import ActionFailed, Unanswered
from turnstep.steps.actions.kinds.http_status import Response
from turnstep.steps.library_logs import screened_logs

NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
CONNECT_SECONDS = 5


class Client:
    """The connections of one binding, or to one org."""

    def __init__(self, timeout: float | None) -> None:
        self._client = httpx2.AsyncClient(
            headers={"accept": "application/json"},
            follow_redirects=False,
            # One conversation's cookie must not be sent for another.
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            # Connecting gives up before the attempt does, while it is still certain that nothing was sent.
            timeout=httpx2.Timeout(None, connect=min(CONNECT_SECONDS, (timeout or CONNECT_SECONDS) / 2)),
            # A server that closes an idle connection as we reuse it would look like one that did not answer.
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=1),
        )

    async def send(
        self,
        method: str,
        url: str,
        headers: dict[str, str],
        name: str,
        body: Any = None,
        form: dict[str, str] | None = None,
    ) -> Response:
        """`name` is what a failure calls the other end."""
        try:
            with screened_logs():
                async with self._client.stream(method, url, json=body, data=form, headers=headers) as answer:
                    return Response(answer.status_code, answer.headers.get("retry-after", ""), await _read(answer))
        except NEVER_SENT as error:
            raise ActionFailed("retry_later", f"{name} could not be reached.") from error
        except httpx2.TransportError as error:
            raise Unanswered(f"the connection broke ({type(error).__name__})") from None

    async def close(self) -> None:
        await self._client.aclose()


async def _read(response: httpx2.Response) -> bytes:
    body = bytearray()
    with suppress(httpx2.DecodingError):
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > limits.RESPONSE_BYTES:
                break
        return bytes(body)
    return b"(not in the encoding that it names)"
