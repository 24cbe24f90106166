"""A chat for people: each selection and action is shown as it happens."""

import sys
import textwrap
import uuid

from rich.console import Console

from turnstep.app.chat.attaching import attachments_after
from turnstep.app.chat.lines import Lines, Piped, Typed
from turnstep.app.chat.meanwhile import Meanwhile
from turnstep.app.chat.staff import ACTOR, WITH_A_PERSON, Staff
from turnstep.app.chat.turn_view import TurnView, reply_line
from turnstep.app.trace_view import plain
from turnstep.schemas.consent import Confirmation
from turnstep.schemas.conversation import ConversationState, TurnResult
from turnstep.schemas.events import Attachment
from turnstep.workflows import ConversationError

PROMPT = "you › "  # noqa: RUF001
_AS_STAFF = {"/approve": True, "/decline": False}
_NOTICES = {"escalated": WITH_A_PERSON, "ended": "The conversation has ended."}
_ERASE_LINE = "\r\x1b[K"


class TerminalChat:
    def __init__(self, staff: Staff, state: ConversationState) -> None:
        self._staff, self._conversation, self._start = staff, staff.conversation, state
        self._console, self._status = Console(soft_wrap=True), state.status
        self._lines: Lines = Typed(PROMPT) if sys.stdin.isatty() else Piped()
        self._meanwhile = Meanwhile(staff.conversation, staff.client, state, self._show_own_turn)
        self._attachments: list[Attachment] = []
        self._asked: Confirmation | None = None
        """The question that the next line may answer."""

    async def run(self) -> None:
        await self._show_the_past()
        async with self._meanwhile.watching():
            async for line in self._lines:
                before_the_line = self._asked
                async with self._meanwhile.paused():
                    if self._asked is not before_the_line:  # The agent's own turn has asked since.
                        self._asked = None
                    await self._take(line)
                if self._status == "ended":
                    break
        if self._lines.echoed and self._status != "ended":
            self._console.print()
        await self._meanwhile.finish(self._tell)
        if self._status != "ended":
            name = self._conversation.id
            self._console.print(
                plain(f"`turnstep trace {name}` shows each turn, and `--resume {name}` goes on.", "dim")
            )

    async def _take(self, line: str) -> None:
        if not (line.strip() or self._attachments):
            return
        if not self._lines.echoed:
            self._console.print(plain(f"{PROMPT}{line}"))
        try:
            await self._answer(line)
        except ConversationError as error:
            if error.kind == "ended":
                raise
            self._console.print(plain(f"  {error}\n", "red"))

    async def _answer(self, line: str) -> None:
        if (attached := attachments_after(line, self._attachments)) is not None:
            self._attachments = attached
            self._show_attachments(attached)
        elif self._asked and self._asked.approver == "staff" and line.strip() in _AS_STAFF:
            turn = await self._conversation.confirm(self._asked.id, approved=_AS_STAFF[line.strip()], actor=ACTOR)
            TurnView(self._console).show(turn.trace)
            await self._show_answer(turn)
        elif (done := await self._staff.obey(line)) is None:
            await self._send(line)
        elif isinstance(done, str):
            await self._refresh()
            self._tell(done)
        else:
            await self._show_answer(done)

    async def _send(self, text: str) -> None:
        key, answers = str(uuid.uuid4()), self._asked.id if self._asked else ""
        events = self._conversation.stream(text, message_id=key, attachments=self._attachments, answers=answers)
        async with self._staff.listening(self._lines, key) as heard:
            turn = await TurnView(self._console).follow(self._conversation, key, events)
        self._attachments = []
        await self._show_answer(turn)
        if heard:
            await self._refresh()
            if self._status == "escalated" != turn.status:
                self._tell(WITH_A_PERSON)
            elif not turn.stopped:
                self._tell("The question is withdrawn." if turn.confirmation else "The turn had finished already.")

    async def _refresh(self) -> None:
        state = await self._meanwhile.catch_up()
        self._status = state.status
        if not state.confirmation:
            self._asked = None

    async def _show_the_past(self) -> None:
        for turn in (await self._conversation.transcript(last=5)).turns if self._start.turns else []:
            if turn.message is not None:
                self._console.print(plain(f"\n{PROMPT}{turn.message}"))
            self._show_attachments(turn.attachments)
            self._show_replies(turn)
        if self._start.welcome and not self._start.turns:
            self._console.print(reply_line(self._start.welcome))
        self._console.print()
        self._show_question(self._start.confirmation)

    async def _show_answer(self, turn: TurnResult) -> None:
        await self._meanwhile.before(turn)
        self._show_outcome(turn)

    def _show_own_turn(self, turn: TurnResult) -> None:
        """It takes the prompt's place, and the prompt comes back below it with what was typed so far."""
        if prompt := self._lines.waiting_at:
            print(_ERASE_LINE if self._console.is_terminal else "\n", end="", flush=True)
        TurnView(self._console).show(turn.trace)
        self._show_outcome(turn)
        print(prompt, end="", flush=True)

    def _show_outcome(self, turn: TurnResult) -> None:
        if turn.error:
            self._console.print(plain(f"  {turn.error}", "red"))
        self._show_replies(turn)
        if turn.stopped:
            self._console.print(plain("  The turn was stopped.", "yellow"))
        if turn.status in _NOTICES and (turn.message is not None or turn.status != self._status):
            self._tell(_NOTICES[turn.status])
        else:
            self._console.print()
        self._status = turn.status
        self._show_question(turn.confirmation)

    def _show_question(self, question: Confirmation | None) -> None:
        """A line that was typed before a question was shown answers none."""
        if question and question.approver == "staff":
            self._tell(f"For staff: {question.question}\nType {' or '.join(_AS_STAFF)}.")
        self._asked = None if self._lines.typed_ahead() else question

    def _show_attachments(self, attachments: list[Attachment]) -> None:
        for attachment in attachments:
            self._console.print(plain(f"  attached {attachment.url} ({attachment.media_type})", "dim"))

    def _show_replies(self, turn: TurnResult) -> None:
        for reply in turn.replies:
            self._console.print(reply_line(reply, "person" if turn.by_person else "agent"))

    def _tell(self, notice: str) -> None:
        self._console.print(plain(f"{textwrap.indent(notice, '  ')}\n", "yellow"))
