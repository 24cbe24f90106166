"""Asking the user to agree to one call, and reading their answer."""

from turnstep.schemas import limits
from turnstep.schemas.conversation import Answer, Confirmation
from turnstep.schemas.names import readable
from turnstep.workflows.conversation.inbox import Command, Send
from turnstep.workflows.turn.expressions import show
from turnstep.workflows.turn.report import clip


def question(confirmation: Confirmation) -> str:
    lines = [f"- {readable(name)}: {show(value)}" for name, value in confirmation.parameters.items()]
    call: str = clip("\n".join([f"Please confirm: {readable(confirmation.name)}", *lines]), limits.MESSAGE_CHARACTERS)
    return f"{call}\nAnswer yes or no."


def verdict(command: Command, confirmation: Confirmation) -> bool | None:
    """Whether a command approves or declines the call. None if it is no answer to it."""
    match command:
        case Answer(confirmation_id=confirmation.id):
            return command.approved
        case Send():
            return {"yes": True, "no": False}.get(command.text.strip().rstrip(".!").casefold())
    return None
