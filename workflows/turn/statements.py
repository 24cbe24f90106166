"""Running statements."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, assert_never

from turnstep.schemas.events import ActionEvent
from turnstep.schemas.statements import Collect, If, Instruct, Placed, Run, Set, Statement, Transition
from turnstep.schemas.trace import Changed
from turnstep.workflows.turn import collect, variables
from turnstep.workflows.turn.effects import TurnFailed
from turnstep.workflows.turn.expressions import EvaluationError, Scope, evaluate, render
from turnstep.workflows.turn.invoke import Caller, arguments
from turnstep.workflows.turn.program import ReadyTopic
from turnstep.workflows.turn.report import clip


@contextmanager
def located(place: Placed, what: str = "") -> Iterator[None]:
    """Fail the turn on a mistake of the script's, and say where it is."""
    try:
        yield
    except (EvaluationError, variables.InvalidVariables) as error:
        raise TurnFailed(": ".join(filter(None, [place.at and f"line {place.at[0]}", what, str(error)]))) from None


@dataclass
class Procedure:
    """One pass over some statements, and what it leaves behind."""

    caller: Caller
    ready: ReadyTopic | None
    """The topic whose actions `run` may call. A connected agent's statements have none."""
    outputs: Any = None
    in_tool: bool = False
    """In a tool's callbacks, a transition is noted and the statements go on."""
    prompt: list[str] = field(default_factory=list)
    missing: Collect | None = None
    """The first `collect` that is still unanswered, and where its question belongs in the prompt."""
    missing_at: int = 0
    moved: str | None = None

    @property
    def scope(self) -> Scope:
        return variables.scope(self.caller.memory, self.outputs)

    async def run(self, statements: list[Statement]) -> str | None:
        """Return where a transition leads, if one was reached."""
        for statement in statements:
            if self.moved and not self.in_tool:
                break
            with located(statement):
                await self._execute(statement)
        return self.moved

    def assign(self, variable: str, value: Any) -> None:
        before = self.caller.memory.variables.get(variable)
        variables.write(self.caller.memory, {variable: value})
        if value != before:
            self.caller.report.note(Changed(variable=variable, before=clip(before), after=clip(value)))

    async def _execute(self, statement: Statement) -> None:
        match statement:
            case Instruct():
                self.prompt.append(render(statement.text, self.scope))
            case Set():
                self.assign(statement.variable, evaluate(statement.value, self.scope))
            case If():
                chosen = (branch.body for branch in statement.branches if evaluate(branch.condition, self.scope))
                await self.run(next(chosen, statement.otherwise))
            case Run():
                await self._run_action(statement)
            case Transition():
                self.moved = self.moved or statement.to
            case Collect():
                if self.missing is None and self._is_missing(statement):
                    self.missing, self.missing_at = statement, len(self.prompt)
            case _:
                assert_never(statement)

    async def _run_action(self, statement: Run) -> None:
        if self.ready is None:
            raise TurnFailed(f'a connected agent has no action "{statement.action}" to run')
        action = self.ready.actions[statement.action]
        parameters = arguments(action, statement.bound, self.scope, {})
        event = ActionEvent(module_id=self.ready.topic.name, action_id=action.name)
        if not await self.caller.permitted(action, parameters, event):
            return
        outcome = await self.caller.call(action, action.name, parameters)
        if outcome.failure:
            raise TurnFailed(f'action "{action.name}" failed ({outcome.failure.kind}): {outcome.failure.message}')
        own, self.outputs = self.outputs, outcome.result
        await self.run(statement.then)
        if self.in_tool and isinstance(own, dict):  # past a chained action's block, the tool's own outputs win again
            self.outputs = (self.outputs if isinstance(self.outputs, dict) else {}) | own

    def _is_missing(self, statement: Collect) -> bool:
        values = self.caller.memory.variables
        others = self.ready.alternatives.get(id(statement), []) if self.ready else []
        return not any(all(values.get(name) is not None for name in names) for names in [[statement.variable], *others])

    def text(self, *, ask: bool) -> str:
        """The prompt that the statements built, with the question for a missing variable if `ask`."""
        pieces = list(self.prompt)
        if ask and self.missing and self.ready:
            with located(self.missing):
                message = render(self.missing.message, self.scope)
            pieces.insert(self.missing_at, collect.question(self.missing.variable, message, self.ready.topic.name))
        return "\n".join(filter(None, pieces))
