"""The messages that a client holds, and the events that make them agree with the conversation.

No server remembers a client. Instead each reply's id says which reply of which turn it is, so the client's own
transcript shows what it has missed, and what it has only a part of.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence

from ag_ui import core

from turnstep.app.server.visitors.views import Turn

Events = Iterator[core.BaseEvent]
Place = tuple[int, int]
"""A turn's number, and a reply's position in it."""


class Thread:
    def __init__(self, thread_id: str, messages: Sequence[core.Message], finished: int) -> None:
        self._mark = hashlib.sha256(thread_id.encode()).hexdigest()[:12]
        self._messages = list(messages)
        self._open: str | None = None
        self._drafts: dict[str, str] = {}
        self.finished = finished
        self.unanswered: set[str] = set()
        """The ids of the user's new messages, which come after all that has happened so far."""

    def ids_from(self, turns: Sequence[Turn]) -> set[str]:
        """The ids of messages that are in the conversation already."""
        ours = {each.id for each in self._messages if each.id.startswith(self._mark)}
        return ours | {turn.message_id for turn in turns if turn.message_id}

    def show(self, turns: Sequence[Turn], welcome: str = "") -> Events:
        """Finished turns, oldest first. What is left of any draft goes."""
        self.finished = turns[-1].number if turns else self.finished
        self._drafts = {}
        replies = {turn.number: len(turn.replies) for turn in turns}
        wanted = [each for each in self._messages if not self._is_stray(each, replies)]
        held = {place: each.id for each in wanted if (place := self._place(each))}
        told = [each for turn in turns for each in self._told(turn, held)]
        if welcome and not wanted:
            told.insert(0, core.AssistantMessage(id=f"{self._mark}-welcome", content=welcome))

        self.unanswered -= {each.id for each in told}
        cursor = next((at for at, each in enumerate(wanted) if each.id in self.unanswered), len(wanted))
        wanted[cursor:] = [each for each in wanted[cursor:] if not self._place(each)]  # drafts were written at the end
        for message in reversed(told):
            if (at := _position(wanted, message.id)) is None:
                wanted.insert(cursor, message)
            else:
                cursor = at
                if isinstance(message, core.AssistantMessage) and wanted[at].content != message.content:
                    wanted[at] = message
        yield from self._become(wanted)

    def extend(self, draft: str, delta: str) -> Events:
        """A draft belongs to the turn after the last finished one."""
        if draft not in self._drafts:
            unique = hashlib.sha256(draft.encode()).hexdigest()[:8]
            self._drafts[draft] = f"{self._mark}-{self.finished + 1}-{len(self._drafts)}-{unique}"
        yield from self._write(self._drafts[draft], delta)

    def withdraw(self, draft: str) -> Events:
        gone = self._drafts.pop(draft)
        yield from self._become([each for each in self._messages if each.id != gone])

    def abandon(self) -> Events:
        """The run has failed, and nothing will complete its drafts."""
        yield from self.show([])

    def _place(self, message: core.Message) -> Place | None:
        found = re.fullmatch(rf"{self._mark}-(\d{{1,9}})-(\d{{1,9}})(-\w+)?", message.id)
        return (int(found[1]), int(found[2])) if found else None

    def _is_stray(self, message: core.Message, replies: dict[int, int]) -> bool:
        """A draft from a connection that broke, which is not a reply, or not one yet."""
        if not (place := self._place(message)):
            return False
        number, position = place
        return number > self.finished or position >= replies.get(number, position + 1)

    def _told(self, turn: Turn, held: dict[Place, str]) -> Iterator[core.Message]:
        if turn.message is not None:
            text = turn.message or "\n".join(each.url for each in turn.attachments)
            yield core.UserMessage(id=turn.message_id or f"{self._mark}-{turn.number}-user", content=text)
        for position, reply in enumerate(turn.replies):
            new_id = f"{self._mark}-{turn.number}-{position}"
            yield core.AssistantMessage(id=held.get((turn.number, position), new_id), content=reply)

    def _become(self, wanted: list[core.Message]) -> Events:
        yield from self._close()
        added = wanted[len(self._messages) :]
        if wanted[: len(self._messages)] == self._messages and all(
            isinstance(each, core.AssistantMessage) for each in added
        ):
            for reply in added:
                yield from self._write(reply.id, str(reply.content))
            yield from self._close()
            return
        # A snapshot moves no message, and a client puts its new ones last. So what is out of place goes away first.
        staying = {each.id for each in wanted}
        kept = [each.id for each in self._messages if each.id in staying]
        for at, (message, message_id) in enumerate(zip(wanted, kept, strict=False)):
            if message.id != message_id:
                yield core.MessagesSnapshotEvent(messages=wanted[:at])
                break
        self._messages = wanted
        yield core.MessagesSnapshotEvent(messages=list(wanted))

    def _write(self, message_id: str, delta: str) -> Events:
        if self._open != message_id:
            yield from self._close()
            self._open = message_id
            yield core.TextMessageStartEvent(message_id=message_id, role="assistant")
        if (at := _position(self._messages, message_id)) is None:
            self._messages.append(core.AssistantMessage(id=message_id, content=delta))
        else:
            self._messages[at] = core.AssistantMessage(id=message_id, content=f"{self._messages[at].content}{delta}")
        if delta:
            yield core.TextMessageContentEvent(message_id=message_id, delta=delta)

    def _close(self) -> Events:
        if self._open:
            yield core.TextMessageEndEvent(message_id=self._open)
            self._open = None


def _position(messages: Sequence[core.Message], message_id: str) -> int | None:
    return next((at for at in reversed(range(len(messages))) if messages[at].id == message_id), None)
