"""Letting an action finish on a worker that was given no time to stop."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar

from temporalio import activity

logger = logging.getLogger(__name__)
T = TypeVar("T")


async def outlasting_shutdown(work: Coroutine[Any, Any, T], seconds: float) -> T:
    """A stopping worker cancels its activities, and then waits for them. This one takes up to `seconds` more."""
    if not seconds:
        return await work
    task = asyncio.create_task(_without_exit(work))
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        if not ((details := activity.cancellation_details()) and details.worker_shutdown):
            raise
        logger.warning("Stopping: a running action gets %g s to finish", seconds)
        if not (await asyncio.wait([task], timeout=seconds))[0]:
            raise
        return task.result()
    finally:
        if task.cancel():
            await asyncio.wait([task])


async def _without_exit(work: Coroutine[Any, Any, T]) -> T:
    """`SystemExit` would pass out of a task of its own, and stop the event loop."""
    try:
        return await work
    except SystemExit as error:
        raise RuntimeError("the action called sys.exit") from error
