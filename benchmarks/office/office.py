"""Two agents whose actions are slow, and note in the file `events` when they begin and end."""

import asyncio
import time
from pathlib import Path

from turnstep.schemas import Action, Agent, Topic
from turnstep.steps import action

_DESK = Topic(name="desk", actions=[Action(name=name) for name in ("pay", "export", "archive")])
OFFICE, LEAN = (Agent(name=name, start="desk", topics=[_DESK]) for name in ("office", "lean"))


@action(timeout=600)
async def pay(case: str) -> str:
    """Pay."""
    return await _work(case, 500)


@action(background=True, repeatable=True)
async def export(case: str) -> str:
    """Export."""
    return await _work(case, 60)


@action(background=True, attempts=1)
async def archive(case: str) -> str:
    """Archive, which must not happen twice."""
    return await _work(case, 60)


async def _work(case: str, seconds: float) -> str:
    _note(case, "began")
    try:
        await asyncio.sleep(seconds)
    except asyncio.CancelledError:
        _note(case, "cancelled")
        raise
    _note(case, "ended")
    return "Done."


def _note(case: str, event: str) -> None:
    with Path("events").open("a") as events:
        print(case, event, time.monotonic(), file=events)
