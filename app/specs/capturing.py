"""From a recorded turn to a case that expects what happened, and into a spec's file."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from temporalio.client import Client
from yaml.reader import Reader

from turnstep.app.replay.recording import Unreadable, reading
from turnstep.app.replay.steps import Asking, Calling, RecordedTurn
from turnstep.app.specs.calls import calls_in
from turnstep.app.specs.document import Node, SpecError, read_document
from turnstep.app.specs.subject import Names, Subject
from turnstep.schemas.calls import Outcome
from turnstep.schemas.conversation import Memory, Message, TurnResult
from turnstep.schemas.events import ActionEvent, AgentMessage, Event, UserMessage
from turnstep.schemas.frozen import Json
from turnstep.schemas.window import NOTES
from turnstep.workflows import ConversationClient
from turnstep.workflows.conversation.transcript import RunReader, run_of_turn
from turnstep.workflows.turn.program import Program

NAME_CHARACTERS = 80
_NOT_PLAIN = re.compile(r"(?is)true|false|[-+.\d]+(e[-+]?\d+)?|.*[\n\x85\u2028\u2029#].*")


class NoCase(Exception):
    """A turn that cannot be made a case."""


async def capture(client: Client, conversation_id: str, number: int | None) -> tuple[str, Json]:
    """The agent's name, and the case for a turn, or else for the latest. An answer's case begins with its question."""
    latest = await ConversationClient(client, conversation_id).transcript(last=1)
    finished = latest.turns[-1].number if latest.turns else 0
    if (number := number or finished or 1) > finished:
        raise NoCase(f"turn {number} has not finished")
    if not (run_id := await run_of_turn(client, conversation_id, number)):
        raise NoCase(f"turn {number} has passed Temporal's retention")
    run, reader = await client.get_workflow_handle(conversation_id, run_id=run_id).fetch_history(), RunReader(client)
    results = {turn.number: turn for event in run.events if isinstance(turn := await reader.read(event), TurnResult)}
    try:
        async with reading(client.data_converter) as read:
            recorded = next((turn for turn in await read([run]) if number in turn.numbers), None)
    except Unreadable as error:
        raise NoCase(str(error)) from None
    if not recorded or not isinstance(recorded.cause, Message) or recorded.memory.status == "escalated":
        raise NoCase(f"turn {number} is not the agent's answer to a user's message, so it cannot be played")
    if not recorded.cause.text.strip():
        raise NoCase(f"turn {number} has only attachments, which a case cannot hold")
    return recorded.program.agent.name, _case(conversation_id, recorded, recorded.cause, results)


def as_spec(agent: str, case: Json) -> str:
    return _yaml({"subjectType": "AGENT", "subjectName": agent, "testCases": [case]})


def add_to_spec(path: Path, agent: str, case: Json) -> None:
    """The rest of the file stays as it is, with its comments, its encoding and its line ends."""
    if not path.exists():
        path.write_bytes(as_spec(agent, case).encode())
        return
    spec, source = read_document(path), Reader(path.read_bytes())
    lines, cases = source.buffer.removesuffix("\0").split("\n"), spec["testCases"]
    end = min(
        (each.key_at[0] - 1 for each in spec.entries().values() if each.key_at > cases.key_at), default=len(lines)
    )
    while end > 1 and not lines[end - 1].strip():
        end -= 1
    indent, ending = " " * (2 if cases.null else cases.at[1] - 1), "\r" * lines[0].endswith("\r")
    added = [f"{indent}{line}{ending}" for line in _yaml([case]).splitlines()]
    text = "\n".join(
        [*lines[: end - 1], lines[end - 1].removesuffix("\r") + ending, ending, *added, *(lines[end:] or [""])]
    )
    if not _gains_a_case(spec, data := text.encode(source.encoding or "utf-8")):
        raise SpecError(f'{path}: error: a case can be added only to YAML that lists "testCases" with "- "; omit --to')
    path.write_bytes(data)


def _gains_a_case(spec: Node, data: bytes) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        (trial := Path(folder, spec.label)).write_bytes(data)
        try:
            return len(read_document(trial)["testCases"].items()) == len(spec["testCases"].items()) + 1
        except SpecError:
            return False


def _case(conversation_id: str, recorded: RecordedTurn, message: Message, results: dict[int, TurnResult]) -> Json:
    program, memory = recorded.program, recorded.memory
    turns = list(_turns(recorded, message.text, results))
    values = {name: value for name, value in memory.variables.items() if value != program.variables[name].default}
    history = _history(program, memory)
    caveats = _caveats(recorded, message, results[memory.turns])
    calls = [step for step in recorded.steps if isinstance(step, Calling) and isinstance(step.answer, Outcome)]
    return _given(
        name=" ".join(message.text.split())[:NAME_CHARACTERS],
        description=" ".join([f"From turn {memory.turns} of {conversation_id}.", *caveats]),
        contextVariables=[{"name": name, "value": value} for name, value in values.items()],
        conversationHistory=history,
        stubbedCalls=[{"name": step.name, **_ended(step.answer)} for step in calls],
    ) | (turns[0] if len(turns) == 1 else {"turns": turns})


def _history(program: Program, memory: Memory) -> list[Json]:
    if memory.history == [AgentMessage(text=memory.welcome)]:  # A new conversation begins with that anyway.
        return []
    notes = [UserMessage(text=NOTES + memory.summary.text)] if memory.summary and memory.summary.text else []
    history = [entry for event in [*notes, *memory.history] if (entry := _told(event, program))]
    if memory.topic and (said := [each for each in history if each["role"] != "action"]):
        said[-1]["topic"] = memory.topic
    # A call that a script made, or that has left the window, can still be what another requires.
    required = {name for contract in program.bundle.contracts.values() for name in contract.requires}
    unseen = required.intersection(memory.ledger.succeeded) - {each.get("binding") for each in history}
    return [
        *({"role": "action", "name": name, "binding": name, "result": "Done."} for name in sorted(unseen)),
        *history,
    ]


def _turns(recorded: RecordedTurn, text: str, results: dict[int, TurnResult]) -> Iterator[Json]:
    """The message, and then the user's answer to each question. Only staff can answer one for staff."""
    settings, before = recorded.program.settings, recorded.memory.variables
    yield _expected(text, results[recorded.memory.turns], before, recorded.program)
    for step, following in zip(recorded.steps, recorded.steps[1:], strict=False):
        if not isinstance(step, Asking):
            continue
        if step.question.approver == "staff" or step.answer.ends_turn or following.number not in results:
            return
        word = (settings.yes_words if step.answer.outcome == "approved" else settings.no_words)[0]
        yield _expected(word, results[following.number], (step.afterwards or step).variables, recorded.program)


