"""Reading turns and interventions back from Temporal's history. It needs no worker."""

from collections.abc import AsyncIterator, Sequence
from datetime import UTC
from typing import Any, NamedTuple, get_args

from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client, WorkflowHistory
from temporalio.service import RPCError, RPCStatusCode

from turnstep.schemas.background import RECORD_TURN
from turnstep.schemas.conversation import ConversationStart, Intervention, Transcript, TurnResult
from turnstep.schemas.frozen import Json
from turnstep.workflows.conversation.repeats import restored

_TURNS = {"send", "confirm", "reply_as_person", "announce"}
_INTERVENTIONS = get_args(Intervention.model_fields["kind"].annotation)


async def read_transcript(client: Client, conversation_id: str, last: int | None, before: int | None) -> Transcript:
    """Walk back through the runs until there are `last` turns numbered below `before`, or no older run."""
    found: list[TurnResult | Intervention] = []
    expired = 0
    async for run in _runs(client, conversation_id):
        reader = await run.reader(client)
        expired = reader.turns_before
        if before is None or expired < before:
            entries = [entry async for event in run.events if (entry := await reader.read(event))]
            found[:0] = [entry for entry in entries if before is None or number_of(entry) < before]
        if last is not None and sum(isinstance(entry, TurnResult) for entry in found) >= last:
            expired = 0
            break
    turns = [entry for entry in found if isinstance(entry, TurnResult)]
    turns = turns if last is None else turns[max(0, len(turns) - last) :]
    since = turns[0].number if turns and turns[0].number > expired + 1 else 0
    interventions = [entry for entry in found if isinstance(entry, Intervention) and entry.after_turn >= since]
    return Transcript(turns=turns, expired=expired, interventions=interventions)


async def run_of_turn(client: Client, conversation_id: str, number: int) -> str | None:
    """The id of the run that took a turn, or will, unless that has passed Temporal's retention."""
    async for run in _runs(client, conversation_id, page_size=1):
        if (await run.reader(client)).turns_before < number:
            return run.id
    return None


async def histories(client: Client, conversation_id: str) -> list[WorkflowHistory]:
    """Each run's whole history, oldest first, as far back as Temporal retains them."""
    newest_first = [
        WorkflowHistory(conversation_id, [run.first, *[event async for event in run.events]])
        async for run in _runs(client, conversation_id)
    ]
    return newest_first[::-1]


class RunReader:
    """Takes one run's events, in order."""

    def __init__(self, client: Client) -> None:
        self._converter = client.data_converter
        self._accepted: dict[str, tuple[str, Sequence[Payload]]] = {}
        self._bases: dict[str, Json] = {}
        self._run_id, self._newest_turn = "", 0
        self.turns_before = 0
        """How many turns earlier runs took. The first event says."""
        self._ending: Intervention | None = None

    async def read(self, event: HistoryEvent) -> TurnResult | Intervention | None:
        """What this event finishes, if anything."""
        match event.WhichOneof("attributes"):
            case "workflow_execution_started_event_attributes":
                started = event.workflow_execution_started_event_attributes
                [start] = await self._converter.decode(started.input.payloads, [ConversationStart])
                self._newest_turn = self.turns_before = start.continuation.memory.turns if start.continuation else 0
                self._run_id = started.original_execution_run_id
            case "workflow_execution_update_accepted_event_attributes":
                request = event.workflow_execution_update_accepted_event_attributes.accepted_request
                self._accepted[request.meta.update_id] = request.input.name, request.input.args.payloads
            case "workflow_execution_update_admitted_event_attributes":  # where a reset has applied it again
                request = event.workflow_execution_update_admitted_event_attributes.request
                self._accepted[request.meta.update_id] = request.input.name, request.input.args.payloads
            case "workflow_execution_update_completed_event_attributes":
                completed = event.workflow_execution_update_completed_event_attributes
                name, arguments = self._accepted.pop(completed.meta.update_id, ("", ()))
                if completed.outcome.HasField("success") and name in _TURNS:
                    return await self._turn(completed.outcome.success.payloads)
                if completed.outcome.HasField("success") and name in _INTERVENTIONS:
                    return await self._intervention(event, name, arguments)
            case "activity_task_scheduled_event_attributes":
                if (scheduled := event.activity_task_scheduled_event_attributes).activity_type.name == RECORD_TURN:
                    return await self._turn(scheduled.input.payloads)
            case "workflow_execution_signaled_event_attributes":
                if (signal := event.workflow_execution_signaled_event_attributes).signal_name == "end":
                    self._ending = self._ending or await self._intervention(event, "end", signal.input.payloads)
            case "workflow_execution_completed_event_attributes" if self._ending:  # after the turn that it cancelled
                return self._ending.model_copy(update={"after_turn": self._newest_turn})
        return None

    async def _turn(self, payloads: Sequence[Payload]) -> TurnResult:
        stored: Json = (await self._converter.decode(payloads))[0]
        if stored.get("base"):
            self._bases[stored["message_id"]] = stored
        turn = restored(stored, self._bases[stored["like"]] if "like" in stored else None)
        self._newest_turn = turn.number
        return turn

    async def _intervention(self, event: HistoryEvent, kind: Any, payloads: Sequence[Payload]) -> Intervention | None:
        arguments = await self._converter.decode(payloads) if payloads else []
        variables = arguments.pop(0) if kind == "set_variables" else {}
        if kind == "set_variables" and not variables:  # which is how a conversation is opened
            return None
        return Intervention(
            id=f"{self._run_id}-{event.event_id}",
            kind=kind,
            after_turn=self._newest_turn,
            at=event.event_time.ToDatetime(UTC).isoformat(),
            actor=next((each for each in arguments if isinstance(each, str)), None),
            variables=variables,
        )


class _Run(NamedTuple):
    id: str
    first: HistoryEvent
    events: AsyncIterator[HistoryEvent]
    """Those after the first."""

    async def reader(self, client: Client) -> RunReader:
        """One that has had the first event."""
        await (reader := RunReader(client)).read(self.first)
        return reader


async def _runs(client: Client, conversation_id: str, page_size: int | None = None) -> AsyncIterator[_Run]:
    """Newest first, as far back as Temporal retains them."""
    run_id: str | None = None
    while run_id != "":
        events = client.get_workflow_handle(conversation_id, run_id=run_id).fetch_history_events(page_size=page_size)
        try:
            first = await anext(events)
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND and run_id:
                return
            raise
        started = first.workflow_execution_started_event_attributes
        yield _Run(run_id or started.original_execution_run_id, first, events)
        run_id = started.continued_execution_run_id


def number_of(entry: TurnResult | Intervention) -> int:
    return entry.number if isinstance(entry, TurnResult) else entry.after_turn
