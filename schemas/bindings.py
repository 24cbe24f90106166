"""A binding says what runs for a name: one table of `[bindings]` in the configuration."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, TypeAdapter, field_validator, model_validator

from turnstep.schemas.consent import Approver
from turnstep.schemas.frozen import Frozen, Json, added
from turnstep.schemas.selection import ModelOptions
from turnstep.schemas.value_types import SCALARS, item_type

YEAR = 365 * 24 * 3600

Seconds = Annotated[float, Field(gt=0, le=10 * YEAR, strict=True)]


class OutputField(Frozen):
    """How one output is read from a raw payload."""

    path: str | None = None
    """A JMESPath. Unset, it is the output's own name."""
    values: Json | None = None
    """What each raw value stands for."""
    type: str = "object"
    default: Any = None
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


OutputFields = dict[
    str, Annotated[OutputField, BeforeValidator(lambda field: {"path": field} if isinstance(field, str) else field)]
]


class Terms(Frozen):
    """What any kind of binding can say about its calls. Each kind has defaults for what is unset."""

    description: str | None = None
    parameters: Json | None = None
    """A JSON Schema for the inputs."""
    outputs: OutputFields = {}
    examples: list[str] = []
    requires: list[str] = []
    confirm: bool | str = False
    """A call needs a yes: always, or when this Agent Script expression is true or fails."""
    check: str | None = added(None)
    """A binding that gets the same inputs first. If it fails, the call is refused."""
    question: str | None = added(None)
    """A template for what the approver is asked."""
    approver: Approver = added("user")
    read_only: bool | None = added(None)
    """It changes nothing, and so is also `repeatable`."""
    untrusted: bool = added(False)
    """Its results may hold text written by strangers."""
    guarded: bool | list[str] = added(False)
    """Inputs that need a yes if they could have come from untrusted text."""
    timeout: Seconds | None = None
    """For one attempt."""
    start_timeout: Seconds = 60
    """How long an attempt may wait for a worker."""
    attempts: int | None = Field(default=None, ge=1, le=100, strict=True)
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


class PythonBinding(Binding):
    """A typed function."""

    kind: Literal["python"] = "python"
    function: str | Callable[..., Any]
    """The function, or its `module:attribute`."""


class HttpBinding(Binding):
    """A JSON endpoint."""

    kind: Literal["http"] = "http"
    url: str
    """`{name}` takes an input, in the path or query only. `${NAME}` takes an environment variable."""
    method: Annotated[
        Literal["GET", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(lambda method: str(method).upper())
    ] = "POST"
    query: list[str] = []
    """Inputs that go in the query. With GET and DELETE, all that the URL leaves over do."""
    headers: dict[str, str] = Field(default={}, repr=False)


class WorkflowBinding(Binding):
    """A smart chain: a child workflow, whose output's `text` is the result."""

    kind: Literal["workflow"] = "workflow"
    workflow: str = Field(min_length=1)
    task_queue: str | None = Field(default=None, min_length=1)


class ActivityBinding(Binding):
    """An existing activity, in any language."""

    kind: Literal["activity"] = "activity"
    activity: str = Field(min_length=1)
    task_queue: str | None = Field(default=None, min_length=1)
    arguments: list[str] | None = None
    """Inputs to pass as positional arguments. Unset, they all go as one object."""


class McpBinding(Binding):
    """An MCP server, whose tools become a module."""

    kind: Literal["mcp"] = "mcp"
    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = Field(default={}, repr=False)
    url: str | None = None
    headers: dict[str, str] = Field(default={}, repr=False)
    only: list[str] | None = None
    """The tools to take. Unset, it is all of them."""
    tools: dict[str, Terms] = {}
    """Terms for single tools, which win over the binding's."""
    tool: str | None = None
    """Bind the name to this one tool, and make no module."""

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either `command` (stdio) or `url` (streamable HTTP)")
        if (self.url and (self.args or self.env)) or (self.command and self.headers):
            raise ValueError("`args` and `env` go with `command`, and `headers` with `url`")
        return self


class PromptBinding(Binding):
    """A template over the inputs, answered by the model."""

    kind: Literal["prompt"] = "prompt"
    template: str = Field(min_length=1)
    options: ModelOptions = Field(default_factory=ModelOptions)
