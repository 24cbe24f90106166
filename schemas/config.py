"""The contents of `turnstep.toml`. An editor shows the docstring under a field as its key's description."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_serializer, field_validator, model_validator

from turnstep.schemas.answers import words_of
from turnstep.schemas.bindings import Binding, Seconds
from turnstep.schemas.frozen import Duration, Frozen, Json, added
from turnstep.schemas.selection import ModelOptions, uses_embeddings

Api = Literal["responses", "chat", "json"]


class TopicSettings(ModelOptions):
    """Step options for one topic. Those that are set win over the agent's."""

    examples: list[str] = []
    """Things a user might say that belong to the topic. Agent Script has no field for them."""


class AgentSettings(ModelOptions):
    """Step options and limits for an agent's conversations."""

    max_history_events: int | None = Field(default=50, ge=1)
    """How many of the newest events the model sees. Once set, even to 50, the window slides and does not step."""
    topics: dict[str, TopicSettings] = {}
    """Options and examples for single topics, by the topic's name."""
    max_model_calls: int = Field(default=20, ge=1, le=200)
    """The most model calls in one turn."""
    max_transitions: int = Field(default=20, ge=1, le=200)
    """The most moves between topics in one turn."""
    max_turns_per_run: int = Field(default=200, ge=1, le=1000)
    """The workflow continues as new after this many turns, or sooner if Temporal suggests it."""
    idle_seconds: Duration = Field(default=7 * 24 * 3600, gt=0)
    """A conversation ends after this many seconds with no request."""
    confirm_seconds: Duration = Field(default=15 * 60, gt=0)
    """How many seconds a question waits for its yes or no."""
    lean: bool = False
    """Select in a local activity, and keep the prompt out of history."""
    yes_words: list[str] = added(["yes"], format=2)
    """The words or phrases that answer a question with yes."""
    no_words: list[str] = added(["no"], format=2)
    """The words or phrases that answer a question with no."""
    polite_words: list[str] = added(["please", "thanks", "thank you"], format=2)
    """The words or phrases that may stand beside a yes."""
    waiting_message: str = added("This needs the approval of our staff, and is waiting for it.", format=2)
    """What the customer is told while a question waits for staff."""
    input_guard: str | None = added(None, format=2)
    """A binding that gets each message before the model does, and may change or refuse it."""
    output_guard: str | None = added(None, format=2)
    """A binding that gets each reply before the customer does, and may change or refuse it."""
    on_waiting: str | None = added(None, format=2)
    """A binding that is run when a conversation begins to wait for staff."""
    max_turn_tokens: Annotated[int, Field(ge=1)] | None = added(None, format=2)
    """A turn fails once it has spent more tokens than this."""
    max_conversation_tokens: Annotated[int, Field(ge=1)] | None = added(None, format=2)
    """Turns fail once their conversation has spent more tokens than this."""
    max_wait_seconds: Annotated[Duration, Field(ge=0.001)] | None = added(None, format=2)
    """How long one selection may take, with all its retries."""
    summarize: bool | Annotated[str, Field(min_length=1)] = added(False, format=2)
    """Fold what leaves the window into a summary. A name chooses the model that writes it."""

    @model_validator(mode="after")
    def _answers_are_clear(self) -> Self:
        yes, no, polite = ({*map(words_of, each)} for each in (self.yes_words, self.no_words, self.polite_words))
        if not (yes and no) or "" in yes | no | polite:
            raise ValueError("`yes_words` and `no_words` each need a word, and no word may be blank")
        if both := no & (yes | polite):
            raise ValueError(f'"{min(both)}" is in `no_words`, so it cannot also be part of a yes')
        return self


def embeds(agent: AgentSettings) -> bool:
    """Whether it, or one of its topics, uses embeddings."""
    return any(map(uses_embeddings, [agent, *agent.topics.values()]))


def window_steps_in(agent: AgentSettings, topic: str) -> bool:
    tables = filter(None, [agent, agent.topics.get(topic)])
    return not any("max_history_events" in table.model_fields_set for table in tables)


def bindings_of(agent: AgentSettings) -> list[str]:
    return [name for name in (agent.input_guard, agent.output_guard, agent.on_waiting) if name]


References = Annotated[
    list[str],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value, json_schema_input_type=list[str] | str),
]