def _expected(utterance: str, turn: TurnResult, before: Json, program: Program) -> Json:
    """Not the reply, since a model words that differently each time."""
    subject = Subject("", program)
    names, calls = Names([subject]), [call for call in calls_in(turn, subject) if call.tool]
    picked = {entry.pick: entry.parameters for entry in turn.trace if entry.kind == "selected"}
    parameters = {
        call.tool: {
            name: value
            for name, value in call.parameters.items()
            if name in known and name in picked.get(call.tool, ())
        }
        for call in calls
        for known in [names.parameters.get(call.tool or "", {})]
    }
    return _given(
        utterance=utterance,
        expectedTopic=turn.topic,
        expectedActions=list(parameters),
        expectedParameters=_given(**{str(tool): values for tool, values in parameters.items()}),
        expectedVariables={name: value for name, value in turn.variables.items() if value != before.get(name)},
        expectedStatus=turn.status,
    )


def _told(event: Event, program: Program) -> Json | None:
    if not isinstance(event, ActionEvent):
        role = "user" if isinstance(event, UserMessage) else "agent"
        return {"role": role, "message": event.text} if event.text.strip() else None
    tools = topic.tools if (topic := program.topics.get(event.module_id)) else []
    action = next((tool.action for tool in tools if tool.name == event.action_id), None)
    binding = event.smart_chain_binding_name or (action and program.contract(action).name)
    call = _given(
        role="action", topic=event.module_id, name=event.action_id, binding=binding, parameters=event.parameters
    )
    return call | _ended(event)


def _ended(call: Outcome | ActionEvent) -> Json:
    return {"failure": call.failure.model_dump(exclude_defaults=True)} if call.failure else {"result": call.result}


def _caveats(recorded: RecordedTurn, message: Message, turn: TurnResult) -> Iterator[str]:
    """Why the case may not go as the turn did."""
    memory = recorded.memory
    if turn.error:
        yield f"The turn failed ({turn.error}), so write what it should have done."
    if message.attachments or any(isinstance(event, UserMessage) and event.attachments for event in memory.history):
        yield "Its attachments are left out."
    if recorded.program.untrusted and recorded.program.guarded and not recorded.is_first:
        yield "The results in a case's history count as untrusted, so a guarded call may need a yes here."
    if memory.collecting:
        yield f"The agent was collecting {memory.collecting[1]}, and here it may begin in another topic."
    if any(isinstance(step, Calling) and step.job_id for step in recorded.steps):
        yield "A call in the background had no result yet, so it gets sample outputs."


def _given(**values: Any) -> Json:
    return {name: value for name, value in values.items() if value}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        """A spec reads more as a number or a comment than YAML's own rules do."""
        return self.represent_scalar("tag:yaml.org,2002:str", data, '"' if _NOT_PLAIN.fullmatch(data) else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def _yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=float("inf"))
