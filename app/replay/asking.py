"""Putting to a model again the selections whose wording or tools have changed."""

import asyncio
from collections.abc import Sequence

from temporalio.exceptions import ApplicationError

from turnstep.app.replay import causes
from turnstep.app.replay.findings import Doubt, Finding, Replayed
from turnstep.schemas.selection import Selection
from turnstep.steps.selection import Selector


async def ask_again(selector: Selector, conversations: Sequence[Replayed], jobs: int) -> None:
    """A conversation gains a finding for each pick that differs, or an error if the model gives none."""
    waiting = ((conversation, doubt) for conversation in conversations for doubt in conversation.doubts)

    async def work() -> None:
        for conversation, doubt in waiting:
            options = doubt.request.options.model_copy(update={"cache_variants": 0, "include_prompt": False})
            try:
                selection = await selector.select(doubt.request.model_copy(update={"options": options}))
            except ApplicationError as error:
                conversation.error = f"turn {doubt.turn} could not be put to the model: {error.message}"
            else:
                conversation.findings += _compared(doubt, selection)

    await asyncio.gather(*(work() for _ in range(jobs)))


def _compared(doubt: Doubt, now: Selection) -> list[Finding]:
    """Two replies count as the same pick, whatever their words."""
    was, place = doubt.recorded, f"in `{doubt.topic}` the model now"
    if was.action_id != now.action_id:
        return [Finding("pick", doubt.turn, f"{place} picks {_named(now)}, and not {_named(was)}", now.text[:200])]
    # A parameter that is no longer offered has been judged by the call that followed.
    schema = next(
        (each.parameters for each in doubt.request.options.custom_actions if each.action_id == now.action_id), None
    )
    return [
        Finding("pick", doubt.turn, f"{place} gives {_named(now)} another `{name}`", causes.change(old, new))
        for name in (schema or {}).get("properties", {})
        if (old := was.parameters.get(name)) != (new := now.parameters.get(name))
    ]


def _named(selection: Selection) -> str:
    return "a reply" if selection.is_reply else f"`{selection.action_id}`"
