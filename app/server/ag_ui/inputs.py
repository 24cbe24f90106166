"""What a run brings that is new. A client sends its whole transcript each time, and none of that is believed."""

from collections.abc import Container, Sequence

from ag_ui import core
from pydantic import ValidationError

from turnstep.app.server.bodies import Said
from turnstep.app.server.problems import Refused
from turnstep.app.server.visitors.views import KEY_BYTES


def new_messages(messages: Sequence[core.Message], taken: Container[str]) -> dict[str, Said]:
    """The user's messages since the last reply, by id, less those that have had a turn."""
    newest_first: list[core.UserMessage] = []
    for message in reversed(messages):
        if isinstance(message, core.AssistantMessage) or message.id in taken:
            break
        if isinstance(message, core.UserMessage):
            newest_first.append(message)
    new: dict[str, Said] = {}
    for message in reversed(newest_first):
        try:
            new.setdefault(message.id, _said(message))
        except Refused:
            # An older one was refused when it was the newest. The client keeps it, and must be able to go on.
            if message is newest_first[0]:
                raise
    return new


def verdict(resume: Sequence[core.ResumeEntry], question_id: str, *, moved_on: bool) -> bool | None:
    """Whether the question is approved, or None if the run does not answer it."""
    entries = [entry for entry in resume if entry.interrupt_id == question_id]
    if not entries or (moved_on and all(entry.status == "cancelled" for entry in entries)):
        return None  # A new message withdraws the question, and the agent need not answer twice.
    return all(map(_approves, entries))


def _approves(entry: core.ResumeEntry) -> bool:
    return entry.status == "resolved" and entry.payload == {"approved": True} and entry.payload["approved"] is True


def _said(message: core.UserMessage) -> Said:
    if not (0 < len(message.id.encode()) <= KEY_BYTES and message.id.isprintable()):
        raise _invalid(f"needs an id of 1 to {KEY_BYTES} bytes, all printable")
    texts, attachments = [], []
    for part in [core.TextPart(text=message.content)] if isinstance(message.content, str) else message.content:
        if isinstance(part, core.TextPart):
            texts.append(part.text)
        elif isinstance(part.source, core.UrlSource) and part.source.mime_type:
            attachments.append({"url": part.source.value, "media_type": part.source.mime_type})
        else:
            raise _invalid("has a file that is not a URL with a mimeType; store the file, and give its address")
    try:
        # It names no question, so not even a typed yes approves one.
        return Said.model_validate({"text": "\n".join(texts), "attachments": attachments, "answers": ""})
    except ValidationError as error:
        raise _invalid(f"cannot be taken: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None


def _invalid(cause: str) -> Refused:
    return Refused("invalid", f"the newest message {cause}", public=True)
