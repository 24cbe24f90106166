"""Which values may have come from a stranger.

A model that has read untrusted text may write anything, and in any disguise, so nothing looks for that text. Instead,
from the moment that any arrives, a value is suspect unless something vouches for it: the user's own words, a trusted
result, or a trusted variable.

- A variable stays trusted only if the host wrote it, or a script worked it out from what is trusted.
- A result vouches for nothing that echoes a suspect input, of its own call or of an earlier write.
- Whatever is forgotten to save room vouches no more, so forgetting can only add a question.
"""

from collections.abc import Container, Iterable
from typing import Any

from turnstep.schemas import limits
from turnstep.schemas.calls import Outcome
from turnstep.schemas.consent import Provenance
from turnstep.schemas.conversation import Memory
from turnstep.schemas.events import ActionEvent, Event, UserMessage
from turnstep.schemas.expressions import Expression, references
from turnstep.schemas.frozen import Json, size_of
from turnstep.workflows.turn import words
from turnstep.workflows.turn.invocation import Invocation
from turnstep.workflows.turn.program import Program
from turnstep.workflows.turn.state import Turn

SAID_BYTES = 32 * limits.KIB
FOUND_BYTES = 96 * limits.KIB
SUSPECT_BYTES = 16 * limits.KIB


def start(program: Program, memory: Memory, history: list[Event]) -> None:
    """For a new conversation. Nothing says where the results and replies of a given history came from."""
    if program.untrusted or program.guarded or any(map(_has_attachments, history)):
        others = [event for event in history if not isinstance(event, UserMessage)]
        marked = any(map(is_untrusted, history))
        memory.provenance = Provenance(exposed=marked or bool(others and program.untrusted))
        _hear_all(memory, history)


def upgrade(program: Program, memory: Memory, before: Program) -> None:
    if program.untrusted - before.untrusted:
        _assume_the_worst(program, memory)
    elif program.guarded and memory.provenance is None:
        memory.provenance = Provenance()
        _hear_all(memory, memory.history)


def retrace(memory: Memory, history: Iterable[Event]) -> None:
    """For a workflow that keeps a history of its own. Any of its calls may have been a write."""
    memory.provenance = Provenance()
    for event in history:
        if isinstance(event, UserMessage):
            hear(memory, event)
        elif isinstance(event, ActionEvent):
            _take(memory, None if event.untrusted else event.result, _unvouched(memory, event.parameters), wrote=True)
            _change(memory, exposed=_is_exposed(memory) or event.untrusted)


def hear(memory: Memory, message: UserMessage) -> None:
    """An attachment is untrusted. That is noted even with no rule to need it, since an upgrade may bring one."""
    if memory.provenance:
        said = _newest(memory.provenance.said, words.line_of(message.text), SAID_BYTES)
        _change(memory, said=said, exposed=memory.provenance.exposed or bool(message.attachments))
    elif message.attachments:
        memory.provenance = Provenance(exposed=True)
        _hear_all(memory, memory.history)


def is_untrusted(event: Event) -> bool:
    return _has_attachments(event) or (isinstance(event, ActionEvent) and event.untrusted)


async def suspect(turn: Turn, call: Invocation) -> None:
    """Note the inputs that nothing vouches for. A default is the author's own."""
    memory = turn.memory
    if call.rules.guarded and memory.provenance is None:
        _assume_the_worst(turn.program, memory)
    if call.is_judge or not _is_exposed(memory):
        return
    picked, properties = call.picked, call.schema.get("properties", {})
    usual = {name: schema.get("default") for name, schema in properties.items() if isinstance(schema, dict)}
    defaults = {item.name: item.default for item in call.action.inputs or []}

    def is_ours(name: str, value: Any) -> bool:
        if name in call.bound or (picked.get(name) is None and value is not None):
            return _is_trusted(memory, [call.bound.get(name), defaults.get(name)])
        return bool(value == usual.get(name))

    theirs = {name: value for name, value in call.inputs.items() if not is_ours(name, value)}
    # An empty value says nothing that could be found, yet it can lift a limit.
    emptied = {name: value for name, value in theirs.items() if usual.get(name) and not [*words.leaves(value)]}
    call.suspects = _unvouched(memory, theirs, _fields_in(call.schema)) | emptied


def learn(turn: Turn, call: Invocation, outcome: Outcome) -> None:
    """Take in how a call ended. The message of an untrusted binding's failure is untrusted too."""
    memory, untrusted = turn.memory, call.rules.untrusted and call.was_sent
    if untrusted and not (memory.provenance and call.contract.rules.untrusted):
        _assume_the_worst(turn.program, memory)
    if not (memory.provenance and call.was_sent):
        return
    vouches = not (untrusted or call.is_judge or (_is_exposed(memory) and is_models_word(outcome)))
    _take(memory, outcome.result if vouches else None, call.suspects, wrote=not call.contract.read_only)
    _change(memory, exposed=_is_exposed(memory) or untrusted)


