"""What has happened in a conversation, as the model is told it."""

from typing import Annotated, Any, Literal

from pydantic import Field

from turnstep.schemas.frozen import Frozen, Json, Record

FailureKind = Literal["ask_user", "retry_later", "escalate"]


class Failure(Record):
    """Why an action failed, in words fit for the model."""

    kind: FailureKind
    message: str
    outcome_unknown: bool = False
    """The action may have taken effect, so it must not be repeated."""


class Opaque(Frozen):
    """Fields that a provider wants back unchanged, such as encrypted reasoning or a thought signature."""

    model_name: str
    """The name that was requested when they were made. They go back under no other."""
    api: str
    fields: Json


class UserMessage(Frozen):
    """What the user said."""

    kind: Literal["user_message"] = "user_message"
    text: str


class AgentMessage(Frozen):
    """What the user was told."""

    kind: Literal["agent_message"] = "agent_message"
    text: str
    opaque: Opaque | None = None


class ActionEvent(Frozen):
    """An action's call and its result. They are one event, so that no window can part them."""

    kind: Literal["action"] = "action"
    module_id: str
    action_id: str
    parameters: Json = {}
    result: Any = None
    failure: Failure | None = None
    smart_chain_binding_name: str | None = None
    opaque: Opaque | None = None


Event = Annotated[UserMessage | AgentMessage | ActionEvent, Field(discriminator="kind")]
