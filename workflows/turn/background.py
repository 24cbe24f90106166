"""The two rules for a call that its turn does not wait for. `afterwards.py` takes it up when it has ended."""

from turnstep.schemas import limits
from turnstep.schemas.background import Job, Launch
from turnstep.schemas.calls import Outcome
from turnstep.schemas.events import Failure
from turnstep.schemas.frozen import size_of
from turnstep.workflows.turn import budget, consent
from turnstep.workflows.turn.invocation import Invocation
from turnstep.workflows.turn.state import Turn

DEPTH = "background depth"
STARTED = "It has started, and goes on in the background. There is no result yet; you will be given it when it ends."


async def has_room(turn: Turn, call: Invocation) -> Outcome | None:
    """Nobody is asked to agree to a call that could not start."""
    if not call.is_for_later:
        return None
    jobs, program = turn.memory.background, turn.program
    running = {consent.identity_of(program.contract(job.action), job.inputs) for job in jobs if job.by != "hook"}
    room = limits.BACKGROUND_BYTES + limits.ON_WAITING_BYTES * (call.by == "hook")
    if consent.identity(call) in running:
        failure = Failure(kind="ask_user", message="This very call is still running, so it was not made again.")
    elif len(running) >= limits.BACKGROUND_ACTIONS and call.by != "hook":
        failure = Failure(kind="retry_later", message=f"{len(running)} background actions are running already.")
    elif size_of([*jobs, _job(turn, call, "")]) > room:
        message = f"The background actions would take more than {room} bytes with their inputs."
        failure = Failure(kind="retry_later" if jobs else "ask_user", message=message)
    elif turn.counts[DEPTH] >= limits.BACKGROUND_DEPTH and call.by != "hook":
        failure = Failure(kind="escalate", message=f"{turn.counts[DEPTH]} background actions have led to this one.")
    else:
        return None
    call.refused = call.by != "hook"
    return Outcome(failure=failure)


async def start(turn: Turn, call: Invocation) -> Outcome | None:
    if not call.is_for_later:
        return None
    request = call.request(turn.memory, turn.effects.new_key, metered=budget.is_set(turn.program.settings))
    job = _job(turn, call, turn.effects.new_key())
    turn.memory.background = [*turn.memory.background, job]
    turn.effects.launch(Launch(id=job.id, call=request, plan=call.prepared), turn.label(call.name))
    call.background, call.ran = "started", True
    return Outcome()


def _job(turn: Turn, call: Invocation, job_id: str) -> Job:
    assert call.by in ("model", "script", "hook")
    return Job(
        id=job_id,
        name=call.name,
        started_at=turn.timestamp(),
        action=call.action.model_copy(update={"description": "", "inputs": None}),
        by=call.by,
        event=call.event.model_copy(update={"opaque": None}),
        key=call.key,
        inputs=call.inputs,
        settled=None if call.settled == call.inputs else call.settled,
        suspects=list(call.suspects),
        then=call.then or [],
        depth=turn.counts[DEPTH] + 1,
        chained=call.chained,
    )
