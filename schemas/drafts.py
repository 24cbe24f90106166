"""A reply while a model is still writing it. A draft is a hint, and the turn's result is the truth.

What travels is always a whole draft, never a piece of one. So a message that is lost, late or repeated does no harm,
someone who joins late needs only the newest, and a slow reader needs no queue. Each reader works out its own deltas.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

from turnstep.schemas.frozen import Record

if TYPE_CHECKING:
    from temporalio.converter import PayloadCodec

HEADER = "turnstep-draft"


class Slot(NamedTuple):
    """Which reply of a conversation a selection's text would be."""

    turn: int = 0
    reply: int = 0
    message_id: str = ""


class Channel(NamedTuple):
    """Where drafts are followed."""

    namespace: str
    name: str
    is_conversation: bool = True
    """If not, the name is one that a caller of the step chose."""


class Draft(Record):
    slot: Slot
    run_id: str = ""
    """After a reset, or when an id is used again, another run has the same slots."""
    id: str
    """Under one id, the text only grows."""
    text: str = ""
    whole: bool = False
    order: tuple[float, int]
    """When its attempt was scheduled, and a count. A worker that was given up for dead may still be writing."""


class DraftText(Record):
    """More of a draft."""

    draft: str
    delta: str


class DraftWithdrawn(Record):
    """A draft is not the reply after all. Take it off the screen."""

    draft: str


Drafts = dict[int, Draft]
"""The newest draft of each reply of a channel's newest turn."""


def with_draft(drafts: Drafts, draft: Draft) -> Drafts:
    """The very same `drafts` if this one is not newer."""
    newest = max(drafts.values(), key=lambda each: each.order, default=draft)
    if draft.run_id != newest.run_id:
        return {draft.slot.reply: draft} if draft.order > newest.order else drafts
    if draft.slot.turn != newest.slot.turn:
        return {draft.slot.reply: draft} if draft.slot.turn > newest.slot.turn else drafts
    known = drafts.get(draft.slot.reply)
    return drafts if known and known.order >= draft.order else drafts | {draft.slot.reply: draft}


@runtime_checkable
class DraftSource(Protocol):
    """The plugin. A client finds it among its own."""

    def _watch_drafts(
        self, channel: Channel, codec: "PayloadCodec | None", changed: Callable[[Drafts], None]
    ) -> AbstractContextManager[None]:
        """Within the block, `changed` gets the drafts so far, and again whenever they change."""
