"""Reading turns back from Temporal's history. It needs no worker."""

from collections.abc import AsyncIterator

from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from turnstep.schemas.conversation import ConversationStart, Transcript, TurnResult

_TURN_UPDATES = {"send", "confirm", "reply_as_person"}


async def read_transcript(client: Client, conversation_id: str, last: int | None, before: int | None) -> Transcript:
    """Walk back through the runs until there are `last` turns numbered below `before`, or no older run."""
    turns: list[TurnResult] = []
    run_id: str | None = None
    older = 0
    while run_id != "" and (last is None or len(turns) < last):
        events = client.get_workflow_handle(conversation_id, run_id=run_id).fetch_history_events()
        try:
            started = (await anext(events)).workflow_execution_started_event_attributes
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND and run_id:
                return Transcript(turns=turns, expired=older)
            raise
        [start] = await client.data_converter.decode(started.input.payloads, [ConversationStart])
        older = start.continuation.memory.turns if start.continuation else 0
        if before is None or older + 1 < before:
            turns[:0] = [turn async for turn in _turns(client, events) if before is None or turn.number < before]
        run_id = started.continued_execution_run_id
    return Transcript(turns=turns if last is None else turns[max(0, len(turns) - last) :])


async def _turns(client: Client, events: AsyncIterator[HistoryEvent]) -> AsyncIterator[TurnResult]:
    turn_ids = set()
    async for event in events:
        accepted = event.workflow_execution_update_accepted_event_attributes.accepted_request
        completed = event.workflow_execution_update_completed_event_attributes
        if accepted.input.name in _TURN_UPDATES:
            turn_ids.add(accepted.meta.update_id)
        elif completed.meta.update_id in turn_ids and completed.outcome.HasField("success"):
            [turn] = await client.data_converter.decode(completed.outcome.success.payloads, [TurnResult])
            yield turn
