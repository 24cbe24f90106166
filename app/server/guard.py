"""What a request must pass before any route sees it, and the headers that every response carries."""

import hmac
from ipaddress import ip_address
from urllib.parse import quote, urlsplit

from anyio import BrokenResourceError
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turnstep.app.server.problems import BODY_BYTES, TOO_LARGE, Refused, response_to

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


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(RESPONSE_HEADERS)
            await send(message)

        # Routes match the path while it is still escaped, so that an id may hold a slash.
        path = quote(scope["raw_path"], safe="/%")
        try:
            self._admit(path, Headers(scope=scope))
        except Refused as refusal:
            await response_to(refusal)(scope, receive, send_with_headers)
            return
        try:
            await self._app({**scope, "path": path}, receive, send_with_headers)
        except* BrokenResourceError:  # how FastAPI ends a stream whose reader hung up with events still unread
            pass

    def _admit(self, path: str, headers: Headers) -> None:
        # Another site can point its own name at 127.0.0.1, which makes its pages this server's origin.
        if not self._token and path not in PROBES and not is_loopback(_name_in(headers.get("host", ""))):
            raise Refused("forbidden", "use localhost as the host, or set TURNSTEP_SERVE_TOKEN to allow other names")
        if path.startswith(API):
            if _is_cross_origin(headers):
                raise Refused("forbidden", "another site's page may not call this API; call it from that site's server")
            if self._token and not _bears(headers, self._token):
                raise Refused("unauthorized", "send the server's token, as Authorization: Bearer TOKEN")
        if int(headers.get("content-length", 0)) > BODY_BYTES:
            raise Refused("too_large", TOO_LARGE)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_cross_origin(headers: Headers) -> bool:
    """Browsers send Sec-Fetch-Site to secure and loopback addresses only. Other clients send neither header."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _bears(headers: Headers, token: str) -> bool:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode("latin-1"), token.encode())
