"""The one soft decision of a turn: gate a topic's tools, then ask the model."""

from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import SEND_MESSAGE, USER_INTERACTOR, Options, Selection, SelectionRequest
from turnstep.schemas.trace import Selected
from turnstep.schemas.window import window
from turnstep.workflows.turn import variables
from turnstep.workflows.turn.effects import Doing
from turnstep.workflows.turn.expressions import EvaluationError, Scope, evaluate, render
from turnstep.workflows.turn.program import CompiledTool, CompiledTopic
from turnstep.workflows.turn.state import Turn
from turnstep.workflows.turn.statements import located


async def select(turn: Turn, topic: CompiledTopic, prompt: str) -> tuple[Selection, CompiledTool | None]:
    """The model's selection and, unless it is a reply, the tool that it names."""
    turn.count("max_model_calls", turn.program.settings.max_model_calls)
    scope = variables.scope(turn.memory)
    with located(topic, f'system instructions in "{topic.name}"'):
        system = render(topic.system or turn.program.agent.instructions, scope)
    instructions = "\n\n".join(filter(None, [system, prompt]))
    withheld = {tool.name: reason for tool in topic.tools if (reason := _closed_gate(tool, scope))}
    tools = {tool.name: tool for tool in topic.tools if tool.name not in withheld}

    turn.effects.emit(Doing(f"Choosing in {topic.name}"))
    began = turn.effects.now()

    def trace(selection: Selection | None) -> None:
        told, seconds = _told(topic, list(tools), withheld, selection), round(turn.effects.now() - began, 3)
        turn.effects.emit(Selected(topic=topic.name, instructions=instructions, seconds=seconds, **told))

    try:
        selection = await turn.effects.select(_request(turn, topic, instructions, tools), f"{topic.name} · select")
    except Exception:  # what the model was asked matters most when it gave no answer
        trace(None)
        raise
    trace(selection)
    return selection, None if selection.is_reply else tools[selection.action_id]


def _closed_gate(tool: CompiledTool, scope: Scope) -> str | None:
    for gate in tool.gates:
        try:
            if not evaluate(gate.condition, scope):
                return f"available when {gate.text}"
        except EvaluationError as error:
            return f"available when {gate.text} ({error})"
    return None


def _request(turn: Turn, topic: CompiledTopic, instructions: str, tools: dict[str, CompiledTool]) -> SelectionRequest:
    configured: Json = topic.options | {"max_history_events": None}
    # The instructions hold users' text by now, so they go in as a value and are never read as a template.
    return SelectionRequest(
        # Without all of this turn's events, the model would repeat an action that it has already called.
        history=window(turn.memory.history, topic.options["max_history_events"], whole_turn=True),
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
        "withheld": withheld | selection.withheld,
        "pick": selection.action_id,
        "parameters": {} if selection.is_reply else selection.parameters,
        "repairs": selection.repairs,
        "cached": selection.cached,
        "usage": selection.usage,
    }
