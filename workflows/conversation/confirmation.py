"""A question while it waits: what counts as its answer, and when it stops waiting.

An answer counts only for the question that was waiting when it was sent. A message that names a question says which
that was. One that does not must have been sent after the question was asked, if it says when, and must have arrived
after that in any case.

Temporal holds updates back while a workflow task runs, which in lean mode lasts as long as the model thinks. But a
regular activity, which prepares the call, comes between the last selection and the question. So whatever was held back
has arrived by the time that the question is asked.
"""

import contextlib
from datetime import datetime

from temporalio import workflow

from turnstep.schemas.answers import read_answer
from turnstep.schemas.config import AgentSettings
from turnstep.schemas.consent import Confirmation
from turnstep.schemas.conversation import Answer, Message
from turnstep.workflows import room
from turnstep.workflows.conversation.inbox import Inbox, Request, Stop, TakeOver, refusal
from turnstep.workflows.revision import revised
from turnstep.workflows.turn.effects import Verdict

_LAPSED = Verdict("lapsed", ends_turn=True)
_CROWDED_OUT = Verdict("lapsed", cause="Other requests filled the history meanwhile.", ends_turn=True)
_PASSED_OVER = Verdict("declined", by="user", ends_turn=True)
_TOO_EARLY = Verdict("withdrawn", cause="A message came that was not sent in answer to it.", ends_turn=True)


class PendingConfirmation:
    """One question, from when it is asked until it is answered, passed over or expired."""

    def __init__(self, asked: Confirmation, settings: AgentSettings, inbox: Inbox) -> None:
        self.asked = asked
        self._settings, self._inbox = settings, inbox
        self._task = workflow.info().get_current_history_length()
        self._earlier = {request.id for request in inbox.waiting}
        inbox.draining = False  # The answer must be let in, even if the run is full.

    @property
    def for_customer(self) -> str:
        """A question for staff may hold what only staff should read."""
        return self.asked.question if self.asked.approver == "user" else self._settings.waiting_message

    def admit(self, message_id: str) -> None:
        """Refuse a customer's message that would stand in the way of the answer."""
        if message_id in (f"yes-{self.asked.id}", f"no-{self.asked.id}"):
            raise refusal("Invalid", "that id is kept for the confirmation's answer; choose another")
        if self.asked.approver == "staff" and room.is_crowded(self._inbox.accepted):
            raise refusal("Conflict", self.for_customer)

    async def next(self, turn: int) -> tuple[Request | None, Verdict | None]:
        """The next request, and the verdict if it is the answer. A verdict that ends the turn comes with no request."""
        waiting, left = self._inbox.waiting, datetime.fromisoformat(self.asked.expires_at) - workflow.now()
        if self._inbox.accepted >= room.FULL_UPDATES or left.total_seconds() <= 0:
            return None, _LAPSED
        if not waiting:
            with contextlib.suppress(TimeoutError):
                summary = f"Turn {turn} · await confirmation of {self.asked.name[:40]}"
                await workflow.wait_condition(lambda: bool(waiting), timeout=left, timeout_summary=summary)
        verdict = self._verdict(waiting[0]) if waiting else _LAPSED
        if not verdict and room.history_bytes() > room.FULL_BYTES and revised():
            verdict = _CROWDED_OUT
        # A message that is no answer is left in the queue, and takes a turn of its own.
        return None if verdict and verdict.ends_turn else waiting.popleft(), verdict

    def _verdict(self, request: Request) -> Verdict | None:
        match request.command:
            case Answer(confirmation_id=self.asked.id, approved=approved, actor=actor):
                by = "staff" if actor else self.asked.approver
                return Verdict("approved" if approved else "declined", by=by, actor=actor)
            case Message() as message if self.asked.approver == "user":
                return self._verdict_of(message, request)
            case Stop(actor) | TakeOver(actor):
                cause = "The turn was stopped." if isinstance(request.command, Stop) else "A person took over."
                return Verdict("withdrawn", by="staff", actor=actor, cause=cause, ends_turn=True)
        return None

    def _verdict_of(self, message: Message, request: Request) -> Verdict:
        words, in_time = self._settings, self._is_for_this_question(message, request)
        answer = read_answer(message.text, words.yes_words, words.no_words, words.polite_words) if in_time else None
        if message.attachments:  # A yes with anything more to it is no yes.
            return _PASSED_OVER if in_time else _TOO_EARLY
        released = {"yes": True, "no": False}.get(message.text.strip().rstrip(".!").casefold())
        released = None if request.id in self._earlier else released
        if answer != released and not revised():
            answer = released
        if answer is None:
            return _PASSED_OVER if in_time else _TOO_EARLY
        return Verdict("approved" if answer else "declined", by="user")

    def _is_for_this_question(self, message: Message, request: Request) -> bool:
        if message.answers is not None:
            return message.answers == self.asked.id and request.task > self._task
        in_time = message.sent_at is None or message.sent_at > datetime.fromisoformat(self.asked.asked_at)
        return in_time and request.task > self._task
