"""What the API takes and gives, beside the conversation's own data."""

from datetime import datetime
from functools import partial
from typing import Annotated, Any, Self
from urllib.parse import unquote

from fastapi import Header, Path
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from turnstep.schemas import limits
from turnstep.schemas.conversation import ConversationState
from turnstep.schemas.events import Attachments
from turnstep.schemas.frozen import is_nested_past

LONGEST_TOKEN_SECONDS = 24 * 3600


def _shallow(values: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if is_nested_past(values, limits.RESULT_NESTING):
        raise ValueError(f"a value is nested past the limit of {limits.RESULT_NESTING} levels")
    return values


def _not_blank(text: str) -> str:
    """The workflow would refuse it too, but only once it had started."""
    if not text.strip():
        raise ValueError("the text is blank")
    return text


def key_header(longest: int) -> Any:
    return Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=longest,
        pattern=r"^[ -~]+$",
        description="The message's id. Sending it again takes no second turn, and gives the first one's result.",
    )


Id = Annotated[
    str,
    Path(min_length=1, max_length=limits.MESSAGE_ID_BYTES, pattern=r"^[^\x00-\x1f\x7f]+$"),
    BeforeValidator(partial(unquote, errors="strict")),
]
Key = Annotated[str | None, key_header(limits.MESSAGE_ID_BYTES)]
Variables = Annotated[dict[str, JsonValue], AfterValidator(_shallow)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Start(Body):
    """How a conversation begins."""

    agent: str | None = Field(default=None, min_length=1, max_length=200)
    """Unset, it is the server's default agent."""
    variables: Variables = {}
    context: Variables = {}
    """Values for the actions alone, such as a tenant. No model sees them."""


class ByStaff(Body):
    """A request from a member of staff."""

    actor: str | None = Field(default=None, min_length=1, max_length=limits.ACTOR_CHARACTERS)
    """Who makes it, for the record."""


class Reply(ByStaff):
    """What a person, or the host, says to the user."""

    text: Annotated[str, Field(min_length=1, max_length=limits.MESSAGE_CHARACTERS), AfterValidator(_not_blank)]


class Said(Body):
    """What the user says."""

    text: str = Field(max_length=limits.MESSAGE_CHARACTERS)
    """It may be blank only if there is an attachment."""
    attachments: Attachments = []
    """Images and files, which the model's provider fetches."""
    answers: str | None = Field(default=None, max_length=limits.MESSAGE_ID_BYTES)
    """The id of the confirmation that the user had before them, or "" if there was none. It can answer no other."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.attachments:
            _not_blank(self.text)
        return self


class Message(Said):
    """What the user says, as the host passes it on."""

    start: Start = Start()
    """Used only if this message is the one that starts the conversation."""


class Verdict(ByStaff):
    """The answer to a confirmation."""

    approved: bool


class Values(ByStaff):
    """Variables to write. Others keep their values."""

    variables: Variables


class Captured(Body):
    """A turn as a test."""

    spec: str
    """YAML, for `turnstep test`."""


class Link(Body):
    """A page of the Temporal UI."""

    link: str | None
    """Unset without TURNSTEP_UI_URL, or once the run has passed Temporal's retention."""


class Accepted(Body):
    """A message whose turn has not finished."""

    message_id: str


class Lifetime(Body):
    """How long a visitor's token is good for."""

    seconds: int = Field(default=3600, ge=1, le=LONGEST_TOKEN_SECONDS)


class VisitorToken(Body):
    """What a customer's browser sends as its bearer token."""

    token: str
    expires_at: datetime


class Agents(Body):
    """The agents that this server knows of. Its workers may have more."""

    names: list[str]
    default: str | None


class Conversation(ConversationState):
    """Where a conversation stands."""

    id: str
    link: str | None = None
    """Its page in the Temporal UI, if TURNSTEP_UI_URL is set."""
