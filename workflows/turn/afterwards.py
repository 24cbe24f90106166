"""The agent's own turn, when a background action has ended: record it, run its callbacks, and tell the user.

Nobody has asked for anything new, so the model gets no tools, and the topic's instructions give only their words. An
action that was started again here would end in another such turn, with no one there to notice.
"""

from datetime import datetime
from functools import partial

from turnstep.schemas.background import Job
from turnstep.schemas.calls import Outcome, Plan
from turnstep.schemas.events import AgentMessage
from turnstep.schemas.statements import Branch, If, Instruct, Statement
from turnstep.schemas.trace import Ran
from turnstep.workflows.turn import variables
from turnstep.workflows.turn.background import DEPTH
from turnstep.workflows.turn.guards import reply
from turnstep.workflows.turn.invocation import Invocation
from turnstep.workflows.turn.invoke import conclude
from turnstep.workflows.turn.loop import visit
from turnstep.workflows.turn.program import CompiledTopic
from turnstep.workflows.turn.selection import select
from turnstep.workflows.turn.state import Turn
from turnstep.workflows.turn.statements import Procedure

INSTRUCTIONS = "{name}, which was running in the background, has just ended. Tell the user how it went."


async def take_own_turn(turn: Turn, job: Job, outcome: Outcome) -> None:
    memory, topic = turn.memory, turn.program.topics[job.event.module_id]
    with turn.answering():
        turn.counts[DEPTH] = job.depth
        conclude(turn, call := _resumed(turn, job, outcome), outcome, _seconds(turn, job))
        callbacks = Procedure(turn, topic, in_tool=job.by == "model" or job.chained is not None)
        callbacks.follow(call, outcome)
        moved = None if outcome.failure else await callbacks.run(job.then)
        if memory.status == "escalated":  # A person has the conversation, and reads of it in the trace.
            return
        await (visit(turn, moved, partial(reply, turn)) if moved else _tell(turn, topic, job.name))


def trace_of_hook(turn: Turn, job: Job, outcome: Outcome) -> Ran:
    """A hook's end is news for the operator alone."""
    return _resumed(turn, job, outcome).trace(outcome.model_copy(update={"result": None}), _seconds(turn, job))


async def _tell(turn: Turn, topic: CompiledTopic, name: str) -> None:
    words = Procedure(turn, topic)
    await words.run(_words_of(topic.instructions))
    prompt = "\n".join(filter(None, [*words.lines, INSTRUCTIONS.format(name=name)]))
    selection, _ = await select(turn, topic.model_copy(update={"tools": [], "router": False}), prompt)
    await reply(turn, AgentMessage(text=selection.text, opaque=selection.opaque))


def _resumed(turn: Turn, job: Job, outcome: Outcome) -> Invocation:
    call = Invocation(job.action, job.by, job.event, variables.scope(turn.memory), {}, key=job.key, ran=True)
    call.chained = job.chained
    call.contract, call.inputs, call.background = turn.program.contract(job.action), job.inputs, "ended"
    call.suspects = {name: job.inputs[name] for name in job.suspects}
    call.plan, call.attempts = outcome.plan, outcome.attempts
    call.prepared = Plan(kind="", attempts=1, settled=job.settled)
    return call


def _seconds(turn: Turn, job: Job) -> float:
    return round(turn.effects.now() - datetime.fromisoformat(job.started_at).timestamp(), 3)


def _words_of(statements: list[Statement]) -> list[Statement]:
    kept: list[Statement] = []
    for each in statements:
        if isinstance(each, Instruct):
            kept.append(each)
        elif isinstance(each, If):
            branches = [Branch(condition=one.condition, body=_words_of(one.body)) for one in each.branches]
            kept.append(If(at=each.at, branches=branches, otherwise=_words_of(each.otherwise)))
    return kept
