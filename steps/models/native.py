"""How a correction is put to a model that has native tool calls."""

import re
from collections.abc import Iterable, Iterator

from turnstep.steps.models.question import Answer, Correction, Message, ModelCalled, ModelSaid, ToolCall, UserSaid

LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def replayed(messages: Iterable[Message]) -> Iterator[UserSaid | ModelSaid | ModelCalled]:
    """A wrong call gets its explanation as its result, unless replaying it would get the whole request refused."""
    for message in messages:
        match message:
            case Correction(Answer(call=ToolCall(name=name, arguments=dict(arguments))) as answer, explanation) if (
                LEGAL_NAME.fullmatch(name)
            ):
                yield ModelCalled(name, arguments, explanation, answer.opaque)
            case Correction(answer, explanation):
                yield ModelSaid(answer.text.strip() or "(no valid answer)")
                yield UserSaid(explanation)
            case _:
                yield message