def doubted(memory: Memory, call: Invocation) -> set[str]:
    """The inputs of a call that has just ended from which no trusted variable can be set."""
    sources = {item.name: item.default for item in call.action.inputs or []} | call.bound
    by_model = [name for name, value in call.picked.items() if value is not None and name not in call.bound]
    return {*call.suspects, *by_model, *(name for name, source in sources.items() if not _is_trusted(memory, source))}


def is_models_word(outcome: Outcome) -> bool:
    """A prompt's answer can hold its inputs in any other words."""
    return outcome.plan is not None and outcome.plan.kind == "prompt"


def assign(memory: Memory, variable: str, value: Any, source: Expression | None) -> None:
    """Call this before a variable is written: by a script from `source`, or else by the model."""
    if not (memory.provenance and memory.provenance.exposed):
        return
    others = [name for name in memory.provenance.untrusted_variables if name != variable]
    if source is not None and (_is_trusted(memory, source) or not _unvouched(memory, {variable: value})):
        _change(memory, untrusted_variables=others)
    elif value != memory.variables.get(variable):
        _change(memory, untrusted_variables=[*others, variable])


def _has_attachments(event: Event) -> bool:
    return isinstance(event, UserMessage) and bool(event.attachments)


def _is_exposed(memory: Memory) -> bool:
    return memory.provenance is not None and memory.provenance.exposed


def _is_trusted(memory: Memory, expressions: object) -> bool:
    """Whether they read only what is trusted. Outputs can be trusted in part, so they are judged by their values."""
    untrusted = memory.provenance.untrusted_variables if memory.provenance else []
    return not any(
        each.namespace == "outputs" or (each.namespace == "variables" and untrusted and each.name in (None, *untrusted))
        for each in references(expressions)
    )


def _unvouched(memory: Memory, values: Json, fields: Container[str] = ()) -> Json:
    if not (values and (known := memory.provenance) and known.exposed):
        return {}
    trusted = [value for name, value in memory.variables.items() if name not in known.untrusted_variables]
    said = [event.text for event in memory.history if isinstance(event, UserMessage)]
    text = "\n".join([known.said, *map(words.line_of, words.leaves([trusted, said])), known.found])
    return {name: value for name, value in values.items() if not words.are_in(value, text, fields)}


def _fields_in(schema: Any) -> set[str]:
    """The names that a schema declares, at any depth. The model does not choose those."""
    if isinstance(schema, list):
        return set().union(*map(_fields_in, schema))
    if not isinstance(schema, dict):
        return set()
    properties = schema.get("properties")
    return {*(properties if isinstance(properties, dict) else ()), *_fields_in(list(schema.values()))}


def _take(memory: Memory, result: Any, suspects: Json, *, wrote: bool) -> None:
    """Past the limit there is too much to look for, so no result vouches. After a write, that is for good."""
    assert memory.provenance
    known = memory.provenance
    given = list(dict.fromkeys([*known.planted, *words.spellings_in(list(suspects.values()))]))
    too_much = known.too_much_planted or size_of(given) > SUSPECT_BYTES
    if wrote:
        _change(memory, planted=[] if too_much else given, too_much_planted=too_much)
    if result is not None and not too_much:
        text = _newest("", "\n".join(map(words.line_of, words.leaves(result))), FOUND_BYTES)
        _change(memory, found=_newest(known.found, words.without_echoes(text, given), FOUND_BYTES))


def _assume_the_worst(program: Program, memory: Memory) -> None:
    """The rules are newer than the conversation, which has not kept track of what it read."""
    written = [
        name
        for name, variable in program.variables.items()
        if variable.mode != "linked" and memory.variables.get(name) != variable.default
    ]
    if memory.provenance is None:
        memory.provenance = Provenance()
        _hear_all(memory, memory.history)
    _change(memory, exposed=True, found="", untrusted_variables=written)


def _hear_all(memory: Memory, history: list[Event]) -> None:
    for event in history:
        if isinstance(event, UserMessage):
            hear(memory, event)


def _change(memory: Memory, **fields: Any) -> None:
    assert memory.provenance
    memory.provenance = memory.provenance.model_copy(update=fields)


def _newest(kept: str, more: str, limit: int) -> str:
    """Only whole lines are kept, since the end of a word could pass for another word."""
    data = "\n".join(filter(None, [kept, more])).encode()
    return (data if len(data) <= limit else data[-limit:].partition(b"\n")[2]).decode()
