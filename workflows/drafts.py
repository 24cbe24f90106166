"""Reading a reply while it is written: what one reader has been shown, and what it must be told next."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from temporalio.client import Client

from turnstep.schemas.drafts import Channel, Drafts, DraftSource, DraftText, DraftWithdrawn

DraftEvent = DraftText | DraftWithdrawn


async def follow_draft(client: Client, name: str) -> AsyncIterator[DraftEvent]:
    """The reply of the selection whose request has this `draft_name`, from its start, while it is written.

    It ends once the reply is whole. If none comes (the step failed, or chose an action) it waits, so cancel it when
    your workflow has answered. `client` must have `TurnstepPlugin`.
    """
    if not any(isinstance(plugin, DraftSource) for plugin in client.config()["plugins"]):
        raise ValueError("this client cannot follow drafts; connect it with plugins=[TurnstepPlugin()]")
    changed, shown = asyncio.Event(), Shown()
    watch = Watch(client, Channel(client.namespace, name, is_conversation=False), changed.set)
    with watch.open():
        while True:
            await changed.wait()
            changed.clear()
            for event in shown.catch_up(drafts := watch.drafts):
                yield event
            if any(draft.whole for draft in drafts.values()):
                return


class Watch:
    """A channel's newest drafts. Without the plugin on the client, there never are any."""

    def __init__(self, client: Client, channel: Channel, changed: Callable[[], None]) -> None:
        self._source = next((each for each in client.config()["plugins"] if isinstance(each, DraftSource)), None)
        self._codec, self._channel, self._changed = client.data_converter.payload_codec, channel, changed
        self.drafts: Drafts = {}

    def open(self) -> AbstractContextManager[None]:
        return self._source._watch_drafts(self._channel, self._codec, self._note) if self._source else nullcontext()

    def _note(self, drafts: Drafts) -> None:
        self.drafts = drafts
        self._changed()


@dataclass
class _OnShow:
    id: str
    text: str = ""


class Shown:
    """One reader's screen. It holds the first replies of one turn, of which only the last may be unfinished."""

    def __init__(self) -> None:
        self._replies: list[_OnShow] = []

    def catch_up(self, drafts: Drafts) -> Iterator[DraftEvent]:
        position = 0
        while (draft := drafts.get(position)) and draft.text:
            if position < len(self._replies) and self._replies[position].id != draft.id:
                yield from self._withdraw_from(position)
            if position == len(self._replies):
                self._replies.append(_OnShow(draft.id))
            yield from self._extend(self._replies[position], draft.text)
            position += 1
            if not draft.whole:
                break
        yield from self._withdraw_from(position)

    def settle(self, replies: Sequence[str]) -> Iterator[DraftEvent]:
        """The turn is over. Each draft is made whole or withdrawn, whatever was lost on the way."""
        position = 0
        for shown, reply in zip(self._replies, replies, strict=False):
            if not reply.startswith(shown.text):
                break
            # A later draft was shown only after this one had ended, and so cannot follow a longer text.
            yield from self._withdraw_from(position + 1) if reply != shown.text else ()
            yield from self._extend(shown, reply)
            position += 1
        yield from self._withdraw_from(position)
        self._replies = []

    def _extend(self, shown: _OnShow, text: str) -> Iterator[DraftText]:
        if delta := text[len(shown.text) :]:
            shown.text = text
            yield DraftText(draft=shown.id, delta=delta)

    def _withdraw_from(self, position: int) -> Iterator[DraftWithdrawn]:
        while len(self._replies) > position:
            yield DraftWithdrawn(draft=self._replies.pop().id)
