"""Why a step is not the recorded one, in words."""

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

from pydantic_core import to_json

from turnstep.app.replay.candidate import Candidate
from turnstep.app.replay.steps import Asking, Calling, Ending, Failing, Moved, Saying, Selecting, Step
from turnstep.schemas.agent import tools_of
from turnstep.schemas.answers import read_answer
from turnstep.schemas.calls import Contract
from turnstep.schemas.config import AgentSettings
from turnstep.schemas.consent import Confirmation
from turnstep.schemas.events import ActionEvent, Ledger
from turnstep.schemas.selection import SEND_MESSAGE, SelectionRequest
from turnstep.schemas.statements import Placed, Set, Transition
from turnstep.steps.json_schema.schema import InvalidParameters, check
from turnstep.steps.selection.withholding import Withholding
from turnstep.workflows.turn import variables
from turnstep.workflows.turn.effects import Verdict
from turnstep.workflows.turn.expressions import clip
from turnstep.workflows.turn.program import Program
from turnstep.workflows.turn.selection import closed_gate
from turnstep.workflows.turn.state import Turn

Cause = tuple[str, str]
"""With the detail of one conversation."""

SHOWN_BYTES = 120
_LINE = re.compile(r"\bline \d+")


def mismatch(was: Step, now: Step, turn: Turn) -> Cause | None:
    """After one of these, the recorded answers no longer fit the turn."""
    match was, now:
        case Selecting(), Selecting():
            return None
        case Failing(), Failing() if _LINE.sub("", was.error) == _LINE.sub("", now.error):
            return None
        case Saying(), Saying():
            return None if was.text == now.text else ("the agent now says something else", change(was.text, now.text))
        case Calling() | Asking(), Calling() | Asking() if was.name == now.name and (other := _other_inputs(was, now)):
            return other
        case Calling(), Asking() if was.name == now.name:
            return f"`{now.name}` now needs a yes from {_approver(now)}", ""
        case Asking(), Calling() if was.name == now.name:
            return f"`{now.name}` no longer needs a yes", ""
        case Asking(), Asking() if was.name == now.name and _approver(was) != _approver(now):
            return f"`{now.name}` now needs a yes from {_approver(now)}, and not from {_approver(was)}", ""
        case Calling(), Calling() if was.name == now.name and was.target != now.target:
            return f"`{now.name}` now goes to {now.target}, and not to {was.target}", ""
        case Calling(), Calling() if _doing(was) == _doing(now):
            return _newly_invalid(was, now)
        case (Asking(), Asking()) | (Moved(), Moved()) | (Ending(), Ending()) if _doing(was) == _doing(now):
            return None
    place = _transition_to(now.topic, turn) if isinstance(now, Moved) else ""
    error = next((each.error for each in (now, was) if isinstance(each, Failing)), "")
    return f"the turn would now {_doing(now)}{place}, and not {_doing(was)}", error


def assignment(name: str, turn: Turn) -> str:
    """Where a variable is set, if only one line can have done it."""
    topics = [each for each in turn.program.agent.topics if each.name in (turn.memory.topic, turn.came_from)]
    sets = [each for topic in topics for each in topic.statements() if isinstance(each, Set) and each.variable == name]
    return _by_line(sets)


def offered(request: SelectionRequest, program: Program) -> dict[str, str | None]:
    """Each tool that passed its gates, with why the step withholds it, if it does."""
    contracts: dict[str, Contract] = {each.name: each for each in program.bundle.contracts.values()}
    actions = request.options.custom_actions
    withholding = Withholding(request.ledger or Ledger(), actions, contracts.get)
    reply = {} if SEND_MESSAGE in request.options.disabled_action_ids else {SEND_MESSAGE: None}
    return {action.action_id: withholding.reason(action) for action in actions} | reply


def why_not_offered(name: str, withheld: str | None, turn: Turn, candidate: Candidate) -> Cause:
    topic = turn.program.topics[turn.memory.topic or ""]
    if name == SEND_MESSAGE:
        return f"the model may no longer reply in `{topic.name}`", ""
    if withheld:
        return f"`{name}` is now withheld, as {withheld}", ""
    for tool in (each for each in topic.tools if each.name == name):
        for index, gate in enumerate(tool.gates):
            if reason := closed_gate(tool.model_copy(update={"gates": [gate]}), variables.scope(turn.memory)):
                line = candidate.line_of_gate(tool, index)
                return f"`{name}` is now withheld" + f" by line {line}" * bool(line), reason
    return f"`{name}` is no longer a tool of `{topic.name}`", ""


