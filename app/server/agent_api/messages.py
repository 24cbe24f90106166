"""Turns as the Agent API's messages. Each field is copied by name, so one that is added elsewhere stays private.

Many clients read only the first message, or let the last replace what was streamed. So all that the customer is to read
goes in one message, and a question can never be answered by someone whose client left it out.
"""

import re
import uuid
from collections.abc import Sequence

from turnstep.app.server.visitors.views import Question
from turnstep.schemas.consent import Confirmation
from turnstep.schemas.conversation import TurnResult
from turnstep.schemas.frozen import Json

BETWEEN_REPLIES = "\n\n"


def welcome(session_id: str, text: str) -> Json:
    return message("Inform", session_id, 0, text)


def of_turn(session_id: str, turn: TurnResult, missed: Sequence[str]) -> list[Json]:
    """`missed` is what was said since the client's last message, to which this API has no other way."""
    text, found = BETWEEN_REPLIES.join(filter(None, [*missed, *turn.replies])), []
    if turn.confirmation and Question.of(turn.confirmation):
        asked = {"id": turn.confirmation.id, "confirm": [proposal(turn.confirmation)]}
        found.append(message("Confirm", session_id, turn.number, text) | asked)
    elif turn.error is not None:
        failure = {"code": "TURN_FAILED", "errors": turn.replies[-1:]}
        found.append(message("Failure", session_id, turn.number, text) | failure)
    elif text or turn.status not in ("escalated", "ended"):
        found.append(message("Inform", session_id, turn.number, text))
    if turn.status == "escalated":
        found.append(message("Escalate", session_id, turn.number) | {"targets": []})
    if turn.status == "ended":
        found.append(ended(session_id, "Action", turn.number))
    found[0] |= {"topic": turn.topic, "invokedActions": [{"name": each.name} for each in turn.actions]}
    return found


def proposal(asked: Confirmation) -> Json:
    """It holds the question and not the call's inputs, some of which a binding's `question` may keep from the user."""
    return {"type": f"copilotActionInput/{asked.name}", "value": {"question": asked.question}, "property": ""}


def ended(session_id: str, reason: str, number: int = 0) -> Json:
    return message("SessionEnded", session_id, number) | {"reason": reason}


def message(kind: str, session_id: str, number: int, text: str = "") -> Json:
    """Every type has the keys of an `Inform`, since clients index them without a look at the type."""
    plan = f"{session_id[:24]}{number:012d}"
    return {
        "type": kind,
        "id": str(uuid.uuid5(uuid.UUID(session_id), f"{number} {kind}")),
        "feedbackId": plan,
        "planId": plan,
        "isContentSafe": True,
        "message": text,
        "result": [],
        "citedReferences": [],
        "metrics": {},
    }


def turn_rated(session_id: str, feedback_id: str) -> int | None:
    found = re.fullmatch(rf"{session_id[:24]}([0-9]{{12}})", feedback_id)
    return int(found[1]) if found else None
