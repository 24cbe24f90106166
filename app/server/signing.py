"""The keys with which tokens are signed, one for each purpose, so that no token passes for another kind."""

import asyncio
import hashlib
from functools import cache


class SigningKey:
    """Replicas agree on it, since it comes from nothing but the server's token, the purpose and the task queue."""

    def __init__(self, serve_token: str | None, purpose: str, task_queue: str) -> None:
        self._secret, self._salt = (serve_token or "").encode(), f"{purpose} {task_queue}".encode()
        self._derived: asyncio.Future[bytes] | None = None

    async def get(self) -> bytes:
        self._derived = self._derived or asyncio.ensure_future(asyncio.to_thread(_derive, self._secret, self._salt))
        return await asyncio.shield(self._derived)


@cache
def _derive(secret: bytes, salt: bytes) -> bytes:
    """Whoever holds a signed token can try guesses at the server's against it, so each guess must be slow."""
    return hashlib.scrypt(secret, salt=salt, n=2**14, r=8, p=5, dklen=32)
