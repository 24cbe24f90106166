"""An answer with several calls. The first is always used, and of the others those that only read.

Reads run side by side, and their callbacks then run in the model's order. The outcome must be one that the calls could
have had one after another, so a read waits for those before it if it may need a yes, if their callbacks could change
its gates or its inputs, or if those run an action. A write is never run on the strength of an answer that had not seen
the results before it.

The reads are one batch: a transition among their callbacks waits for all of them, and the last one wins.
"""

import asyncio

from turnstep.schemas.calls import Outcome
from turnstep.schemas.events import ActionEvent, Failure
from turnstep.schemas.expressions import references
from turnstep.schemas.selection import Selection
from turnstep.schemas.statements import If, Set, Transition, walk
from turnstep.schemas.trace import Ran
from turnstep.workflows.turn import variables
from turnstep.workflows.turn.invocation import Invocation
from turnstep.workflows.turn.invoke import invoke
from turnstep.workflows.turn.program import CompiledTool, CompiledTopic
from turnstep.workflows.turn.selection import Picked, closed_gate, is_read
from turnstep.workflows.turn.state import Turn
from turnstep.workflows.turn.statements import Procedure, located
from turnstep.workflows.turn.tools import Visit, call_of, gates_of, use_tool


async def use_tools(turn: Turn, topic: CompiledTopic, picks: list[Picked], visit: Visit) -> str | None:
    """Return where to go next, if anywhere."""
    moved = None
    while picks:
        count = _side_by_side(turn, picks)
        using = use_tool(turn, topic, *picks[0], visit) if count == 1 else _read(turn, topic, picks[:count])
        moved = await using or moved
        # Any other call is a batch of its own, so the reads after it belong to a topic that has been left.
        left = f"the turn moved to {moved}" if moved and not is_read(turn, picks[0].tool) else None
        rest, picks = picks[count:], []
        for pick in rest:
            if reason := left or closed_gate(pick.tool, variables.scope(turn.memory)):
                _leave_out(turn, pick, reason)
            else:
                picks.append(pick)
    return moved


def _leave_out(turn: Turn, pick: Picked, reason: str) -> None:
    assert pick.tool.action
    failure = Failure(kind="ask_user", message=f"Not run: {reason}")
    turn.effects.emit(
        Ran(name=pick.tool.name, target=pick.tool.action.target, parameters=pick.selection.parameters, failure=failure)
    )


def _side_by_side(turn: Turn, picks: list[Picked]) -> int:
    """How many, from the first, can run at once."""
    has_callbacks = False
    for count, (tool, _) in enumerate(picks):
        if not (tool.action and is_read(turn, tool)):
            return max(count, 1)
        may_ask = tool.action.confirm or turn.program.contract(tool.action).rules.come_first
        reads_variables = any(references([tool.gates, tool.does, tool.action.inputs]))
        if may_ask or (has_callbacks and reads_variables):
            return max(count, 1)
        if not all(isinstance(statement, Set | If | Transition) for statement in walk(tool.then)):
            return count + 1
        has_callbacks |= bool(tool.then)
    return len(picks)


async def _read(turn: Turn, topic: CompiledTopic, picks: list[Picked]) -> str | None:
    history, scope = turn.memory.history, variables.scope(turn.memory)
    start, order = len(history), [(tool.name, selection.parameters) for tool, selection in picks]

    async def read(tool: CompiledTool, selection: Selection) -> tuple[Invocation, Outcome]:
        event = ActionEvent(
            module_id=topic.name, action_id=tool.name, parameters=selection.parameters, opaque=selection.opaque
        )
        call = call_of(tool, event, scope)
        call.alone = False
        with located(tool, f'tool "{tool.name}"'):
            return call, await invoke(turn, call)

    ended = await asyncio.gather(*(read(*each) for each in picks), return_exceptions=True)
    events = [event for event in history[start:] if isinstance(event, ActionEvent)]
    history[start:] = sorted(events, key=lambda event: order.index((event.action_id, event.parameters)))
    moved = None
    for (tool, _), end in zip(picks, ended, strict=True):
        if isinstance(end, BaseException):
            raise end
        (call, outcome), callbacks = end, Procedure(turn, topic, in_tool=True)
        callbacks.follow(call, outcome)
        with located(tool, f'tool "{tool.name}"'), callbacks.behind(gates_of(tool)):
            if not outcome.failure:
                moved = await callbacks.run(tool.then) or moved
    return moved
