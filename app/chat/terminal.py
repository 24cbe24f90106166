"""A chat for people: each selection and action is shown as it happens."""

import sys
import uuid

from rich.console import Console

from turnstep.app.chat.attaching import attachments_after
from turnstep.app.chat.lines import piped_lines, typed_ahead, typed_lines
from turnstep.app.chat.turn_view import TurnView, reply_line
from turnstep.app.trace_view import plain
from turnstep.schemas.consent import Confirmation
from turnstep.schemas.conversation import ConversationState
from turnstep.schemas.events import Attachment
from turnstep.workflows import ConversationClient, ConversationError

PROMPT = "you › "  # noqa: RUF001
_AS_STAFF = {"/approve": True, "/decline": False}
_NOTICES = {
    "escalated": "The conversation is with a person now. Messages are recorded, and no model answers them.",
    "ended": "The conversation has ended.",
}


async def chat_on_terminal(conversation: ConversationClient, state: ConversationState) -> None:
    console, typed = Console(soft_wrap=True), sys.stdin.isatty()
    if state.turns:
        for turn in (await conversation.transcript(last=5)).turns:
            if turn.message is not None:
                console.print(plain(f"\n{PROMPT}{turn.message}"))
            _show_attachments(console, turn.attachments)
            _show_replies(console, turn.replies)
    else:
        _show_replies(console, [state.welcome] if state.welcome else [])
    console.print()
    asked, waiting = _shown(console, state.confirmation), list[Attachment]()

    async for line in typed_lines(PROMPT) if typed else piped_lines():
        if not (line.strip() or waiting):
            continue
        if not typed:
            console.print(plain(f"{PROMPT}{line}"))
        try:
            if (attached := attachments_after(line, waiting)) is not None:
                _show_attachments(console, waiting := attached)
                continue
            if asked and asked.approver == "staff" and line.strip() in _AS_STAFF:
                turn = await conversation.confirm(asked.id, approved=_AS_STAFF[line.strip()], actor="turnstep chat")
                TurnView(console).show(turn.trace)
            else:
                key = str(uuid.uuid4())
                events = conversation.stream(
                    line, message_id=key, attachments=waiting, answers=asked.id if asked else ""
                )
                turn, waiting = await TurnView(console).follow(conversation, key, events), []
        except ConversationError as error:
            if error.kind == "ended":
                raise
            console.print(plain(f"  {error}\n", "red"))
            continue
        if turn.error:
            console.print(plain(f"  {turn.error}", "red"))
        _show_replies(console, turn.replies)
        console.print(plain(f"  {_NOTICES[turn.status]}\n", "yellow") if turn.status in _NOTICES else "")
        asked = _shown(console, turn.confirmation)
        if turn.status == "ended":
            return
    hint = f"`turnstep trace {conversation.id}` shows each turn, and `--resume {conversation.id}` goes on."
    console.print(plain("\n" * typed + hint, "dim"))


def _shown(console: Console, question: Confirmation | None) -> Confirmation | None:
    """The question that the next line may answer. A line that was typed before it was shown answers none."""
    if question and question.approver == "staff":
        console.print(plain(f"  For staff: {question.question}\n  Type {' or '.join(_AS_STAFF)}.\n", "yellow"))
    return None if typed_ahead() else question


def _show_attachments(console: Console, attachments: list[Attachment]) -> None:
    for attachment in attachments:
        console.print(plain(f"  attached {attachment.url} ({attachment.media_type})", "dim"))


def _show_replies(console: Console, replies: list[str]) -> None:
    for reply in replies:
        console.print(reply_line(reply))