class ModelSettings(Frozen):
    """A table `[models.NAME]`. `${NAME}` takes an environment variable in its address, key, headers and `model`."""

    base_url: str | None = Field(default=None, min_length=1, repr=False)
    """The address before `/chat/completions` or `/responses`. Unset, it is the default provider, with its key."""
    api_key: str | None = Field(default=None, repr=False)
    """The key for `base_url`, sent as a bearer token. Write `${NAME}` to take it from the environment."""
    model: str | None = Field(default=None, min_length=1)
    """What the provider calls the model. Unset, it is the table's name."""
    api: Api | None = None
    """Responses, Chat Completions, or constrained JSON for a model that has no tool calls of its own."""
    headers: dict[str, str] = Field(default={}, repr=False)
    """Headers that are sent with every request."""
    extra_body: Json = {}
    """Keys that are added to every request's body, such as `top_p`."""
    fallback: References = []
    """The models to ask when this one is down, in order."""
    timeout_seconds: Duration | None = Field(default=None, gt=0)
    """How long one call may take. Unset, it is `TURNSTEP_MODEL_TIMEOUT_SECONDS`."""
    calls_per_second: float | None = Field(default=None, gt=0)
    """The most calls of this model that one process makes in a second."""
    input_price: float | None = Field(default=None, ge=0, le=1e12)
    """The price of a million input tokens, in any one currency."""
    output_price: float | None = Field(default=None, ge=0, le=1e12)
    """The price of a million output tokens."""
    cached_input_price: float | None = Field(default=None, ge=0, le=1e12)
    """The price of a million input tokens that the provider's prompt cache served. Unset, it is `input_price`."""
    prompt_cache_key: bool | None = None
    """Whether requests name their conversation to the provider's prompt cache. Unset, it depends on the provider."""
    thinks: bool = False
    """Its text begins with thinking that has only a closing tag, so none is shown before that tag."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.api_key and not self.base_url:
            raise ValueError("`api_key` needs a `base_url`, since a key goes only to the address that it is given for")
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("give both `input_price` and `output_price`, or neither")
        if self.cached_input_price is not None and self.input_price is None:
            raise ValueError("`cached_input_price` needs `input_price` and `output_price`")
        if ours := self.extra_body.keys() & {"model", "messages", "input", "tools", "tool_choice", "stream"}:
            raise ValueError(f"`extra_body` cannot hold `{min(ours)}`, which turnstep writes")
        try:
            json.dumps(self.extra_body, allow_nan=False)
        except (TypeError, ValueError):
            raise ValueError("`extra_body` must be JSON, which has no dates and no infinite numbers") from None
        return self


Text = Annotated[str, Field(min_length=1)]


class SalesforceSettings(Frozen):
    """The table `[salesforce]`. `${NAME}` takes an environment variable in all that says how to sign in."""

    url: Text | None = None
    """The org's My Domain, with `https://`."""
    client_id: Text | None = None
    """The consumer key of the app that signs in."""
    client_secret: Text | None = Field(default=None, repr=False)
    """The app's consumer secret, to sign in with client credentials."""
    username: Text | None = None
    """The user whom a private key signs in."""
    private_key: Text | None = Field(default=None, repr=False)
    """An RSA key in PEM with no passphrase, to sign in with a JWT."""
    private_key_file: Text | None = None
    """The path of an RSA key in PEM, from this file's folder, to sign in with a JWT."""
    audience: Text | None = None
    """The JWT's audience. Unset, it is the address for signing in to a sandbox or production, as `url` suggests."""
    alias: Text | None = None
    """An org that the `sf` command has signed in to."""
    api_version: str | None = None
    """The version of Salesforce's API. Unset, it is the project's `sourceApiVersion`, if there is one."""
    timeout: Seconds = 60
    """Seconds for a call whose binding sets no `timeout`."""

    @field_validator("api_version", mode="before", json_schema_input_type=str | float)
    @classmethod
    def _is_version(cls, version: Any) -> Any:
        if version is not None and not re.fullmatch(r"[1-9]\d{1,2}(\.0)?", version := str(version).removeprefix("v")):
            raise ValueError('must be a version of the API, such as "66.0"')
        return version

    @model_validator(mode="after")
    def _signs_in_one_way(self) -> Self:
        given = {name for name, value in self if value is not None} - {"api_version", "timeout"}
        with_key = {"url", "client_id", "username"}
        ways = {
            "client_secret": {"url", "client_id"},
            "private_key": with_key,
            "private_key_file": with_key,
            "alias": set(),
        }
        if len(chosen := given & ways.keys()) != 1:
            raise ValueError("give one of `client_secret`, `private_key`, `private_key_file` and `alias`, to sign in")
        needs = ways[way := chosen.pop()]
        if missing := needs - given:
            raise ValueError(f"`{way}` needs `{'` and `'.join(sorted(missing))}`")
        if spare := given - needs - {way} - ({"audience"} if needs is with_key else set()):
            raise ValueError(f"`{min(spare)}` is not used with `{way}`; remove it")
        return self


class CheckSettings(Frozen):
    """The table `[check]`."""

    disable: list[str] = []
    """The codes of the warnings that `turnstep check` leaves out."""


class Config(Frozen):
    """What a worker runs."""

    file: Path | None = None
    """Where this was read from. It is not a key of the file."""
    agents: References = []
    """The agents to serve: `.agent` files and `module:attribute` references."""
    modules: dict[str, References] = {}
    """By module id: Python modules, for all their `@action` functions, or single `module:function`s."""
    bindings: dict[str, Binding] = {}
    """What runs for each target, by its name."""
    agent: dict[str, AgentSettings] = {}
    """Options and limits for each agent's conversations, by the agent's name."""
    check: CheckSettings = Field(default_factory=CheckSettings)
    """Settings for `turnstep check`."""
    models: dict[str, ModelSettings] = {}
    """Models with an address, a key, prices or a fallback of their own, by the name that `model_name` gives."""
    salesforce: SalesforceSettings | None = None
    """The org in which a target runs that has no binding of its own."""

    @field_validator("bindings", mode="before")
    @classmethod
    def _of_their_kinds(cls, bindings: Any) -> Any:
        return {name: _of_its_kind(each) for name, each in bindings.items()} if isinstance(bindings, dict) else bindings

    @field_serializer("bindings")
    def _with_their_own_keys(self, bindings: dict[str, Binding]) -> dict[str, Any]:
        return bindings

    @property
    def folder(self) -> Path:
        """What paths and imports are relative to."""
        return self.file.absolute().parent if self.file else Path.cwd()


def _of_its_kind(binding: Any) -> Any:
    """A binding may be given as its table."""
    if not isinstance(binding, dict):
        return binding
    for model in Binding.__subclasses__():
        if model.model_fields["kind"].default == binding.get("kind"):
            return model.model_validate(binding)
    raise ValueError(f"no kind of binding {binding.get('kind')!r} has been imported")
