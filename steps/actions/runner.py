"""What a kind of binding implements, and the table of kinds."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from turnstep.schemas.bindings import Binding, Terms
from turnstep.schemas.calls import Call, Callee, Plan
from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import Selection, SelectionRequest
from turnstep.steps.config.references import ConfigError, Place, Variables

if TYPE_CHECKING:
    from turnstep.steps.salesforce.org import Org

B = TypeVar("B", bound=Binding)
Select = Callable[[SelectionRequest], Awaitable[Selection]]

GROUP = "turnstep.bindings"
# Not in the package's metadata, which an editable install does not keep up to date.
_OURS = {
    "activity": "temporal:ActivityRunner",
    "http": "http:HttpRunner",
    "mcp": "mcp:McpRunner",
    "prompt": "prompt:PromptRunner",
    "python": "python:PythonRunner",
    "salesforce": "salesforce:SalesforceRunner",
    "workflow": "temporal:WorkflowRunner",
}


@dataclass(frozen=True)
class Context:
    """What the runners of one worker share."""

    folder: Path
    variables: Variables
    select: Select | None = None
    org: "Org | None" = None


@dataclass
class Module:
    """The actions of a binding that stands for several. They are known once it has connected."""

    only: list[str] | None
    actions: "dict[str, Runner[Any]] | None" = None


class Runner(Generic[B]):
    """Runs one binding. A subclass named by the entry point group `turnstep.bindings` adds a kind.

    `turnstep check` builds runners too, so nothing before `prepare` may need a secret or a connection.
    """

    binding_type: ClassVar[type[Binding]]

    def __init__(self, binding: B, place: Place, context: Context) -> None:
        self.binding, self.place, self.context = binding, place, context
        self.variables = Variables(within=context.variables)  # Only its own secrets are looked for in its results.
        self.callee: Callee | None = None  # Set where the workflow makes the call itself, so that `run` is never used.
        self.module: Module | None = None
        self.input_types: dict[str, object] = {}  # Two runners that give an input one type settle it alike.
        defaults = self.defaults()
        timeout = usual_timeout(background=binding.background or bool(defaults.get("background")))
        self.terms = binding.over(Terms.model_validate({"attempts": 1, "timeout": timeout, **defaults}))

    def defaults(self) -> Json:
        """Values for the common keys that the binding leaves unset. Raise `self.error` to refuse the binding."""
        return {}

    def prepare(self) -> None:
        """Read the environment, when the worker is built."""

    async def connect(self) -> None:
        """Open what must be open before the worker takes a task."""

    def check(self, inputs: Json) -> None:
        """Refuse, with `ActionFailed`, inputs that the schema lets through and the binding cannot take."""

    def settle(self, inputs: Json) -> Json:
        """The inputs as `run` will use them, if it changes any. That is what a person is asked about."""
        return inputs

    async def run(self, call: Call, attempt: int) -> Any:
        """Make one attempt, and return its raw payload. Raises `ActionFailed` or `Unanswered`."""
        raise LookupError(f"{self.place.key} became a binding of kind {self.binding.kind} while a call was in progress")

    async def close(self) -> None:
        """Let go of any connection. The runner may be used again."""

    def fill(self, key: str, text: str) -> str:
        """Replace each `${NAME}` in the value of a key. The values are then redacted from whatever comes back."""
        return self.variables.fill(text, self.place / key)

    def error(self, key: str, cause: str) -> ConfigError:
        """An error that names the file, the binding and one of its keys."""
        return (self.place / key).error(cause)


def usual_timeout(*, background: bool, otherwise: float = 30) -> float:
    """For an attempt of a binding that sets none."""
    return 3600 if background else otherwise


def plan_of(runner: Runner[Any]) -> Plan:
    """What is the same for every call."""
    terms = runner.terms
    return Plan(
        kind=runner.binding.kind,
        attempts=terms.attempts or 1,
        timeout=terms.timeout,
        start_timeout=terms.start_timeout,
        repeatable=bool(terms.repeatable),
        callee=runner.callee,
    )


def runner_type(kind: object, place: Place) -> type[Runner[Any]]:
    """Only the kinds that are used are imported, so a broken package stops no one else."""
    known = ", ".join(sorted(_kinds().names))
    if kind is None:
        raise place.error(f'missing; use one of {known} (a name with a dot needs quotes, as in [bindings."a.b"])')
    references = {entry.value: entry for entry in _kinds().select(name=str(kind))}
    if len(references) != 1:
        rivals = f'the kind "{kind}" is both {" and ".join(references)}; uninstall one'
        raise place.error(rivals if references else f'unknown kind "{kind}"; use one of {known}')
    [(reference, entry)] = references.items()
    try:
        runner: type[Runner[Any]] = entry.load()
        if not issubclass(runner, Runner) or runner.binding_type.model_fields["kind"].default != kind:
            raise TypeError(f'it must be a Runner whose binding_type has the kind "{kind}"')
    except Exception as error:
        raise place.error(f"cannot load {reference}: {type(error).__name__}: {error}") from error
    return runner


@cache
def _kinds() -> EntryPoints:
    ours = (EntryPoint(kind, f"turnstep.steps.actions.kinds.{runner}", GROUP) for kind, runner in _OURS.items())
    return EntryPoints([*ours, *entry_points(group=GROUP)])
