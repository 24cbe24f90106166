"""What Temporal's own events say of a conversation, over all its runs."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC

from temporalio.api.enums.v1 import EventType, TimeoutType, WorkflowTaskFailedCause
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from turnstep.schemas.calls import ATTEMPT
from turnstep.schemas.conversation import TurnResult
from turnstep.workflows.conversation.transcript import RunReader, histories


@dataclass
class History:
    runs: int = 0
    accepted: list[str] = field(default_factory=list)
    results: list[TurnResult] = field(default_factory=list)
    attempts: Counter[str] = field(default_factory=Counter)
    """How many attempts were scheduled under each idempotency key."""
    finished: dict[str, float] = field(default_factory=dict)
    """When an attempt under each key first succeeded."""
    mishaps: Counter[str] = field(default_factory=Counter)
    """What Temporal had to recover from."""

    async def add_run(self, events: Sequence[HistoryEvent], reader: RunReader) -> None:
        self.runs += 1
        keys: dict[int, str] = {}
        for event in events:
            if isinstance(finished := await reader.read(event), TurnResult):
                self.results.append(finished)
            match event.event_type:
                case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_ACCEPTED:
                    self.accepted.append(event.workflow_execution_update_accepted_event_attributes.protocol_instance_id)
                case EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED:
                    scheduled = event.activity_task_scheduled_event_attributes
                    if scheduled.activity_type.name == ATTEMPT:
                        keys[event.event_id] = json.loads(scheduled.input.payloads[0].data)["call"]["key"]
                        self.attempts[keys[event.event_id]] += 1
                case EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED:
                    if key := keys.get(event.activity_task_completed_event_attributes.scheduled_event_id):
                        self.finished.setdefault(key, event.event_time.ToDatetime(UTC).timestamp())
                case EventType.EVENT_TYPE_ACTIVITY_TASK_STARTED:
                    self.mishaps["activities retried"] += event.activity_task_started_event_attributes.attempt > 1
                case EventType.EVENT_TYPE_ACTIVITY_TASK_TIMED_OUT:
                    self.mishaps["activities timed out"] += 1
                case EventType.EVENT_TYPE_WORKFLOW_TASK_TIMED_OUT:
                    timeout = event.workflow_task_timed_out_event_attributes.timeout_type
                    self.mishaps["workflow tasks lost"] += timeout == TimeoutType.TIMEOUT_TYPE_START_TO_CLOSE
                case EventType.EVENT_TYPE_WORKFLOW_TASK_FAILED:
                    cause = WorkflowTaskFailedCause.Name(event.workflow_task_failed_event_attributes.cause)
                    self.mishaps[cause.lower().replace("_cause_", ": ").replace("_", " ")] += 1


async def read_history(client: Client, conversation_id: str) -> History:
    """It is empty if Temporal has lost the conversation."""
    history = History()
    try:
        runs = await histories(client, conversation_id)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return history
    for run in runs:
        await history.add_run(run.events, RunReader(client))
    return history
