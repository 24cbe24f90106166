"""What goes into a conversation, what it remembers, and what comes out."""

from itertools import starmap
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, field_validator

from turnstep.schemas import limits
from turnstep.schemas.background import Job, Running
from turnstep.schemas.consent import Confirmation, Provenance
from turnstep.schemas.events import Attachment, Attachments, Event, Ledger
from turnstep.schemas.frozen import Frozen, Json, Record, Versioned, added, size_of, skip_unknown_keys, unreadable
from turnstep.schemas.trace import Ran, Summarized, TraceEntry, known_entries
from turnstep.schemas.value_types import why_not_json

Status = Literal["open", "confirming", "escalated", "ended"]
Origin = Literal["announcement", "background"]
FROM_APPLICATION = "$application"
"""Among the variables that a host writes, the key of those that it passes on from a client of the Agent API."""


class Summary(Record):
    """What is kept of the events that have left the window."""

    text: str = ""
    covers: int = 0
    """How many of the history's first events are in it."""
    unreported: list[Summarized] = []


class Memory(BaseModel):
    """The one model that is not frozen: turns write to it."""

    model_config = ConfigDict(defer_build=True)

    status: Status = "open"
    topic: str | None = None
    turns: int = 0
    welcome: str = ""
    variables: Json = {}
    history: list[Event] = []
    user_input: str | None = None
    ledger: Ledger = Field(default_factory=Ledger)
    unanswered: dict[str, str] = {}
    """The idempotency keys of calls whose outcome is unknown, by a digest of target and parameters."""
    collecting: tuple[str, str] | None = None
    """The topic and variable of an unfinished `collect`."""
    failed_turns: int = 0
    """How many of the latest turns failed, in a row."""
    provenance: Provenance | None = added(None, format=2)
    """Kept once the conversation has met a binding that is `untrusted` or `guarded`."""
    unreported: list[Ran] = added([])
    """A call whose question stopped waiting between turns. The next turn's trace begins with it."""
    context: Json = added({}, format=2)
    summary: Summary | None = added(None, format=2)
    tokens: int = added(0, format=2)
    """Those spent while the agent had `max_conversation_tokens`."""
    background: list[Job] = added([], format=2)
    forgotten: int = added(0)
    """How many events have left `history`."""


class Continuation(Versioned):
    """What one run of the workflow hands to the next."""

    bundle: str
    memory: Memory
    answered: list[tuple[str, list[str]]] = []
    """Run ids, oldest first, each with the message ids that it answered."""

    _stored = skip_unknown_keys("memory")


class ConversationStart(Frozen):
    """The input of the `Conversation` workflow."""

    agent: str
    variables: Json = {}
    history: list[Event] = []
    topic: str | None = None
    """Where that history left off. It matters to an agent that stays in its topic between turns."""
    continuation: Continuation | None = None
    """Set by the workflow itself."""
    context: Json = added({})
    """Values for the actions alone, such as a tenant. No model or script sees them, and nothing changes them."""


def why_not_start(start: ConversationStart) -> str | None:
    """Why a later run could not read back what a conversation begins with, if it could not."""
    if reason := next(filter(None, starmap(why_not_json, start.variables.items())), None):
        return reason
    if reason := next(filter(None, map(unreadable, start.history)), None):
        return f"an event of the history {reason}"
    if reason := unreadable(start.context):
        return f"the context {reason}"
    if (size := size_of(start.context)) > limits.CONTEXT_BYTES:
        return f"the context takes {size} bytes; the limit is {limits.CONTEXT_BYTES}"
    return None


class Message(Frozen):
    """The argument of the updates `send`, `reply_as_person` and `announce`."""

    text: str
    answers: str | None = added(None)
    """The id of the question that the user had before them, or "" if there was none. It can answer no other."""
    sent_at: AwareDatetime | None = added(None)
    """When its sender first tried. Unless `answers` is given, it can answer no question that is newer."""
    attachments: Attachments = added([])
    actor: str | None = added(None)
    """Who on the staff wrote a reply or an announcement, for the record."""


class Answer(Frozen):
    """The argument of the update `confirm`."""

    confirmation_id: str
    approved: bool
    actor: str | None = added(None)
    """Who on the staff answers, for the record."""


class ToolUse(Record):
    """A tool that ran."""

    name: str
    topic: str
    parameters: Json = {}


class TurnResult(Record):
    """What one message led to."""

    number: int
    message_id: str = ""
    message: str | None = None
    """What the user said. A person's reply, or an explicit answer to a confirmation, has none."""
    replies: list[str] = []
    by_person: bool = False
    topic: str | None = None
    status: Status = "open"
    actions: list[ToolUse] = []
    variables: Json = {}
    confirmation: Confirmation | None = None
    error: str | None = None
    """Why the turn failed, for the operator. The user got the agent's error message."""
    trace: list[TraceEntry] = []
    untraced: int = added(0)
    """How many entries the trace had no room for."""
    attachments: list[Attachment] = added([])
    """Those of the message."""
    started_at: str = ""
    seconds: float = 0
    origin: Origin | None = added(None)
    """Set if nobody wrote first: the host spoke, or a background action ended."""
    stopped: bool = added(False)
    actor: str | None = added(None)
    """Who on the staff replied, announced or stopped it, if they said."""

    _stored_attachments = skip_unknown_keys("attachments")
    _stored = field_validator("trace", mode="before")(known_entries)

    @property
    def reply(self) -> str:
        """The replies, joined by a blank line."""
        return "\n\n".join(self.replies)


class Progress(Record):
    """The turn that is running."""

    number: int
    message_id: str
    message: str | None = None
    doing: str = ""
    """The action's progress message, or the step under way."""
    trace: list[TraceEntry] = []
    attachments: list[Attachment] = added([])
    started_at: str = added("")
    origin: Origin | None = added(None)

    _stored_attachments = skip_unknown_keys("attachments")
    _stored = field_validator("trace", mode="before")(known_entries)


class ConversationState(Record):
    """Where a conversation stands. It is also the workflow's result."""

    agent: str
    welcome: str = ""
    topic: str | None = None
    status: Status = "open"
    turns: int = 0
    variables: Json = {}
    confirmation: Confirmation | None = None
    unreported: list[Ran] = added([])
    """A call whose question lapsed or was withdrawn after the last turn, and so is in no turn's trace yet."""
    background: list[Running] = added([])


class Standing(Record):
    """The state and the running turn, at one moment."""

    state: ConversationState
    progress: Progress | None = None


class Intervention(Record):
    """Something that staff or the host did to a conversation, and that is no turn."""

    id: str
    kind: Literal["stop", "take_over", "hand_back", "upgrade", "set_variables", "end"]
    after_turn: int
    at: str
    actor: str | None = None
    variables: Json = {}
    """Those that were written."""


class Transcript(Record):
    """Turns as Temporal retains them, oldest first."""

    turns: list[TurnResult]
    expired: int = 0
    """How many turns before these have passed the namespace's retention."""
    interventions: list[Intervention] = added([])
    """Those that followed these turns, or came before the conversation's first."""
