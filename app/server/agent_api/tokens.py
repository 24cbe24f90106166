"""An access token: a signed claim to the Agent API's routes, until a set time. No server remembers it."""

import hmac
import time

import jwt
from jwt.utils import base64url_encode

from turnstep.app.server.problems import Refused
from turnstep.app.server.signing import SigningKey

SECONDS = 2 * 3600
SCOPE = "sfap_api chatbot_api api"
_TYPE = "turnstep-agent-api"
_HEADER = base64url_encode(b'{"alg":"HS256","typ":"%s"}' % _TYPE.encode()).decode()
# An org's own tokens are long, and a public client refuses one of 800 characters or fewer as "opaque".
_PADDING = "0" * 600


class AccessTokens:
    def __init__(self, serve_token: str | None, task_queue: str) -> None:
        self._serve_token, self._key = serve_token, SigningKey(serve_token, _TYPE, task_queue)

    def is_secret(self, given: str) -> bool:
        """A server without a token trusts the machine's programs, whatever secret they were set up with."""
        return not self._serve_token or hmac.compare_digest(given.encode(), self._serve_token.encode())

    async def issue(self, seconds: int = SECONDS) -> str:
        now = int(time.time())
        claims = {"scp": SCOPE, "iat": now, "exp": now + seconds, "pad": _PADDING}
        return jwt.encode(claims, await self._key.get(), "HS256", {"typ": _TYPE})

    async def check(self, token: str) -> None:
        try:  # Another replica's clock may be ahead of this one's.
            jwt.decode(token, await self._key.get(), ["HS256"], {"require": ["exp"], "verify_iat": False})
        except jwt.InvalidTokenError as error:
            cause = "has expired" if isinstance(error, jwt.ExpiredSignatureError) else "is missing or not valid"
            raise Refused("unauthorized", f"the access token {cause}; get one from /services/oauth2/token") from None


def is_meant_as_access_token(token: str) -> bool:
    return token.startswith(_HEADER)
