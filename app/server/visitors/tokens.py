"""A visitor's token: a signed claim to one conversation, until a set time. No server remembers it."""

import asyncio
import hmac
import math
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from typing import TypeVar

import jwt
from jwt.utils import base64url_encode

from turnstep.app.server.problems import Refused
from turnstep.app.server.signing import SigningKey

Item = TypeVar("Item")
PREFIX = "visitor."
_TYPE = "turnstep-visitor"
_HEADER = base64url_encode(b'{"alg":"HS256","typ":"%s"}' % _TYPE.encode()).decode()
_EXPIRED = "this visitor's token has expired; ask the site for a new one"


@dataclass(frozen=True)
class Visitor:
    conversation_id: str
    expires_at: int

    def must_own(self, conversation_id: str) -> None:
        if conversation_id != self.conversation_id:
            raise Refused("forbidden", "this visitor's token is for another conversation", public=True)

    async def until_expiry(self, stream: AsyncGenerator[Item]) -> AsyncGenerator[Item]:
        async with aclosing(stream):
            while (left := self.expires_at - time.time()) > 0:
                try:
                    async with asyncio.timeout(left) as expiry:
                        item = await anext(stream)
                except StopAsyncIteration:
                    return
                except TimeoutError:
                    if expiry.expired():
                        break
                    raise
                yield item
        raise Refused("unauthorized", _EXPIRED, public=True)


class VisitorTokens:
    def __init__(self, serve_token: str | None, task_queue: str) -> None:
        self._key = SigningKey(serve_token, _TYPE, task_queue)

    async def issue(self, conversation_id: str, seconds: int) -> tuple[str, Visitor]:
        visitor = Visitor(conversation_id, math.ceil(time.time()) + seconds)
        return await self._signed(visitor), visitor

    async def read(self, token: str) -> Visitor:
        try:
            claims = jwt.decode(token.removeprefix(PREFIX), await self._key.get(), ["HS256"], {"verify_exp": False})
            visitor = Visitor(claims["sub"], claims["exp"])
        except (jwt.InvalidTokenError, KeyError):
            visitor = None
        # Base64 has several spellings of the same bytes. Only the one that was issued counts.
        if not (visitor and hmac.compare_digest(token.encode(), (await self._signed(visitor)).encode())):
            raise Refused("unauthorized", "this visitor's token is not valid; ask the site for a new one", public=True)
        if visitor.expires_at <= time.time():
            raise Refused("unauthorized", _EXPIRED, public=True)
        return visitor

    async def _signed(self, visitor: Visitor) -> str:
        claims = {"sub": visitor.conversation_id, "exp": visitor.expires_at}
        return PREFIX + jwt.encode(claims, await self._key.get(), "HS256", {"typ": _TYPE})


def is_meant_as_visitors(token: str) -> bool:
    """A server without a token of its own ignores any other. Either mark will do, so a damaged one is not ignored."""
    return token.startswith(PREFIX) or _HEADER in token
