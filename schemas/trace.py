"""Why a turn did what it did. Long values are clipped here, and whole in the activities' own events."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from turnstep.schemas.consent import Consent
from turnstep.schemas.events import Failure
from turnstep.schemas.frozen import Json, Record, added
from turnstep.schemas.selection import Routing, Usage


class Entered(Record):
    """A topic began, or took over again after a delegation."""

    kind: Literal["entered"] = "entered"
    topic: str


class MoreCall(Record):
    """A further call of the model's answer. If it ran, it has a `ran` entry too."""

    name: str
    parameters: Json = {}
    not_run: str | None = None
    """Why it is left for the model to make again, if that was clear from the start."""


class Selected(Record):
    """The model was asked, or the router decided in its place."""

    kind: Literal["selected"] = "selected"
    topic: str
    instructions: str
    offered: list[str]
    """The tools that the model was shown."""
    left_out: int = added(0)
    """How many more the option `shortlist` kept from it."""
    no_embeddings: str = added("")
    """Why a hybrid shortlist went by words alone, if it did."""
    withheld: dict[str, str] = {}
    """Each tool that the model was not shown, with the condition that kept it back."""
    pick: str | None = None
    """The tool, `send_message` for a reply, or nothing if the step failed."""
    parameters: Json = {}
    repairs: int = 0
    cached: bool = False
    usage: Usage = Field(default_factory=Usage)
    seconds: float = 0
    answered_by: str = added("")
    passed_over: dict[str, str] = added({})
    more_calls: list[MoreCall] = added([])
    dropped_calls: list[str] = added([])
    routing: Routing | None = added(None)
    """Its scores are under the tools' names."""


class Summarized(Record):
    """Since the last turn, events were folded into the summary, or that failed."""

    kind: Literal["summarized"] = "summarized"
    events: int
    summary: str = ""
    error: str | None = None
    answered_by: str = ""
    usage: Usage = Field(default_factory=Usage)


class Ran(Record):
    """An action was called, or refused: for a tool, a `run` statement, a check or a guard."""

    kind: Literal["ran"] = "ran"
    name: str
    target: str
    parameters: Json = {}
    outputs: Any = None
    failure: Failure | None = None
    simulated: bool = False
    seconds: float = 0
    attempts: list[Failure | None] = added([])
    """If there were several: how each one failed, or None for one that did not."""
    consent: Consent | None = added(None)
    """It is never clipped."""
    usage: Usage | None = added(None)
    """That of a `prompt` binding, if its model is named or the agent has a budget."""
    answered_by: str = added("")
    background: Literal["started", "ended"] | None = added(None)
    """A call in the background has two entries, in different turns."""


class Changed(Record):
    """A variable took a new value."""

    kind: Literal["changed"] = "changed"
    variable: str
    before: Any = None
    after: Any = None


class Crashed(Record):
    """The turn failed by a bug of turnstep's. The worker's log has the traceback."""

    kind: Literal["crashed"] = "crashed"
    error: str
    """The exception's type."""


TraceEntry = Annotated[Entered | Selected | Ran | Changed | Crashed | Summarized, Field(discriminator="kind")]
_KINDS = {entry.model_fields["kind"].default for entry in get_args(get_args(TraceEntry)[0])}


def known_entries(trace: list[Any]) -> list[Any]:
    """A stored trace, less the kinds that a later release has added."""
    return [entry for entry in trace if not isinstance(entry, dict) or entry.get("kind") in _KINDS]
