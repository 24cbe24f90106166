"""Heartbeats, by which Temporal learns that a worker died and an activity learns that it was cancelled."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from temporalio import activity

BEATS_PER_TIMEOUT = 8


@asynccontextmanager
async def heartbeating() -> AsyncIterator[None]:
    """Heartbeat while the block runs, if it runs in an activity that has a heartbeat time-out."""
    timeout = activity.info().heartbeat_timeout if activity.in_activity() else None
    if not timeout:
        yield
        return
    beats = asyncio.create_task(_beat(timeout.total_seconds() / BEATS_PER_TIMEOUT))
    try:
        yield
    finally:
        beats.cancel()


async def _beat(seconds: float) -> None:
    # Sleeping first spares a quick activity the round trip.
    while True:
        await asyncio.sleep(seconds)
        activity.heartbeat()