def why_offered(name: str, topic: str, recorded: Program) -> Cause:
    if name == SEND_MESSAGE:
        return f"the model may now reply in `{topic}`", ""
    was_there = topic in recorded.topics and any(tool.name == name for tool in recorded.topics[topic].tools)
    return f"`{name}` is no longer withheld" if was_there else f"`{name}` is a new tool of `{topic}`", ""


def rewordings(recorded: Selecting, step: Selecting, topic: str) -> Iterator[str]:
    was, now = recorded.request, step.request
    if was.inputs != now.inputs:
        yield f"the instructions of `{topic}` have changed"
    before = {action.action_id: action for action in was.options.custom_actions}
    for action in (each for each in now.options.custom_actions if each.action_id in before):
        for part, verb in (("description", "has"), ("examples", "have"), ("parameters", "have")):
            if getattr(action, part) != getattr(before[action.action_id], part):
                yield f"the {part} of `{action.action_id}` {verb} changed"
    for setting in recorded.settings | step.settings:
        if recorded.settings.get(setting) != step.settings.get(setting):
            yield f"the setting {setting} of `{topic}` has changed"
    match was.history[-1:], now.history[-1:]:
        case [ActionEvent() as old], [ActionEvent() as new] if old.result != new.result:
            yield f"the model is shown other outputs of `{new.action_id}`"


def other_words(was: Asking, question: Confirmation, before: AgentSettings, now: AgentSettings) -> Iterator[Cause]:
    if question.question != was.question.question:
        yield f"the question for `{was.name}` has changed", change(was.question.question, question.question)
    if question.approver == "staff" and before.waiting_message != now.waiting_message:
        yield "the waiting message has changed", change(before.waiting_message, now.waiting_message)


def other_answer(was: Asking, *settings: AgentSettings) -> Cause | None:
    before, now = (read_answer(was.said or "", each.yes_words, each.no_words, each.polite_words) for each in settings)
    if was.said is None or before == now:
        return None
    return f"the user's answer no longer counts as a {'yes' if before else 'no'}", _shown(was.said)


def other_expiry(was: Asking, before: AgentSettings, now: AgentSettings) -> Cause | None:
    if before.confirm_seconds == now.confirm_seconds or not isinstance(was.answer, Verdict):
        return None
    detail = f"it waited {was.seconds:.0f} s, and confirm_seconds is {now.confirm_seconds:g}"
    if was.answer.outcome != "lapsed" and was.seconds >= now.confirm_seconds:
        return f"the question for `{was.name}` would now lapse before its answer", detail
    if was.answer.outcome == "lapsed" and not was.answer.cause and was.seconds < now.confirm_seconds:
        return f"the question for `{was.name}` would not have lapsed yet", detail
    return None


def change(was: Any, now: Any) -> str:
    return f"{_shown(now)}, was {_shown(was)}"


def _shown(value: Any) -> str:
    return str(clip(to_json(value).decode(), SHOWN_BYTES))


def _approver(step: Asking) -> str:
    return {"user": "the user", "staff": "staff"}[step.question.approver]


def _other_inputs(was: Calling | Asking, now: Calling | Asking) -> Cause | None:
    for key in now.inputs | was.inputs:
        if (old := was.inputs.get(key)) != (new := now.inputs.get(key)):
            return f"`{now.name}` now gets another `{key}`", change(old, new)
    return None


def _newly_invalid(was: Calling, now: Calling) -> Cause | None:
    if was.schemas == now.schemas or _fault(was) or not (fault := _fault(now)):
        return None
    return f"`{now.name}` would now refuse its inputs", fault


def _fault(call: Calling) -> str | None:
    try:
        reduce(lambda inputs, schema: check(schema, inputs), call.schemas, call.inputs)
    except InvalidParameters as error:
        return str(error)
    return None


def _doing(step: Step) -> str:
    match step:
        case Moved(topic):
            return f"enter `{topic}`"
        case Selecting():
            return "ask the model"
        case Calling(name, job_id=job_id):
            return f"start `{name}` in the background" if job_id else f"call `{name}`"
        case Asking(name):
            return f"ask for a yes to `{name}`"
        case Saying():
            return "reply"
        case Ending(status):
            return {"escalated": "end with a person", "ended": "end the conversation"}.get(status, "end")
    return "fail"


def _transition_to(destination: str, turn: Turn) -> str:
    moves: list[Placed] = []
    for topic in (each for each in turn.program.agent.topics if each.name == turn.came_from):
        moves += [each for each in topic.statements() if isinstance(each, Transition) and each.to == destination]
        moves += [tool for tool in tools_of(topic) if isinstance(tool.does, Transition) and tool.does.to == destination]
    return _by_line(moves)


def _by_line(places: Sequence[Placed]) -> str:
    lines = {place.at[0] for place in places if place.at}
    return f" by line {lines.pop()}" if len(lines) == 1 else ""
