"""The actions that Temporal Cloud would bill for a turn, by the rules of its documentation.

Heartbeats and queries leave no event, so they come from the server's count of its requests.
"""

import asyncio
import re
import urllib.request
from collections import Counter
from collections.abc import Iterable

from temporalio.api.history.v1 import HistoryEvent

from benchmarks.cost.rig import Chat, Rig

TURNS = 3
_EVENTS = {
    "workflow_execution_update_accepted_event_attributes": "updates",
    "activity_task_scheduled_event_attributes": "activities",
    "timer_started_event_attributes": "others",
    "workflow_execution_signaled_event_attributes": "others",
    "workflow_execution_continued_as_new_event_attributes": "others",
}
_REQUESTS = {"RecordActivityTaskHeartbeat": "heartbeats", "QueryWorkflow": "queries"}


async def billed(rig: Rig, chat: Chat) -> dict[str, float]:
    """For each of the next turns of a conversation that is under way. Nothing else may run meanwhile."""
    before = await _so_far(rig, chat)
    await chat.take(TURNS)
    await asyncio.sleep(0.5)  # A follower asks once more after the turn.
    actions = await _so_far(rig, chat) - before
    return {kind: round(count / TURNS, 1) for kind, count in ({"all": actions.total()} | actions).items()}


async def _so_far(rig: Rig, chat: Chat) -> Counter[str]:
    history = await rig.client.get_workflow_handle(chat.id).fetch_history()
    return in_history(history.events) + await asyncio.to_thread(in_requests, rig.metrics_url)


def in_history(events: Iterable[HistoryEvent]) -> Counter[str]:
    actions, tasks_with_local_activities = Counter[str](), set[int]()
    for event in events:
        if kind := _EVENTS.get(event.WhichOneof("attributes") or ""):
            actions[kind] += 1
        actions["others"] += max(0, event.activity_task_started_event_attributes.attempt - 1)
        actions["others"] += 2 * event.HasField("start_child_workflow_execution_initiated_event_attributes")
        upserted = event.upsert_workflow_search_attributes_event_attributes.search_attributes.indexed_fields
        actions["others"] += any(name != "TemporalChangeVersion" for name in upserted)
        if (marker := event.marker_recorded_event_attributes).marker_name == "core_local_activity":
            tasks_with_local_activities.add(marker.workflow_task_completed_event_id)
    return actions + Counter(local_activities=len(tasks_with_local_activities))


def in_requests(metrics_url: str) -> Counter[str]:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(metrics_url) as response:
        lines = re.findall(r"^service_requests\{(.*)\} (\d+)", response.read().decode(), re.MULTILINE)
    return Counter(
        {
            kind: sum(int(count) for labels, count in lines if f'"{name}"' in labels and '"frontend"' in labels)
            for name, kind in _REQUESTS.items()
        }
    )
