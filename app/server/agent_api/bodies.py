"""What a client of the Agent API sends. Keys that mean something only to an org are skipped."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator
from pydantic.alias_generators import to_camel

from turnstep.schemas import limits
from turnstep.schemas.frozen import Json


class Sent(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, allow_inf_nan=False, use_attribute_docstrings=True)


class TypedValue(Sent):
    type: str = "Text"
    value: JsonValue = None


class SessionVariable(TypedValue):
    name: str = Field(min_length=1, max_length=200)


class WithVariables(Sent):
    variables: list[SessionVariable] | None = None

    @property
    def values(self) -> Json:
        return {each.name: _plain(each.type, each.value) for each in self.variables or []}


class SessionStart(WithVariables):
    external_session_key: str | None = Field(default=None, max_length=1000)
    """The same key, agent and variables are the same session."""


class SessionMessage(Sent):
    sequence_id: int = Field(ge=0, lt=2**64)
    """Sending it again takes no second turn, and gives the first one's messages."""
    type: Literal["Text", "Reply", "Cancel"] = "Text"
    text: str | None = Field(default=None, max_length=limits.MESSAGE_CHARACTERS)
    in_reply_to_message_id: str | None = Field(default=None, max_length=limits.MESSAGE_ID_BYTES)
    """The id of the `Confirm` that it answers."""
    reply: list[TypedValue] | None = None
    """That message's `confirm`, unchanged."""

    @property
    def approves(self) -> bool | None:
        """None for the user's own words, which one public client sends as a `Reply` with nothing but `text`."""
        return False if self.type == "Cancel" else True if self.type == "Reply" and self.reply else None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.approves is None and not (self.text or "").strip():
            raise ValueError("a Reply needs the Confirm's items" if self.type == "Reply" else "the text is blank")
        if self.approves and not self.in_reply_to_message_id:
            raise ValueError("a Reply needs the Confirm's id, as inReplyToMessageId")
        return self


class SessionRequest(WithVariables):
    message: SessionMessage


class SessionFeedback(Sent):
    feedback_id: Annotated[str, Field(max_length=200)]
    feedback: Literal["GOOD", "BAD"]


def _plain(kind: Any, value: Any) -> Any:
    """An `Object` is a list of variables, and the items of a `List` may each be given with a type."""
    if kind == "Object" and isinstance(value, list) and all(_is_typed(each) and "name" in each for each in value):
        return {str(each["name"]): _plain(each["type"], each["value"]) for each in value}
    if kind == "List" and isinstance(value, list):
        return [_plain(each["type"], each["value"]) if _is_typed(each) else each for each in value]
    return value


def _is_typed(item: Any) -> bool:
    kinds = ("Text", "Date", "DateTime", "Money", "Ref", "Boolean", "Number", "Object", "List", "Json", "Id")
    return isinstance(item, dict) and item.keys() - {"name"} == {"type", "value"} and item["type"] in kinds
