"""The step's side: which selections have a draft, and writing it. Nothing here waits, and nothing here fails."""

# ruff: noqa: A002 - the SDK names these arguments `input` and `next`

import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from pydantic_core import from_json
from temporalio import activity, worker
from temporalio.converter import PayloadCodec

from turnstep.schemas import limits
from turnstep.schemas.drafts import HEADER, Channel, Draft, Slot
from turnstep.schemas.selection import SelectionRequest
from turnstep.steps.config.settings import Settings
from turnstep.steps.drafts.board import BOARD

_slot: ContextVar[Slot | None] = ContextVar("slot", default=None)


class Writer:
    """One attempt's draft. A text that does not go on from the last one is a new draft, which withdraws the old."""

    def __init__(self, post: Callable[[Draft], None], slot: Slot, scheduled: float, run_id: str = "") -> None:
        self._post = post
        self._draft = Draft(slot=slot, run_id=run_id, id=_new_id(), order=(scheduled, 0))
        self.finished = False
        post(self._draft)  # An earlier attempt may have died with its draft on show.

    def show(self, text: str) -> None:
        self._write(text, whole=False)

    def finish(self, reply: str) -> None:
        """With no reply, the draft is withdrawn."""
        self._write(reply, whole=0 < len(reply) <= limits.DRAFT_CHARACTERS)
        self.finished = True

    def _write(self, text: str, *, whole: bool) -> None:
        last, text = self._draft, text[: limits.DRAFT_CHARACTERS]
        if not self.finished and (text, whole) != (last.text, last.whole):
            name, (scheduled, count) = last.id if text.startswith(last.text) else _new_id(), last.order
            self._draft = last.model_copy(
                update={"id": name, "text": text, "whole": whole, "order": (scheduled, count + 1)}
            )
            self._post(self._draft)


class Drafting:
    def __init__(self, settings: Settings, codec: PayloadCodec | None) -> None:
        self._wanted = settings.drafts
        self._shared = None
        if settings.cache_url and settings.drafts is not False:
            from turnstep.steps.drafts.shared import Publisher

            self._shared = Publisher(settings.cache_url, codec)

    @asynccontextmanager
    async def of(self, request: SelectionRequest) -> AsyncIterator[Writer | None]:
        """A selection's writer, if anyone could read it. A draft that the block leaves unfinished is withdrawn."""
        if not (channel := await self._channel(request)):
            yield None
            return
        info = activity.info()
        scheduled = info.current_attempt_scheduled_time.timestamp()
        writer = Writer(partial(self._post, channel), _slot.get() or Slot(), scheduled, info.workflow_run_id or "")
        try:
            yield writer
        finally:
            writer.finish("")

    async def aclose(self) -> None:
        if self._shared:
            await self._shared.aclose()

    async def _channel(self, request: SelectionRequest) -> Channel | None:
        if self._wanted is False or not (request.draft_name or _slot.get()) or not activity.in_activity():
            return None
        info = activity.info()
        if request.draft_name:
            return Channel(info.namespace, request.draft_name, is_conversation=False)
        channel = Channel(info.namespace, info.workflow_id or "")
        wanted = self._wanted or BOARD.is_read(channel) or (self._shared and await self._shared.is_wanted())
        return channel if wanted else None

    def _post(self, channel: Channel, draft: Draft) -> None:
        last = BOARD.post(channel, draft).get(draft.slot.reply)
        if self._shared:
            goes_on = last and last.text and last.id == draft.id and not draft.whole
            self._shared.post(channel, draft, hurry=not goes_on)


class ReadingSlots(worker.Interceptor):
    """A conversation names the slot in a header, since a step of the first release would refuse one more key."""

    def intercept_activity(self, next: worker.ActivityInboundInterceptor) -> worker.ActivityInboundInterceptor:
        return _SlotReader(next)


class _SlotReader(worker.ActivityInboundInterceptor):
    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        if header := input.headers.get(HEADER):
            _slot.set(Slot(*from_json(header.data)[: len(Slot._fields)]))
        return await super().execute_activity(input)


def _new_id() -> str:
    return uuid.uuid4().hex[:16]
