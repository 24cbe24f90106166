"""From Temporal's history to whole turns.

A turn's result holds only a clipped trace, and nothing of what the conversation remembered. So Temporal's own replayer
runs the workflow again, with the agent that it recorded, and each turn's effects are noted as they pass. That needs no
worker or model, and gives each turn the rules of the release that took it.
"""

# ruff: noqa: A002 - the SDK names this argument `input`

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast

from temporalio import worker, workflow
from temporalio.client import WorkflowHistory
from temporalio.converter import DataConverter

from turnstep.app.replay.steps import Asking, Calling, Ending, RecordedTurn, Selecting, Step, copy_of, step_for
from turnstep.schemas.background import Job, Launch
from turnstep.schemas.calls import Call, Outcome, Plan
from turnstep.schemas.consent import Confirmation
from turnstep.schemas.conversation import Message
from turnstep.schemas.selection import Selection, SelectionRequest
from turnstep.worker import TurnstepPlugin
from turnstep.workflows import Conversation
from turnstep.workflows.conversation.dispatcher import Dispatcher
from turnstep.workflows.turn.effects import Effects, Output, Verdict
from turnstep.workflows.turn.state import Turn

T = TypeVar("T")
Read = Callable[[Sequence[WorkflowHistory]], Awaitable[list[RecordedTurn]]]


class Unreadable(Exception):
    """A history that cannot be had, or that the workflow does not follow."""


@asynccontextmanager
async def reading(converter: DataConverter = DataConverter.default) -> AsyncIterator[Read]:
    """Gives a function from one conversation's runs to its turns. One replayer serves all, as it is slow to start."""
    waiting, turns = list[WorkflowHistory](), list[RecordedTurn]()

    async def histories() -> AsyncIterator[WorkflowHistory]:
        while True:
            yield waiting.pop()

    async def read(runs: Sequence[WorkflowHistory]) -> list[RecordedTurn]:
        turns.clear()
        for run in filter(_has_begun, runs):
            waiting.append(run)
            if failure := (await anext(results)).replay_failure:
                raise Unreadable(_why(failure))
        return list(turns)

    replayer = worker.Replayer(
        workflows=[Conversation], plugins=[TurnstepPlugin()], interceptors=[_Noting(turns)], data_converter=converter
    )
    async with replayer.workflow_replay_iterator(histories()) as results:
        yield read


def _has_begun(run: WorkflowHistory) -> bool:
    """The replayer would wait for ever on a run that has not."""
    return any(event.HasField("workflow_task_completed_event_attributes") for event in run.events)


def _why(failure: Exception) -> str:
    if "Unknown payload encoding" in str(failure):
        return "it was stored through a codec; name that in TURNSTEP_CODEC"
    return f"this version of turnstep cannot follow its history: {str(failure)[:300]}"


@dataclass
class _Noting(worker.Interceptor):
    turns: list[RecordedTurn]

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return cast(type[_Inbound], partial(_Inbound, self.turns))


class _Inbound(worker.WorkflowInboundInterceptor):
    def __init__(self, turns: list[RecordedTurn], next: worker.WorkflowInboundInterceptor) -> None:
        super().__init__(next)
        self._turns = turns

    async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
        self._is_first = input.args[0].continuation is None
        workflow.instance()._dispatcher.play = self._play
        return await super().execute_workflow(input)

    async def _play(self, turn: Turn, cause: Message | Job, work: Callable[[Turn], Awaitable[None]]) -> None:
        self._turns.append(recorded := RecordedTurn(turn.program, copy_of(turn.memory), cause, work, self._is_first))
        self._is_first = False
        turn.effects = noted = _NotedEffects(turn, real := turn.effects, recorded, workflow.instance()._dispatcher)
        await work(turn)
        noted.note(Ending(turn.memory.status))
        turn.effects = real


@dataclass
class _NotedEffects:
    turn: Turn
    real: Effects
    recorded: RecordedTurn
    dispatcher: Dispatcher

    async def select(self, request: SelectionRequest, label: str, *, to_user: bool) -> Selection:
        return await self._answered(Selecting.of(self.turn, request), self.real.select(request, label, to_user=to_user))

    async def prepare(self, call: Call, label: str) -> Outcome:
        outcome = await self.real.prepare(call, label)
        self.recorded.prepared.append((call, outcome))
        return outcome

    async def act(self, call: Call, label: str, *, known: Plan | None, planned: Plan | None) -> Outcome:
        step = Calling.of(self.turn, call)
        outcome = await self._answered(step, self.real.act(call, label, known=known, planned=planned))
        if outcome.again:  # Nothing ran: the worker's binding was newer than the one on record.
            self.recorded.steps = [each for each in self.recorded.steps if each is not step]
        return outcome

    def launch(self, launch: Launch, label: str) -> None:
        self.note(Calling.of(self.turn, launch.call, launch.id))
        self.real.launch(launch, label)

    async def confirm(self, question: Confirmation) -> Verdict:
        step, began = Asking.of(self.turn, question), self.now()
        verdict = await self._answered(step, self.real.confirm(question))
        step.seconds, progress = self.now() - began, self.dispatcher.progress()
        step.said, step.afterwards = progress.message if progress else None, copy_of(self.turn.memory)
        return verdict

    def revised(self) -> bool:
        self.recorded.revisions.append(answer := self.real.revised())
        return answer

    def emit(self, output: Output) -> None:
        if step := step_for(output):
            self.note(step)
        self.real.emit(output)

    def new_key(self) -> str:
        return self.real.new_key()

    def now(self) -> float:
        return self.real.now()

    def note(self, step: Step) -> None:
        if self.is_running():
            self.recorded.steps.append(step.taken_in(self.turn))

    def is_running(self) -> bool:
        """When its conversation is ended, a turn sees its step fail, and goes on for a moment with nobody listening."""
        return self.dispatcher.stopper.turn is self.turn

    async def _answered(self, step: Step, answering: Awaitable[T]) -> T:
        self.note(step)
        try:
            step.answer = answer = await answering
        except Exception as error:
            step.answer = error if self.is_running() else None
            raise
        return answer
