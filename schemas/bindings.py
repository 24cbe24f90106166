"""A binding says what runs for a name: one table of `[bindings]` in the configuration."""

import json
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    TypeAdapter,
    WithJsonSchema,
    field_validator,
    model_validator,
)
from pydantic_core import to_jsonable_python

from turnstep.schemas.consent import Approver
from turnstep.schemas.events import Failure, FailureKind
from turnstep.schemas.frozen import Frozen, Json, added
from turnstep.schemas.selection import ModelOptions
from turnstep.schemas.value_types import SCALARS, item_type

YEAR = 365 * 24 * 3600


def _is_duration(seconds: float) -> float:
    """Less than a millisecond can round to zero, which Temporal takes for no time-out at all."""
    if not 0.001 <= seconds <= 10 * YEAR:
        raise ValueError(f"must be from 0.001 to {10 * YEAR} seconds, which is ten years")
    return seconds


Seconds = Annotated[
    float,
    Field(strict=True),
    AfterValidator(_is_duration),
    WithJsonSchema({"type": "number", "minimum": 0.001, "maximum": 10 * YEAR}),
]


def _is_json(value: Any) -> Any:
    """TOML has values that JSON lacks."""
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("must be JSON, which has no inf or nan, and has dates only in quotes") from None
    return value


class OutputField(Frozen):
    """How one output is read from a raw payload."""

    path: str | None = None
    """A JMESPath into the result. Unset, it is the output's own name."""
    values: Json | None = None
    """What each raw value stands for."""
    type: str = "object"
    """An Agent Script type to convert to, such as `number`, `boolean`, `date` or `list[string]`."""
    default: Any = None
    """What stands in for a value that is missing, null or unusable."""
    required: bool = True
    """Without a usable value or a default, the call fails. Otherwise the output is left out."""

    @field_validator("type")
    @classmethod
    def _is_known(cls, name: str) -> str:
        inner = name
        while item := item_type(inner):
            inner = item
        if inner not in SCALARS:
            raise ValueError(f'no type "{name}"; use one of {", ".join(SCALARS)} or list[…]')
        return name


def _with_path(field: Any) -> Any:
    """A path alone may stand for an output."""
    return {"path": field} if isinstance(field, str) else field


OutputFields = dict[str, Annotated[OutputField, BeforeValidator(_with_path, json_schema_input_type=OutputField | str)]]


class FailureRule(Frozen):
    """The failure that an HTTP status, or the type of a callee's error, stands for."""

    kind: FailureKind
    """`ask_user` if the inputs are wrong, `retry_later` for a passing fault, `escalate` if a person is needed."""
    message: str | None = Field(default=None, min_length=1)
    """What the model is told. Unset, it is the service's own message."""
    outcome_unknown: bool | None = None
    """Whether the call may have taken effect. Unset, one that would be in doubt without this rule stays so."""

    @model_validator(mode="after")
    def _doubt_needs_a_person(self) -> Self:
        if self.outcome_unknown and self.kind != "escalate":
            raise ValueError('an unknown outcome needs a person, so its kind is "escalate"')
        return self

    @property
    def settles_doubt(self) -> bool:
        return self.outcome_unknown is not None

    def failure(self, said: str) -> Failure:
        return Failure(kind=self.kind, message=self.message or said, outcome_unknown=bool(self.outcome_unknown))


def _in_full(rules: Any) -> Any:
    """A kind alone may stand for a rule, and in Python a status may be a number."""
    if not isinstance(rules, Mapping):
        return rules
    return {str(key): {"kind": rule} if isinstance(rule, str) else rule for key, rule in rules.items()}


FailureRules = Annotated[
    dict[str, FailureRule], BeforeValidator(_in_full, json_schema_input_type=dict[str, FailureRule | FailureKind])
]


class Terms(Frozen):
    """What any kind of binding can say about its calls. Each kind has defaults for what is unset."""

    description: str | None = None
    """What the model is told about the action."""
    parameters: Json | None = None
    """A JSON Schema for the inputs."""
    outputs: OutputFields = {}
    """The outputs to keep, each with its JMESPath into the result, or with a table that says more."""
    examples: list[str] = []
    """Things a user might say that call for the action."""
    requires: list[str] = []
    """Actions that must have succeeded before this one is offered."""
    confirm: bool | str = False
    """A call needs a yes: always, or when this Agent Script expression is true or fails."""
    check: str | None = added(None)
    """A binding that gets the same inputs first. If it fails, the call is refused."""
    question: str | None = added(None)
    """A template for what the approver is asked."""
    approver: Approver = added("user")
    """Who answers when a call needs a yes."""
    read_only: bool | None = added(None)
    """It changes nothing, and so is also `repeatable`."""
    untrusted: bool = added(False)
    """Its results may hold text written by strangers."""
    guarded: bool | list[str] = added(False)
    """Inputs that need a yes if they could have come from untrusted text."""
    background: bool = added(False)
    """A conversation goes on while it runs, and the agent speaks again when it has ended."""
    timeout: Seconds | None = None
    """Seconds for one attempt."""
    start_timeout: Seconds = 60
    """Seconds that an attempt may wait for a worker."""
    attempts: int | None = Field(default=None, ge=1, le=100, strict=True)
    """How often a call is tried. 1 means at most once."""
    repeatable: bool | None = None
    """Running it twice does no harm, so a call that gets no answer can simply be made again."""

    @field_validator("confirm", mode="before")
    @classmethod
    def _is_flag_or_expression(cls, value: Any) -> Any:
        """A flag may be spelt as text, such as "true"."""
        try:
            return TypeAdapter(bool).validate_python(value)
        except ValueError:
            if isinstance(value, str):
                return value
            raise ValueError("must be true, false, or an expression in quotes") from None

    @field_validator("guarded", mode="before")
    @classmethod
    def _is_flag_or_names(cls, value: Any) -> Any:
        if isinstance(value, bool) or (isinstance(value, list | tuple) and all(type(name) is str for name in value)):
            return value
        raise ValueError('must be true, or a list of inputs such as ["iban"]')

    @model_validator(mode="after")
    def _reads_can_be_repeated(self) -> Self:
        if self.read_only and self.repeatable is False:
            raise ValueError("`read_only` implies `repeatable`; remove one of them")
        return self

    def over(self, defaults: "Terms") -> "Terms":
        """These terms, with `defaults` wherever they say nothing."""
        stated = {
            key: value
            for key, field in Terms.model_fields.items()
            # A kind's model may give a term a default of its own.
            if (value := getattr(self, key)) is not None and (key in self.model_fields_set or value != field.default)
        }
        # Where a default says that it only reads, denying either key takes the other away too.
        if defaults.read_only and False in (stated.get("read_only"), stated.get("repeatable")):
            stated = {"read_only": False, "repeatable": False} | stated
        if stated.get("read_only", defaults.read_only):
            stated["repeatable"] = True
        return defaults.model_copy(update=stated)


