"""A chat for programs: one JSON line out for each line in."""

import json
import sys
import uuid
from typing import TextIO

from turnstep.app.chat.attaching import attachments_after
from turnstep.app.chat.lines import Piped
from turnstep.app.chat.meanwhile import Meanwhile
from turnstep.app.chat.staff import Staff
from turnstep.schemas.conversation import ConversationState, TurnResult
from turnstep.schemas.events import Attachment
from turnstep.schemas.frozen import Json
from turnstep.workflows import ConversationError

_FIELDS = {"topic", "status", "actions", "variables", "confirmation", "error", "stopped"}


class JsonChat:
    def __init__(self, staff: Staff, state: ConversationState, out: TextIO) -> None:
        self._staff, self._conversation, self._out = staff, staff.conversation, out
        self._welcome, self._asked = state.welcome, state.confirmation
        self._lines, self._attachments = Piped(), list[Attachment]()
        self._own_turns: list[TurnResult] = []
        self._meanwhile = Meanwhile(staff.conversation, staff.client, state, self._own_turns.append)

    async def run(self) -> None:
        async for line in self._lines:
            try:
                await self._answer(line)
            except ConversationError as error:
                await self._print_state(error=str(error))
        await self._meanwhile.finish(lambda text: print(text, file=sys.stderr))
        if self._own_turns:  # No line is left for them to go with.
            print(json.dumps(self._take_own_turns()), file=sys.stderr)

    async def _answer(self, line: str) -> None:
        if (attached := attachments_after(line, self._attachments)) is not None:
            self._attachments = attached
            await self._print_state()
        elif (done := await self._staff.obey(line)) is None:
            await self._send(line)
        elif isinstance(done, str):
            await self._print_state(notice=done)
        else:
            await self._print_turn(done)

    async def _send(self, text: str) -> None:
        key, answers, heard = str(uuid.uuid4()), self._asked.id if self._asked else "", list[str]()
        try:
            async with self._staff.listening(self._lines, key) as heard:
                turn = await self._conversation.send(
                    text, message_id=key, attachments=self._attachments, answers=answers
                )
            self._attachments = []
            await self._print_turn(turn)
        except ConversationError as error:
            await self._print_state(error=str(error))
        if heard:
            await self._print_state()

    async def _print_turn(self, turn: TurnResult) -> None:
        await self._meanwhile.before(turn)
        self._print(turn)

    async def _print_state(self, error: str | None = None, **more: str) -> None:
        """The answer to a line that takes no turn."""
        state = await self._meanwhile.catch_up()
        self._print(TurnResult(number=0, error=error, **state.model_dump(include=_FIELDS)), **more)

    def _print(self, turn: TurnResult, **more: str) -> None:
        self._asked = turn.confirmation
        line = _fields_of(turn) | {"welcome": self._welcome, "conversation_id": self._conversation.id}
        print(json.dumps(line | self._take_own_turns() | more), file=self._out, flush=True)

    def _take_own_turns(self) -> Json:
        turns = list(map(_fields_of, self._own_turns))
        self._own_turns.clear()
        return {"meanwhile": turns} if turns else {}


def _fields_of(turn: TurnResult) -> Json:
    return {"reply": turn.reply, **turn.model_dump(mode="json", include=_FIELDS)}
