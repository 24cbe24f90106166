"""A conversation's selection, less what Temporal's history already shows.

A selection's input has its instructions and its window. The first selection of a run with each list of tools has those
too, and keeps its prompt whole, which shows how they are put to the model. So does any whose messages had to be
changed, by a repair or to fit.
"""

from pydantic import model_serializer
from pydantic_core import from_json
from temporalio import activity

from turnstep.schemas.calls import compact
from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import Selection, SelectionRequest
from turnstep.steps.models.api import text_of

CONVERSATION = "Conversation"
_DIALOGUE = ("messages", "input")
_TOOLS = ("tools", "response_format")
_AS_BEFORE = "(As in this run's last selection with the same actions_digest and with custom_actions in its input.)"


class _Lean(Selection):
    """Whole to a user's interceptor, but written with no defaults, and with a reply only in `text`."""

    @model_serializer
    def _written(self) -> Json:
        fields: Json = dict(self) | {"parameters": {} if self.is_reply else self.parameters}
        return compact(Selection.model_construct(**fields))


def may_abridge(request: SelectionRequest) -> bool:
    return _is_conversations(request) and not request.options.custom_actions


def as_stored(request: SelectionRequest, selection: Selection) -> Selection:
    is_lean = _is_conversations(request) and activity.info().is_local
    return _Lean.model_construct(**dict(selection)) if is_lean else selection


def abridged(sent: str, planned: str) -> str:
    """The request that was sent, with its settings and its last message."""
    try:
        body: Json = from_json(sent)
        key = next(key for key in _DIALOGUE if key in body)
        if sent != planned and body[key] != from_json(planned)[key]:
            return sent
        *earlier, last = body[key]
    except (ValueError, TypeError, LookupError, StopIteration):  # A user's own model may write its prompt in any way.
        return sent
    note = f"({len(earlier)} messages: the instructions and the history of this activity's input.)"
    return text_of(
        body | {key: [note, last] if earlier else [last]} | {key: _AS_BEFORE for key in _TOOLS if key in body}
    )


def _is_conversations(request: SelectionRequest) -> bool:
    # A worker that serves no agent may have a user's own workflow of that name, which names no conversation.
    info = activity.info() if activity.in_activity() else None
    return info is not None and (info.workflow_type, info.workflow_id) == (CONVERSATION, request.conversation_id)