class Binding(Terms):
    """A kind of binding is a subclass, which adds its own keys and narrows `kind` to a `Literal` with a default."""

    kind: str
    """What sort of thing runs. Another package may add a kind."""

    @field_validator("parameters")
    @classmethod
    def _numbers_are_finite(cls, schema: Json | None) -> Json | None:
        """A conversation records the schema as JSON, where any other number turns into null."""
        _is_json(to_jsonable_python(schema, serialize_unknown=True))
        return schema


class PythonBinding(Binding):
    """A typed function."""

    kind: Literal["python"] = "python"
    function: str | Callable[..., Any]
    """The function, or its `module:attribute`."""


class HttpBinding(Binding):
    """A JSON endpoint."""

    kind: Literal["http"] = "http"
    url: str
    """`{name}` takes an input, in the path or query only. `${NAME}` takes an environment variable, and
    `{context.name}` one of the host's values; these two also work in the headers and the body."""
    method: Annotated[
        Literal["GET", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(lambda method: str(method).upper())
    ] = "POST"
    """The request's method."""
    query: list[str] = []
    """Inputs that go in the query. With GET and DELETE, all that the URL leaves over do."""
    headers: dict[str, str] = Field(default={}, repr=False)
    """The request's headers. Write `${NAME}` to take a secret from the environment."""
    body: Any = Field(default=None, repr=False)
    """JSON in which `{name}` takes an input. Unset, the body is the inputs that the URL and the query leave over."""
    failures: FailureRules = added({})
    """What a response stands for, by its status, such as `402`, or by its class, such as `4xx`."""

    _body_is_json = field_validator("body")(_is_json)


class WorkflowBinding(Binding):
    """A smart chain: a child workflow, whose output's `text` is the result."""

    kind: Literal["workflow"] = "workflow"
    workflow: str = Field(min_length=1)
    """The workflow's type."""
    task_queue: str | None = Field(default=None, min_length=1)
    """The task queue of the workers that run it. Unset, it is the caller's."""
    failures: FailureRules = added({})
    """What an error of the callee stands for, by the error's type."""


class ActivityBinding(Binding):
    """An existing activity, in any language."""

    kind: Literal["activity"] = "activity"
    activity: str = Field(min_length=1)
    """The activity's name."""
    task_queue: str | None = Field(default=None, min_length=1)
    """The task queue of the workers that run it. Unset, it is the caller's."""
    arguments: list[str] | None = None
    """Inputs to pass as positional arguments. Unset, they all go as one object."""
    failures: FailureRules = added({})
    """What an error of the callee stands for, by the error's type."""


class McpBinding(Binding):
    """An MCP server, whose tools become a module."""

    kind: Literal["mcp"] = "mcp"
    command: str | None = None
    """The program that serves MCP on its standard input and output."""
    args: list[str] = []
    """The arguments of `command`."""
    env: dict[str, str] = Field(default={}, repr=False)
    """Environment variables for `command`."""
    url: str | None = None
    """The address of a server that speaks streamable HTTP, in place of `command`."""
    headers: dict[str, str] = Field(default={}, repr=False)
    """Headers that are sent to `url`."""
    only: list[str] | None = None
    """The tools to take. Unset, it is all of them."""
    tools: dict[str, Terms] = {}
    """Terms for single tools, which win over the binding's."""
    tool: str | None = None
    """Bind the name to this one tool, and make no module."""
    connect_timeout: Seconds = 60
    """How long the server may take to start, and then to list its tools."""

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either `command` (stdio) or `url` (streamable HTTP)")
        if (self.url and (self.args or self.env)) or (self.command and self.headers):
            raise ValueError("`args` and `env` go with `command`, and `headers` with `url`")
        return self


class SalesforceBinding(Binding):
    """An invocable action of the org that `[salesforce]` names."""

    kind: Literal["salesforce"] = "salesforce"
    target: str | None = None
    """What runs in the org, such as `flow://Refund`. Unset, it is the target of the action that is called."""


class PromptBinding(Binding):
    """A template over the inputs, answered by the model."""

    kind: Literal["prompt"] = "prompt"
    template: str = Field(min_length=1)
    """A Jinja template over the inputs, which the model answers."""
    options: ModelOptions = Field(default_factory=ModelOptions)
    """Which model answers, and how."""
