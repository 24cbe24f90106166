"""One call of an action, and how it ended."""

from typing import Any

from turnstep.schemas.events import Event
from turnstep.schemas.failures import Failure
from turnstep.schemas.frozen import Json, Record


class Contract(Record):
    """What a binding asks of its callers. It holds no secret, so a conversation records it."""

    name: str
    """The binding's own name: `GetOrder`, for the target `flow://GetOrder`."""
    description: str = ""
    parameters: Json | None = None
    """A JSON Schema for its inputs. Without one, it takes any."""
    examples: list[str] = []
    requires: list[str] = []
    """Bindings that must have succeeded first, by their own names."""
    confirm: bool = False
    """In a conversation, the user must agree to each call."""


class Call(Record):
    """A request to run whatever is bound to a target."""

    target: str
    action_id: str
    parameters: Json = {}
    inputs: Json | None = None
    """The caller's own JSON Schema for the parameters, checked beside the binding's."""
    outputs: dict[str, str] = {}
    """The outputs that the caller declares, with their Agent Script types. If there are any, only they are kept."""
    conversation_id: str | None = None
    key: str
    """The idempotency key."""
    repeat: bool = False
    """An earlier call under this key went unanswered. Only a binding that may be retried runs again."""


class Outcome(Record):
    """How a call ended, after all its attempts."""

    result: Any = None
    failure: Failure | None = None
    simulated: bool = False


class ActionResult(Record):
    """What `run_action` returns."""

    action_result: Any = None
    text: str = ""
    should_execute_another_action: bool
    failure: Failure | None = None
    event: Event
    """Append this to the history."""
