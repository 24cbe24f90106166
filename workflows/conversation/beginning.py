"""Recording a conversation's agent, and filling its memory from what it was started with."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from turnstep.schemas.bundle import LOAD_AGENT
from turnstep.schemas.conversation import ConversationStart, Memory, why_not_start
from turnstep.schemas.events import ActionEvent, AgentMessage, Ledger
from turnstep.schemas.frozen import Json
from turnstep.schemas.names import suggestion
from turnstep.workflows.conversation import application_variables
from turnstep.workflows.conversation.inbox import refusal
from turnstep.workflows.revision import revised
from turnstep.workflows.turn import provenance, variables
from turnstep.workflows.turn.program import Program
from turnstep.workflows.turn.state import fixed_message


async def load(agent: str) -> str:
    """Its packed bundle, as the workers have it now."""
    try:
        packed: str = await workflow.execute_activity(
            LOAD_AGENT,
            agent,
            result_type=str,
            summary=f"Load {agent[:40]}",
            start_to_close_timeout=timedelta(seconds=5),
            retry_policy=RetryPolicy(initial_interval=timedelta(seconds=0.5), maximum_attempts=10),
        )
    except ActivityError as error:
        cause = error.cause.message if isinstance(error.cause, ApplicationError) else str(error)
        raise refusal("Invalid", cause) from None
    return packed


def adopt(program: Program, memory: Memory, before: Program | None) -> None:
    """Keep of the memory what the program still has a place for. A refusal leaves it as it was."""
    try:
        memory.variables = variables.adopt(program, memory.variables, before, revised)
    except variables.InvalidVariables as error:
        raise refusal("Conflict", str(error)) from None
    for name in (name for name, each in program.variables.items() if variables.why_not_default(each)):
        workflow.logger.warning('The default of variable "%s" is not of its type, and so is not used', name)
    if memory.topic not in program.topics:
        memory.topic = None
    if memory.collecting and memory.collecting[0] not in program.topics:
        memory.collecting = None


def begin(program: Program, memory: Memory, start: ConversationStart) -> None:
    if start.topic and start.topic not in program.topics:
        raise refusal("Invalid", f'no topic "{start.topic}"{suggestion(start.topic, program.topics)}')
    if (reason := why_not_start(start)) and revised():
        raise refusal("Invalid", reason)
    provenance.start(program, memory, start.history)
    supply(program, memory, start.variables, at_start=True)
    memory.topic, memory.ledger, memory.context = start.topic, _first_ledger(program, start), start.context
    memory.welcome = fixed_message(program.agent.welcome, memory)
    memory.history = list(start.history) or ([AgentMessage(text=memory.welcome)] if memory.welcome else [])


def supply(program: Program, memory: Memory, values: Json, *, at_start: bool = False) -> None:
    try:
        values = application_variables.resolved(program, values, None if at_start else memory.variables)
        variables.supply(program, memory, values, revised)
    except variables.InvalidVariables as error:
        raise refusal("Invalid", str(error)) from None


def _first_ledger(program: Program, start: ConversationStart) -> Ledger:
    """In the first release, a call in the given history met a requirement that spelt its bare id."""
    calls = [event for event in start.history if isinstance(event, ActionEvent)]
    ledger, released = Ledger.of(calls), Ledger()
    names = {name for each in program.bundle.contracts.values() for name in each.requires}
    for call in calls:
        for name in filter(None, (call.action_id, call.smart_chain_binding_name)):
            released = released.after(name, call.failure)
    differs = names & (set(ledger.succeeded) ^ set(released.succeeded))
    return released if differs and not workflow.patched("ledger-by-module") else ledger
