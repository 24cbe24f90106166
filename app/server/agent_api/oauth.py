"""Signing in with client credentials, as to an org. The client secret is the server's token."""

import json
import time
from base64 import b64decode
from urllib.parse import parse_qsl, unquote, unquote_plus

from fastapi import APIRouter, Request, Response

from turnstep.app.server.agent_api.addresses import TOKEN_PATH, public_url
from turnstep.app.server.agent_api.tokens import SCOPE, SECONDS, AccessTokens

api = APIRouter()


@api.post(TOKEN_PATH, responses={400: {"description": "OAuth's `error` and `error_description`"}})
async def issue_access_token(request: Request) -> Response:
    """Takes the form `grant_type=client_credentials`, with `client_secret` in it or as Basic's password."""
    tokens: AccessTokens = request.app.state.access_tokens
    form = dict(parse_qsl((await request.body()).decode(errors="replace")))
    if form.get("grant_type") != "client_credentials":
        return _refusal("unsupported_grant_type", "send a URL-encoded form with grant_type=client_credentials")
    secret = form.get("client_secret") or _basic_password(request.headers.get("authorization", ""))
    # OAuth has a client escape Basic's password, and many do not.
    if not any(map(tokens.is_secret, (secret, unquote(secret), unquote_plus(secret)))):
        return _refusal("invalid_client", "invalid client credentials; the client secret is TURNSTEP_SERVE_TOKEN")
    url = public_url(request)
    granted = {
        "access_token": await tokens.issue(),
        "token_type": "Bearer",
        "token_format": "jwt",
        "scope": SCOPE,
        "instance_url": url,
        "api_instance_url": url,
        "id": f"{url}/id/turnstep/agent-api",
        "issued_at": str(int(time.time() * 1000)),
        "expires_in": SECONDS,
        "signature": "",  # An org's is a quick hash under the secret, against which guesses could be tried.
    }
    return Response(json.dumps(granted), media_type="application/json")


def _basic_password(authorization: str) -> str:
    scheme, _, encoded = authorization.partition(" ")
    try:
        return b64decode(encoded).decode().partition(":")[2] if scheme.lower() == "basic" else ""
    except ValueError:
        return ""


def _refusal(error: str, description: str) -> Response:
    return Response(json.dumps({"error": error, "error_description": description}), 400, media_type="application/json")
