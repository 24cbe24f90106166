"""What each kind of tool does, once the model has picked it."""

from collections.abc import Awaitable, Callable
from typing import assert_never

from turnstep.schemas import limits
from turnstep.schemas.agent import (
    Action,
    CancelCollect,
    ConnectedAgent,
    Delegate,
    EndSession,
    Escalate,
    SetVariables,
    UseAction,
)
from turnstep.schemas.calls import Outcome
from turnstep.schemas.connected import ESCALATED
from turnstep.schemas.conversation import ToolUse
from turnstep.schemas.events import ActionEvent, AgentMessage
from turnstep.schemas.selection import Selection
from turnstep.schemas.statements import Transition
from turnstep.workflows.turn.effects import TurnFailed
from turnstep.workflows.turn.expressions import Scope, show
from turnstep.workflows.turn.invocation import Condition, Invocation
from turnstep.workflows.turn.invoke import invoke
from turnstep.workflows.turn.program import CompiledTool, CompiledTopic
from turnstep.workflows.turn.selection import select
from turnstep.workflows.turn.state import Leave, Say, Turn
from turnstep.workflows.turn.statements import Procedure, located

Visit = Callable[[Turn, str, Say], Awaitable[None]]


async def use_tool(
    turn: Turn, topic: CompiledTopic, tool: CompiledTool, selection: Selection, visit: Visit
) -> str | None:
    """Run a tool and its callbacks, and tell the model the result. Return where to go next, if anywhere."""
    picked = selection.parameters
    event = ActionEvent(module_id=topic.name, action_id=tool.name, parameters=picked, opaque=selection.opaque)
    callbacks = Procedure(turn, topic, in_tool=True)

    def tell(result: str) -> None:
        turn.memory.history.append(event.model_copy(update={"result": result}))

    with located(tool, f'tool "{tool.name}"'), callbacks.behind(gates_of(tool)):
        if (action := tool.action) and isinstance(tool.does, UseAction | Delegate):
            connected = isinstance(action, ConnectedAgent)
            then = [*tool.then, *(action.after_response if isinstance(action, ConnectedAgent) else [])]
            call = call_of(tool, event, callbacks.scope)
            call.then = None if connected else then
            callbacks.follow(call, outcome := await invoke(turn, call))
            if _has_escalated(action, outcome):
                raise Leave("escalated")
            return None if outcome.failure or call.background else await callbacks.run(then)

        turn.effects.emit(ToolUse(name=tool.name, topic=topic.name, parameters=picked))
        match tool.does:
            case Transition(to=destination):
                # Routing recurs in every turn and would crowd the window. Other moves are shown, against loops.
                if topic.name != turn.program.start:
                    tell(f"Moved to {destination}. The user's message is still to be answered.")
                callbacks.moved = destination
            case SetVariables():
                callbacks.inputs = callbacks.doubted = picked
                for name, value in picked.items():
                    callbacks.assign(name, value)
                tell("Stored.")
            case CancelCollect():
                turn.cancelled_collects.add(topic.name)
                tell("Cancelled.")
            case Delegate(to=other):
                tell(await _delegate(turn, other, topic.name, visit))
            case Escalate() | EndSession():
                escalating = isinstance(tool.does, Escalate)
                tell("Handed to a person." if escalating else "Ended.")
                await callbacks.run(tool.then)
                raise Leave("escalated" if escalating else "ended")
            case UseAction():
                raise AssertionError("a tool for an action always holds it")
            case _:
                assert_never(tool.does)
        return await callbacks.run(tool.then)


def call_of(tool: CompiledTool, event: ActionEvent, scope: Scope) -> Invocation:
    assert tool.action and isinstance(tool.does, UseAction | Delegate)
    chained = tool.chain.split(event.parameters)
    return Invocation(tool.action, "model", event, scope, tool.does.bound, chained=chained, for_runs=tool.chain.added)


def gates_of(tool: CompiledTool) -> list[Condition]:
    return [Condition(gate.condition, True, None, f"available when {gate.text}") for gate in tool.gates]


async def hand_over(turn: Turn, agent: ConnectedAgent, say: Say) -> str | None:
    """Let a connected agent answer the user. Return where to go next, if anywhere."""
    after = Procedure(turn, CompiledTopic(name=agent.name, options=turn.program.options))
    event = ActionEvent(module_id=agent.name, action_id=agent.name)
    call = Invocation(agent, "transition", event, after.scope, {})
    try:
        with located(agent, f'connected agent "{agent.name}"'):
            outcome = await invoke(turn, call)
    finally:
        if call.refused:  # The next message must not be handed over as a matter of course.
            turn.memory.topic = turn.came_from
    if call.refused:  # With no tools, the model can only tell the user.
        selection, _ = await select(turn, after.topic, "")
        await say(AgentMessage(text=selection.text, opaque=selection.opaque))
        return None
    if outcome.failure:
        raise TurnFailed(f'connected agent "{agent.name}" failed: {outcome.failure.message}')
    after.outputs = result = outcome.result
    await say(AgentMessage(text=show(result.get("text", result) if isinstance(result, dict) else result)))
    if _has_escalated(agent, outcome):
        turn.memory.topic = turn.came_from
        raise Leave("escalated")
    return await after.run(agent.after_response)


def _has_escalated(action: Action, outcome: Outcome) -> bool:
    says_so = isinstance(outcome.result, dict) and outcome.result.get(ESCALATED) is True
    return says_so and isinstance(action, ConnectedAgent) and action.may_escalate


async def _delegate(turn: Turn, name: str, back_to: str, visit: Visit) -> str:
    """Run another topic as a call. Its replies go to the caller, not to the user."""
    replies: list[AgentMessage] = []

    async def keep(reply: AgentMessage) -> None:
        replies.append(reply)

    turn.count("delegation depth", limits.DELEGATION_DEPTH)
    try:
        await visit(turn, name, keep)
    finally:
        turn.counts["delegation depth"] -= 1
        turn.enter(back_to)
    return "\n\n".join(reply.text for reply in replies)
