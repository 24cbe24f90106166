"""Whether a run follows the current rules, where they differ from the first release's."""

import asyncio
from weakref import WeakKeyDictionary

from temporalio import workflow

# Each run has an event loop of its own.
_refusals = WeakKeyDictionary[asyncio.AbstractEventLoop, int]()


def revised() -> bool:
    """False only while replaying what that release did.

    One patch id would hold a run that began under it to its rules until the run ends. With a new id after each
    refusal, the run changes over at its first live step. A run in which the rules never differ gets no marker, so
    workers of both releases can go on sharing it.
    """
    run = asyncio.get_running_loop()
    patched = workflow.patched(f"revision-{_refusals.setdefault(run, 0)}")
    _refusals[run] += not patched
    return patched
