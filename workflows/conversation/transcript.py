"""Reading turns back from Temporal's history. It needs no worker."""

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
            first = await anext(events)
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND and run_id:
                return Transcript(turns=turns, expired=older)
            raise
        await (reader := RunReader(client)).read(first)
        older = reader.turns_before
        if before is None or older + 1 < before:
            found = [turn async for event in events if (turn := await reader.read(event))]
            turns[:0] = [turn for turn in found if before is None or turn.number < before]
        run_id = first.workflow_execution_started_event_attributes.continued_execution_run_id
    return Transcript(turns=turns if last is None else turns[max(0, len(turns) - last) :])


class RunReader:
    """Takes one run's events, in order."""

    def __init__(self, client: Client) -> None:
        self._converter = client.data_converter
        self._turn_ids: set[str] = set()
        self.turns_before = 0
        """How many turns earlier runs took. The first event says."""

    async def read(self, event: HistoryEvent) -> TurnResult | None:
        """The turn that this event finishes, if it does."""
        match event.WhichOneof("attributes"):
            case "workflow_execution_started_event_attributes":
                payloads = event.workflow_execution_started_event_attributes.input.payloads
                [start] = await self._converter.decode(payloads, [ConversationStart])
                self.turns_before = start.continuation.memory.turns if start.continuation else 0
            case "workflow_execution_update_accepted_event_attributes":
                accepted = event.workflow_execution_update_accepted_event_attributes.accepted_request
                if accepted.input.name in _TURN_UPDATES:
                    self._turn_ids.add(accepted.meta.update_id)
            case "workflow_execution_update_completed_event_attributes":
                completed = event.workflow_execution_update_completed_event_attributes
                if completed.meta.update_id in self._turn_ids and completed.outcome.HasField("success"):
                    turn: TurnResult = (await self._converter.decode(completed.outcome.success.payloads, [TurnResult]))[
                        0
                    ]
                    return turn
        return None
