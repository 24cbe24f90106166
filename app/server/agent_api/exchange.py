"""One message of a client, and its answer. What the client has already been told is read from the history.

A message's id is made from its `sequenceId`, so Temporal takes a repeated one for the first. And since a client hears
only answers to its own messages, a typed yes can be meant only for the question that came with the last of those.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from turnstep.app.server.agent_api import messages, sessions
from turnstep.app.server.agent_api.bodies import SessionRequest
from turnstep.app.server.gateway import Gateway
from turnstep.app.server.problems import Refused
from turnstep.schemas.consent import Confirmation
from turnstep.schemas.conversation import Answer, ConversationState, Message, TurnResult
from turnstep.schemas.frozen import Json
from turnstep.workflows import ConversationClient
from turnstep.workflows.conversation.delivery import Delivery
from turnstep.workflows.conversation.report import has_consent

TURNS_READ = 50
_ID_PREFIX = "agent-api:"


@dataclass
class Exchange:
    gateway: Gateway
    session: ConversationClient
    request: SessionRequest
    arrived: datetime
    past: list[TurnResult]

    @classmethod
    async def prepare(cls, gateway: Gateway, session_id: str, request: SessionRequest) -> Self:
        arrived, session = datetime.now(UTC), await sessions.find(gateway, session_id)
        past = await gateway.read(session.transcript(last=TURNS_READ), needs_worker=False)
        return cls(gateway, session, request, arrived, past.turns)

    @property
    def message_id(self) -> str:
        return f"{_ID_PREFIX}{self.request.message.sequence_id}"

    @property
    def finished(self) -> TurnResult | None:
        """Its turn, if this is a repeat of a message that has had one."""
        return next((turn for turn in self.past if turn.message_id == self.message_id), None)

    async def take_turn(self) -> TurnResult:
        return self.finished or await self.gateway.change(self._send(wait=True))

    async def submit(self) -> None:
        """Return once the message is accepted."""
        await self.gateway.change(self._send(wait=False))

    async def answer(self, turn: TurnResult) -> list[Json]:
        """The same messages however often they are asked for."""
        before = self.past
        if turn.number != (before[-1].number if before else 0) + 1:
            reading = self.session.transcript(last=TURNS_READ, before=turn.number)
            before = (await self.gateway.read(reading, needs_worker=False)).turns
        if not self._led_to(turn, before):
            cause = f"sequenceId {self.request.message.sequence_id} was used for another message; use a higher one"
            raise Refused("conflict", cause, public=True)
        return messages.of_turn(self.session.id, turn, missed(before))

    async def _send(self, *, wait: bool) -> TurnResult:
        message, verdict = self.request.message, self._verdict()
        # The client's own methods choose these updates' ids, and a repeat must have the id of the first try.
        delivery = Delivery(self.gateway.connection.client, self.session.id, self.gateway.task_queue, None)
        if values := sessions.from_application(self.request.values):
            key = f"{self.message_id}:{sessions.digest(values).hex()[:16]}"
            await delivery.update("set_variables", [values], ConversationState, key)
        if verdict:
            return await delivery.update("confirm", [verdict], TurnResult, self.message_id, wait)
        said = Message(text=message.text or "", answers=self._answers(), sent_at=self.arrived)
        return await delivery.update("send", [said], TurnResult, self.message_id, wait)

    def _answers(self) -> str:
        """The id of the question that the user had before them, or "" if there was none."""
        if named := self.request.message.in_reply_to_message_id:
            return named
        last = next((turn for turn in reversed(self.past) if _sequence_of(turn) is not None), None)
        if not (last and (asked := last.confirmation)) or (_sequence_of(last) or 0) > self.request.message.sequence_id:
            return ""
        return asked.id if not asked.asked_at or datetime.fromisoformat(asked.asked_at) < self.arrived else ""

    def _verdict(self) -> Answer | None:
        """The update `confirm` would also answer a question for staff, but an id never changes its approver."""
        message = self.request.message
        if message.approves is None:
            return None
        asked = _asked_of_user(self.past)
        if not asked or asked.id != self._answers():
            cause = "that confirmation is not waiting for the user: it was answered, or has expired"
            raise Refused("conflict", cause, public=True)
        offered = messages.proposal(asked)
        edited = any((each.type, each.value) != (offered["type"], offered["value"]) for each in message.reply or [])
        if message.approves and edited:
            cause = "a Reply approves the call as it was asked about; send the Confirm's items unchanged, or a Text"
            raise Refused("invalid", cause, public=True)
        return Answer(confirmation_id=asked.id, approved=message.approves)

    def _led_to(self, turn: TurnResult, before: Sequence[TurnResult]) -> bool:
        """Temporal gives a repeated id the first request's result, whatever it now says."""
        message = self.request.message
        if message.approves is None:
            return turn.message == message.text
        asked = _asked_of_user(before)
        if turn.message is not None or not asked or (message.in_reply_to_message_id or asked.id) != asked.id:
            return False
        consents = [entry.consent for entry in turn.trace if has_consent(entry)]
        declined = any(each and (each.id, each.outcome) == (asked.id, "declined") for each in consents)
        return declined != message.approves


def missed(before: Sequence[TurnResult]) -> list[str]:
    """What staff or the agent have said since the client's last message. Its new one withdraws any question."""
    replies: list[str] = []
    for turn in reversed(before):
        if _sequence_of(turn) is not None:
            break
        question = turn.confirmation.question if turn.confirmation else None
        replies[:0] = [reply for reply in turn.replies if reply != question]
    return replies


def _asked_of_user(turns: Sequence[TurnResult]) -> Confirmation | None:
    asked = turns[-1].confirmation if turns else None
    return asked if asked and asked.approver == "user" else None


def _sequence_of(turn: TurnResult) -> int | None:
    digits = turn.message_id.removeprefix(_ID_PREFIX)
    return int(digits) if turn.message_id.startswith(_ID_PREFIX) and digits.isdecimal() else None
