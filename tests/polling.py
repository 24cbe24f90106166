"""Waiting for something that has no event of its own."""

import asyncio
import inspect


async def until(condition):
    """The first true value of a function, which may be async."""
    async with asyncio.timeout(90):
        while True:
            found = condition()
            if found := await found if inspect.isawaitable(found) else found:
                return found
            await asyncio.sleep(0.02)
