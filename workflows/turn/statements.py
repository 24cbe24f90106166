"""Running statements."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, assert_never

from turnstep.schemas.calls import Outcome
from turnstep.schemas.events import ActionEvent
from turnstep.schemas.expressions import Expression, references
from turnstep.schemas.frozen import Json
from turnstep.schemas.statements import Collect, If, Instruct, Placed, Run, Set, Statement, Transition, walk
from turnstep.schemas.trace import Changed
from turnstep.workflows.turn import provenance, variables
from turnstep.workflows.turn.effects import TurnFailed
from turnstep.workflows.turn.expressions import EvaluationError, Scope, evaluate, render
from turnstep.workflows.turn.invocation import Condition, Invocation
from turnstep.workflows.turn.invoke import invoke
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
    inputs: Json = field(default_factory=dict)
    """What the tool's call was given, which a `set` can read."""
    doubted: Collection[str] = ()
    """Those inputs that count as the model's own word."""
    chained: dict[str, Json] = field(default_factory=dict)
    """By action, what the model gave for the runs here."""
    lines: list[str] = field(default_factory=list)
    missing: Collect | None = None
    """The first `collect` that is still unanswered, and where its question belongs in the prompt."""
    missing_at: int = 0
    moved: str | None = None

    @property
    def scope(self) -> Scope:
        return variables.scope(self.turn.memory, self.outputs)

    def follow(self, call: Invocation, outcome: Outcome) -> None:
        """Make these the callbacks of a call that has just ended."""
        self.outputs, self.inputs, self.chained = outcome.result, call.inputs, call.chained or {}
        self.doubted = provenance.doubted(self.turn.memory, call)

    async def run(self, statements: list[Statement]) -> str | None:
        """Return where a transition leads, if one was reached."""
        for statement in statements:
            if self.moved and not self.in_tool:
                break
            with located(statement):
                await self._execute(statement)
        return self.moved

    @contextmanager
    def behind(self, conditions: list[Condition]) -> Iterator[None]:
        """A yes for a call in the block, or in a topic that it moves to, holds only while these do."""
        outside = len(self.turn.conditions)
        self.turn.conditions += conditions
        yield
        if not self.moved:
            del self.turn.conditions[outside:]

    def assign(self, variable: str, value: Any, source: Expression | None = None) -> None:
        """With no `source`, the value is the model's."""
        reason = variables.why_not_assigned(self.turn.program, variable, value, by_script=source is not None)
        if reason and self.turn.effects.revised():
            raise variables.InvalidVariables(reason)
        before = self.turn.memory.variables.get(variable)
        read = [each.name for each in references(source) if each.namespace == "inputs"] if self.doubted else []
        is_doubted = any(name is None or name in self.doubted for name in read)
        provenance.assign(self.turn.memory, variable, value, None if is_doubted else source)
        variables.write(self.turn.program, self.turn.memory, {variable: value})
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
                value = evaluate(statement.value, {**self.scope, "inputs": self.inputs})
                self.assign(statement.variable, value, statement.value)
            case If():
                await self._run_branch(statement)
            case Run():
                await self._run_action(statement)
            case Transition():
                self.moved = statement.to if statement.replaces else self.moved or statement.to
            case Collect():
                if self.missing is None and self._is_missing(statement):
                    self.missing, self.missing_at = statement, len(self.lines)
            case _:
                assert_never(statement)

    async def _run_branch(self, statement: If) -> None:
        conditions, body = [], statement.otherwise
        text = f"the `if` on line {statement.at[0]}" if statement.at else "an `if`"
        for branch in statement.branches:
            held = bool(evaluate(branch.condition, self.scope))
            conditions.append(Condition(branch.condition, held, self.outputs, text))
            if held:
                body = branch.body
                break
        with self.behind(conditions):
            await self.run(body)
        others = [
            each for each in (*(branch.body for branch in statement.branches), statement.otherwise) if each is not body
        ]
        if not self.moved and any(isinstance(inner, Transition) for each in others for inner in walk(each)):
            self.turn.conditions += conditions  # It could have led away, so it is a gate on all that follows.

    async def _run_action(self, statement: Run) -> None:
        if (action := self.topic.actions.get(statement.action)) is None:
            raise TurnFailed(f'a connected agent has no action "{statement.action}" to run')
        picked = {name: value for name, value in self.chained.get(action.name, {}).items() if name in statement.asked}
        event = ActionEvent(module_id=self.topic.name, action_id=action.name, parameters=picked)
        chained = self.chained if self.in_tool else None
        call = Invocation(action, "script", event, self.scope, statement.bound, then=statement.then, chained=chained)
        outcome = await invoke(self.turn, call)
        if call.refused or call.background:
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
