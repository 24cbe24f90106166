"""What the step takes and what it gives."""

import hashlib
import json
from typing import Annotated, Literal, Self

from pydantic import Field

from turnstep.schemas import limits
from turnstep.schemas.events import Event, Ledger, Opaque
from turnstep.schemas.frozen import Frozen, Json, Record, added, skip_unknown_keys

STEP = "conversational_tool_selection"
USER_INTERACTOR = "user_interactor"
SEND_MESSAGE = "send_message"
UNKNOWN_DIGEST = "UnknownDigest"


class CustomAction(Frozen):
    """An action that the model may pick."""

    module_id: str = Field(min_length=1)
    action_id: str = Field(min_length=1)
    description: str
    smart_chain_binding_name: str
    parameters: Json | None = None
    """A JSON Schema for an object. Without one, the action takes no parameters."""
    examples: list[str] = []
    """Things a user might say that call for this action."""
    requires: list[str] = []
    """Action ids or binding names that must have succeeded before this action is offered."""


def digest_of(actions: list[CustomAction]) -> str:
    """The same whatever a converter does to the order of keys, and whatever fields a later release adds."""
    text = json.dumps([action.model_dump(mode="json", exclude_defaults=True) for action in actions], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class ModelOptions(Frozen):
    """The options that a configuration can also set for an agent or a topic."""

    model_name: str | None = Field(default=None, min_length=1)
    temperature: float | None = Field(default=None, ge=0, le=2)
    max_tokens: int | None = Field(default=None, ge=1)
    reasoning_effort: str | None = None
    cache_variants: int = Field(default=1, ge=0)
    max_history_events: int | None = Field(default=None, ge=1)
    shortlist: int | None = Field(default=None, ge=1, le=limits.ACTIONS_OFFERED)
    """Offer only this many actions: those whose words best match the recent conversation."""
    max_history_tokens: Annotated[int, Field(ge=1)] | None = added(None, format=2)
    """Earlier turns are dropped until the history fits, by an estimate. The newest turn is always whole."""
    shortlist_ranking: Literal["bm25", "hybrid"] | None = added(None, format=2)
    """With `hybrid`, embeddings count beside the words."""
    router: Literal["embedding", "model"] | None = added(None, format=2)
    """With `embedding`, a plain choice of an action without parameters is made without the model."""
    router_min_score: Annotated[float, Field(ge=0, le=1)] | None = added(None, format=2)
    router_min_margin: Annotated[float, Field(gt=0, le=1)] | None = added(None, format=2)
    """By how much the best score must lead every other."""


def uses_embeddings(options: ModelOptions) -> bool:
    return options.router == "embedding" or options.shortlist_ranking == "hybrid"


class Options(ModelOptions):
    """How the model is asked, and what it may pick from."""

    custom_actions: list[CustomAction] = []
    disabled_action_ids: list[str] = []
    disabled_module_ids: list[str] = []
    enabled_module_ids: list[str] | None = None
    bound_parameters: Json = {}
    """Values for any action's parameters of these names. The model neither sees nor fills them."""
    include_prompt: bool = True


class SelectionRequest(Frozen):
    """The input of the activity `conversational_tool_selection`."""

    history: list[Event]
    content_template: str
    inputs: Json = {}
    options: Options = Field(default_factory=Options)
    options_template: Json = {}
    ledger: Ledger | None = None
    """What a longer history has established. Unset, it is read from `history`."""
    conversation_id: str | None = None
    """For logs, spans and the provider's prompt cache."""
    actions_digest: str | None = None
    """Set by a conversation. Beside `custom_actions` it has the worker keep them, and alone it stands for them."""
    draft_name: Annotated[str, Field(min_length=1, max_length=limits.MESSAGE_ID_BYTES)] | None = added(None)
    """With a name, the reply can be read while it is written, by `follow_draft`. Use a new one for each reply."""


class Usage(Record):
    """Tokens spent."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = added(None)
    """By the prices of a named model, if it has any."""
    cached_tokens: int = added(0)
    """Those of `input_tokens` that the provider's prompt cache served."""

    def __add__(self, other: Self) -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cost=other.cost if self.cost is None else self.cost + (other.cost or 0),
        )


class Shortlist(Record):
    """What the option `shortlist` did. Its size does not grow with the catalogue's."""

    offered: list[str]
    """Each as `module_id.action_id`, the best match first."""
    left_out: int
    runners_up: list[str]
    """The best few of those left out."""
    no_embeddings: str = added("")
    """Why a hybrid ranking went by words alone, if it did."""


class Routing(Record):
    """What the option `router` did."""

    decided_by: Literal["router", "model"] = "model"
    scores: dict[str, float] = {}
    """The best few, each under `module_id.action_id`. An unrelated message scores about 0, and none more than 1."""
    reason: str = ""
    """Why the choice was left to the model."""

    def best_first(self) -> list[tuple[str, float]]:
        """A converter may have sorted the keys."""
        return sorted(self.scores.items(), key=lambda pair: -pair[1])


class Pick(Record):
    """One action, with valid parameters."""

    module_id: str
    action_id: str
    parameters: Json = {}
    smart_chain_binding_name: str | None = None
    bound: list[str] = []
    """The parameters that came from `bound_parameters`. The action's event leaves them out."""


class Selection(Pick):
    """The output of the activity `conversational_tool_selection`: one action with valid parameters, or a reply."""

    text: str = ""
    prompt: str = ""
    """The JSON text of the request body that gave this answer."""
    withheld: dict[str, str] = {}
    """Actions that the ledger kept from the model, by action id, with the reason."""
    shortlist: Shortlist | None = None
    """Set if the option `shortlist` left any action out."""
    opaque: Opaque | None = None
    model_name: str = ""
    usage: Usage = Field(default_factory=Usage)
    finish_reason: str | None = None
    repairs: int = 0
    cached: bool = False
    answered_by: str = added("")
    """The named model that answered: `model_name`, or one of its fall-backs."""
    passed_over: dict[str, str] = added({})
    """The models before it, each with why it gave no answer."""
    more_calls: list[Pick] = added([])
    """The further valid calls of the same answer. Each can be given to `run_action`."""
    dropped_calls: list[str] = added([])
    """Why any other call of the answer is not among them."""
    routing: Routing | None = added(None)
    """Set if the option `router` is `embedding`."""

    _stored = skip_unknown_keys("opaque")

    @property
    def is_reply(self) -> bool:
        return (self.module_id, self.action_id) == (USER_INTERACTOR, SEND_MESSAGE)


def is_routed(selection: Selection) -> bool:
    """Whether the router decided, so that no model was asked."""
    return selection.routing is not None and selection.routing.decided_by == "router"
