"""Running statements."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, assert_never

from turnstep.schemas.events import ActionEvent
from turnstep.schemas.statements import Collect, If, Instruct, Placed, Run, Set, Statement, Transition
from turnstep.schemas.trace import Changed
from turnstep.workflows.turn import variables
from turnstep.workflows.turn.effects import TurnFailed
from turnstep.workflows.turn.expressions import EvaluationError, Scope, evaluate, render
from turnstep.workflows.turn.invoke import DECLINED, Invocation, invoke
from turnstep.workflows.turn.program import CompiledTopic
from turnstep.workflows.turn.state import Turn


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

    turn: Turn
    topic: CompiledTopic
    outputs: Any = None
    in_tool: bool = False
    """In a tool's callbacks, a transition is noted and the statements go on."""
    lines: list[str] = field(default_factory=list)
    missing: Collect | None = None
    """The first `collect` that is still unanswered, and where its question belongs in the prompt."""
    missing_at: int = 0
    moved: str | None = None

    @property
    def scope(self) -> Scope:
        return variables.scope(self.turn.memory, self.outputs)

    async def run(self, statements: list[Statement]) -> str | None:
        """Return where a transition leads, if one was reached."""
        for statement in statements:
            if self.moved and not self.in_tool:
                break
            with located(statement):
                await self._execute(statement)
        return self.moved

    def assign(self, variable: str, value: Any) -> None:
        before = self.turn.memory.variables.get(variable)
        variables.write(self.turn.memory, {variable: value})
        if value != before:
            self.turn.effects.emit(Changed(variable=variable, before=before, after=value))

    def prompt(self) -> str:
        """What the statements built. While a variable is to be asked for, the next turn starts in this topic."""
        lines, name, memory = list(self.lines), self.topic.name, self.turn.memory
        if self.missing and name not in self.turn.cancelled_collects:
            memory.collecting = (name, self.missing.variable)
            with located(self.missing):
                message = render(self.missing.message, self.scope)
            store = f"If the user has given {self.missing.variable}, store it with capture_{name}_fields."
            lines.insert(self.missing_at, f"{store} Otherwise ask exactly this, word for word: {message}")
        elif memory.collecting and memory.collecting[0] == name:
            memory.collecting = None
        return "\n".join(filter(None, lines))

    async def _execute(self, statement: Statement) -> None:
        match statement:
            case Instruct():
                self.lines.append(render(statement.text, self.scope))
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
                    self.missing, self.missing_at = statement, len(self.lines)
            case _:
                assert_never(statement)

    async def _run_action(self, statement: Run) -> None:
        if (action := self.topic.actions.get(statement.action)) is None:
            raise TurnFailed(f'a connected agent has no action "{statement.action}" to run')
        event = ActionEvent(module_id=self.topic.name, action_id=action.name)
        outcome = await invoke(self.turn, Invocation(action, "script", event, self.scope, statement.bound))
        if outcome.failure == DECLINED:
            return
        if outcome.failure:
            raise TurnFailed(f'action "{action.name}" failed ({outcome.failure.kind}): {outcome.failure.message}')
        own, self.outputs = self.outputs, outcome.result
        await self.run(statement.then)
        if self.in_tool and isinstance(own, dict):  # past a chained action's block, the tool's own outputs win again
            self.outputs = (self.outputs if isinstance(self.outputs, dict) else {}) | own

    def _is_missing(self, statement: Collect) -> bool:
        values = self.turn.memory.variables
        others = self.topic.alternatives.get(id(statement), [])
        return not any(all(values.get(name) is not None for name in names) for names in [[statement.variable], *others])
