"""The one soft decision of a turn: gate a topic's tools, then ask the model."""

from typing import NamedTuple

from turnstep.schemas import limits
from turnstep.schemas.agent import CancelCollect, SetVariables, UseAction
from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import (
    SEND_MESSAGE,
    USER_INTERACTOR,
    Options,
    Routing,
    Selection,
    SelectionRequest,
    is_routed,
)
from turnstep.schemas.trace import MoreCall, Selected
from turnstep.workflows.turn import budget, summary, variables
from turnstep.workflows.turn.effects import Doing, NoValidAnswer
from turnstep.workflows.turn.expressions import EvaluationError, Scope, evaluate, render
from turnstep.workflows.turn.program import CompiledTool, CompiledTopic
from turnstep.workflows.turn.state import Turn
from turnstep.workflows.turn.statements import located


class Picked(NamedTuple):
    tool: CompiledTool
    selection: Selection


async def select(turn: Turn, topic: CompiledTopic, prompt: str) -> tuple[Selection, list[Picked]]:
    """The model's selection and, unless it is a reply, the tools to use: its first, and any further reads."""
    budget.check(turn)
    turn.count("max_model_calls", turn.program.settings.max_model_calls)
    scope = variables.scope(turn.memory)
    with located(topic, f'system instructions in "{topic.name}"'):
        system = render(topic.system or turn.program.agent.instructions, scope)
    instructions = "\n\n".join(filter(None, [system, prompt]))
    withheld = {tool.name: reason for tool in topic.tools if (reason := closed_gate(tool, scope))}
    tools = {tool.name: tool for tool in topic.tools if tool.name not in withheld}

    unrouted = _why_not_routed(turn) if topic.options.get("router") == "embedding" else None
    turn.counts["selections"] += 1

    turn.effects.emit(Doing(f"Choosing in {topic.name}"))
    began = turn.effects.now()

    def trace(selection: Selection | None, more_calls: list[MoreCall]) -> None:
        told, seconds = _told(topic, list(tools), withheld, selection), round(turn.effects.now() - began, 3)
        told |= {"routing": Routing(reason=unrouted)} if unrouted else {}
        turn.effects.emit(
            Selected(topic=topic.name, instructions=instructions, seconds=seconds, more_calls=more_calls, **told)
        )

    try:
        request = _request(turn, topic, instructions, tools, may_route=not unrouted)
        selection = await turn.effects.select(request, f"{topic.name} · select", to_user=_speaks_to_user(turn, topic))
    except Exception as error:  # what the model was asked matters most when it gave no answer
        trace(None, [])
        if isinstance(error, NoValidAnswer):
            budget.pay_for_no_answer(turn, request)
        raise
    turn.counts["max_model_calls"] -= is_routed(selection)
    more_calls, reads = _further(turn, selection, tools)
    trace(selection, more_calls)
    budget.pay_for_selection(turn, request, selection)
    return selection, [] if selection.is_reply else [Picked(tools[selection.action_id], selection), *reads]


def is_read(turn: Turn, tool: CompiledTool) -> bool:
    return isinstance(tool.does, UseAction) and tool.action is not None and turn.program.contract(tool.action).read_only


def _speaks_to_user(turn: Turn, topic: CompiledTopic) -> bool:
    return not (topic.router or turn.counts["delegation depth"] or turn.program.settings.output_guard)


def _why_not_routed(turn: Turn) -> str | None:
    """What the step cannot tell from the history, in which a move out of the start topic leaves no event."""
    if turn.counts["selections"]:
        return "the message has already been acted on"
    return "the agent is collecting values" if turn.memory.collecting else None


def _further(turn: Turn, selection: Selection, tools: dict[str, CompiledTool]) -> tuple[list[MoreCall], list[Picked]]:
    """The further calls as the trace shows them, and those of them that are to run."""
    told, reads = [], list[Picked]()
    for pick in selection.more_calls:
        if not is_read(turn, tool := tools[pick.action_id]):
            reason = "it is not read-only"
        elif not isinstance(tools[selection.action_id].does, UseAction | SetVariables | CancelCollect):
            reason = "the first call leaves the topic"
        elif len(reads) == limits.MORE_READS:
            reason = f"only {limits.MORE_READS} further reads run"
        elif not (reads or turn.effects.revised()):
            reason = "a worker of an earlier release took this turn"
        else:
            reason = None
            reads.append(Picked(tool, Selection(**dict(pick))))
        told.append(MoreCall(name=tool.name, parameters=pick.parameters, not_run=reason))
    return told, reads


def closed_gate(tool: CompiledTool, scope: Scope) -> str | None:
    for gate in tool.gates:
        try:
            if not evaluate(gate.condition, scope):
                return f"available when {gate.text}"
        except EvaluationError as error:
            return f"available when {gate.text} ({error})"
    return None


def _request(
    turn: Turn, topic: CompiledTopic, instructions: str, tools: dict[str, CompiledTool], *, may_route: bool
) -> SelectionRequest:
    configured: Json = topic.options | {"max_history_events": None, "max_history_tokens": None}
    configured |= {} if may_route else {"router": None}
    # The instructions hold users' text by now, so they go in as a value and are never read as a template.
    return SelectionRequest(
        history=summary.shown(turn.program, turn.memory, topic),
        content_template="{{ instructions }}",
        inputs={"instructions": instructions},
        options=Options(
            **configured,
            custom_actions=[tool.definition for tool in tools.values()],
            enabled_module_ids=[USER_INTERACTOR],
            disabled_action_ids=[SEND_MESSAGE] if topic.router else [],
            include_prompt=not turn.program.settings.lean,
        ),
        ledger=turn.memory.ledger,
        actions_digest=turn.program.digest(topic.name, tuple(tools)),
    )


def _told(topic: CompiledTopic, sent: list[str], withheld: dict[str, str], selection: Selection | None) -> Json:
    """What the model was shown and what it picked. A step that failed does not say what its shortlist was."""
    if selection is None:
        left_out = max(0, len(sent) - (topic.options["shortlist"] or len(sent)))
        return {"offered": [] if left_out else sent, "left_out": left_out, "withheld": withheld}
    offered, shortlist = [name for name in sent if name not in selection.withheld], selection.shortlist
    return {
        "offered": [name for name in offered if not shortlist or f"{topic.name}.{name}" in shortlist.offered],
        "left_out": shortlist.left_out if shortlist else 0,
        "no_embeddings": shortlist.no_embeddings if shortlist else "",
        "withheld": withheld | selection.withheld,
        "pick": selection.action_id,
        "parameters": {} if selection.is_reply else selection.parameters,
        "repairs": selection.repairs,
        "cached": selection.cached,
        "usage": selection.usage,
        "answered_by": selection.answered_by,
        "passed_over": selection.passed_over,
        "dropped_calls": selection.dropped_calls,
        "routing": selection.routing and _by_tool(topic, selection.routing),
    }


def _by_tool(topic: CompiledTopic, routing: Routing) -> Routing:
    scores = {name.removeprefix(f"{topic.name}."): score for name, score in routing.scores.items()}
    return routing.model_copy(update={"scores": scores})
