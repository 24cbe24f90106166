"""What a request must pass before any route sees it, whose routes those are, and the headers of every response."""

import hmac
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from anyio import BrokenResourceError
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turnstep.app.server.agent_api import errors
from turnstep.app.server.agent_api.addresses import PREFIX, TOKEN_PATH
from turnstep.app.server.agent_api.tokens import AccessTokens, is_meant_as_access_token
from turnstep.app.server.origins import is_cross_origin, is_loopback, preflight, readable_by
from turnstep.app.server.problems import BODY_BYTES, TOO_LARGE, Refused, response_to
from turnstep.app.server.visitors.tokens import Visitor, VisitorTokens, is_meant_as_visitors

API = "/v1"
PROBES = ("/healthz", "/readyz")
RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass
class Guard:
    """Visitors have an application of their own, so no route of the staff's is theirs unless it is added there."""

    for_staff: ASGIApp
    for_visitors: ASGIApp
    token: str | None
    visitor_tokens: VisitorTokens
    origins: Collection[str]
    for_agent_api: ASGIApp | None
    access_tokens: AccessTokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Routes match the path while it is still escaped, so that an id may hold a slash.
        path, headers = quote(scope["raw_path"], safe="/%"), Headers(scope=scope)
        invited = path.startswith(API) and headers.get("origin") in self.origins

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                shared = readable_by(headers["origin"]) if invited else {}
                MutableHeaders(scope=message).update(RESPONSE_HEADERS | shared)
            await send(message)

        app: ASGIApp
        visitor, agent_api = None, self.for_agent_api if path == TOKEN_PATH or path.startswith(PREFIX) else None
        try:
            if agent_api:
                await self._admit_application(path, headers)
                app = agent_api
            elif invited and scope["method"] == "OPTIONS" and "access-control-request-method" in headers:
                app = Response(status_code=204, headers=preflight(headers))
            else:
                visitor = await self._admit(path, headers, invited)
                app = self.for_visitors if visitor else self.for_staff
        except Refused as refusal:
            app = errors.response_to(refusal, path) if agent_api else response_to(refusal)
        try:
            await app({**scope, "path": path, "user": visitor}, receive, send_with_headers)
        except* BrokenResourceError:  # how FastAPI ends a stream whose reader hung up with events still unread
            pass

    async def _admit(self, path: str, headers: Headers, invited: bool) -> Visitor | None:
        # Another site can point its own name at 127.0.0.1, which makes its pages this server's origin.
        if not self.token and path not in PROBES and not is_loopback(_name_in(headers.get("host", ""))):
            raise Refused("forbidden", "use localhost as the host, or set TURNSTEP_SERVE_TOKEN to allow other names")
        visitor = await self._caller(headers, invited) if path.startswith(API) else None
        if int(headers.get("content-length", 0)) > BODY_BYTES:
            raise Refused("too_large", TOO_LARGE)
        return visitor

    async def _admit_application(self, path: str, headers: Headers) -> None:
        await self._admit(path, headers, invited=False)
        if is_cross_origin(headers):
            raise Refused("forbidden", "another site's page may not call the Agent API; call it from a server")
        if path != TOKEN_PATH and not self._is_staff(given := _bearer(headers)):
            await self.access_tokens.check(given)

    def _is_staff(self, given: str) -> bool:
        return bool(self.token and hmac.compare_digest(given.encode("latin-1"), self.token.encode()))

    async def _caller(self, headers: Headers, invited: bool) -> Visitor | None:
        """The visitor, or None for staff."""
        foreign, given = is_cross_origin(headers), _bearer(headers)
        if foreign and not invited:
            raise Refused("forbidden", "another site's page may call this API only if --allow-origin names that site")
        is_staff = self._is_staff(given)
        if not is_staff and is_meant_as_access_token(given):
            raise Refused("unauthorized", f"an access token reaches only the routes under {PREFIX}")
        if not is_staff and is_meant_as_visitors(given):
            return await self.visitor_tokens.read(given)
        if foreign and not is_staff:  # A server without a token trusts the machine's programs, but no site's scripts.
            raise Refused("unauthorized", "send a visitor's token, as Authorization: Bearer TOKEN")
        if self.token and not is_staff:
            raise Refused("unauthorized", "send the server's token, as Authorization: Bearer TOKEN")
        return None


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _bearer(headers: Headers) -> str:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    return given.strip() if scheme.lower() == "bearer" else ""
