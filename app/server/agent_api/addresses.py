"""Where the Agent API's routes are, and the address by which a client reaches this server."""

from urllib.parse import quote

from fastapi import Request
from pydantic import AnyHttpUrl, ValidationError

from turnstep.app.server.problems import Refused
from turnstep.schemas.frozen import Json

TOKEN_PATH = "/services/oauth2/token"
PREFIX = "/einstein/ai-agent/v1"


def base_url(typed: str) -> str:
    """An address that a route's path can be added to."""
    try:
        url = AnyHttpUrl(typed.strip())
    except ValidationError:
        url = None
    if not url or url.username or url.password or url.query is not None or url.fragment is not None:
        raise ValueError("is not a server's address; give one such as https://agents.example")
    return str(url).rstrip("/")


def public_url(request: Request) -> str:
    """Anyone can send a proxy's headers, but they change only the sender's own answer, which no cache may keep."""
    if configured := request.app.state.public_url:
        return str(configured)

    def forwarded(name: str) -> str:
        return request.headers.get(f"x-forwarded-{name}", "").partition(",")[0].strip()

    host = forwarded("host") or request.headers.get("host", "")
    try:
        return base_url(f"{forwarded('proto') or 'http'}://{host}/{forwarded('prefix').strip('/')}")
    except ValueError:
        cause = "the Host and X-Forwarded headers do not make an address; correct the proxy, or give --public-url"
        raise Refused("invalid", cause, public=True) from None


def links(url: str, agent: str, session_id: str) -> Json:
    session = f"{url}{PREFIX}/sessions/{session_id}"
    return {
        "self": None,
        "messages": {"href": f"{session}/messages"},
        "messagesStream": {"href": f"{session}/messages/stream"},
        "session": {"href": f"{url}{PREFIX}/agents/{quote(agent, safe='')}/sessions"},
        "end": {"href": session},
    }
