"""What users stored with a release opens whole in every later one."""

import base64
import json
import zlib
from pathlib import Path

import pytest
from temporalio.api.enums.v1 import EventType
from temporalio.client import WorkflowHistory
from temporalio.common import RawValue
from temporalio.converter import DataConverter
from temporalio.worker import Replayer
from temporalio.workflow import NondeterminismError

from tests.hosting import hosting
from tests.promises.callees import Embedding
from turnstep.schemas import Agent, ConversationStart, Topic, TurnResult
from turnstep.schemas.bundle import Bundle
from turnstep.steps import load_config
from turnstep.steps.selection.cache import Variant
from turnstep.testing import call, say
from turnstep.worker import TurnstepPlugin
from turnstep.workflows import Conversation
from turnstep.workflows.conversation.repeats import restored

HERE = Path(__file__).parent
RELEASES = sorted((HERE / "histories").iterdir())
FILES = sorted((HERE / "histories").glob("*/*.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)

STEPS = """
    ACTIVITY_TASK_COMPLETED ACTIVITY_TASK_FAILED ACTIVITY_TASK_CANCEL_REQUESTED MARKER_RECORDED TIMER_FIRED
    CHILD_WORKFLOW_EXECUTION_COMPLETED UPSERT_WORKFLOW_SEARCH_ATTRIBUTES WORKFLOW_EXECUTION_SIGNALED
    WORKFLOW_EXECUTION_CONTINUED_AS_NEW WORKFLOW_EXECUTION_COMPLETED WORKFLOW_EXECUTION_CANCELED
""".split()  # noqa: SIM905


def history_in(file, change=lambda text: text):
    return WorkflowHistory.from_json(file.name.split(".")[0], change(file.read_text()))


def events_in(release):
    return [event for file in sorted(release.glob("*.json")) for event in history_in(file).events]


def continuation_in(release):
    """The payload with which a conversation continued as new."""
    started = history_in(release / "conversation.2.json").events[0]
    return started.workflow_execution_started_event_attributes.input.payloads[0]


async def replay(history, converter=None):
    if not any(event.HasField("workflow_task_completed_event_attributes") for event in history.events):
        return  # The run has only just begun, and the SDK's replayer would wait for ever.
    options = {"plugins": [TurnstepPlugin()], "data_converter": converter or DataConverter.default}
    await Replayer(workflows=[Conversation, Embedding], **options).replay_workflow(history)


def opens_whole(model, data):
    """Nothing is lost, and nothing gained: a field added since is not written while it has its default."""
    return model.model_validate_json(data).model_dump(mode="json") == json.loads(data)


def unpacked(packed):
    return json.loads(zlib.decompress(base64.b64decode(packed)))


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
async def test_a_recorded_history_replays(file):
    await replay(history_in(file))


async def test_replay_notices_a_step_that_the_code_does_not_take():
    changed = history_in(RELEASES[0] / "conversation.1.json", lambda text: text.replace('"timetable"', '"other"'))
    with pytest.raises(NondeterminismError):
        await replay(changed)


def test_the_newest_histories_take_every_kind_of_step():
    events = events_in(RELEASES[-1])
    taken = {f"event {EventType.Name(event.event_type).removeprefix('EVENT_TYPE_')}" for event in events}
    for event in events:
        accepted = event.workflow_execution_update_accepted_event_attributes.accepted_request
        taken.add(f"update {accepted.input.name}")
        taken.add(f"activity {event.activity_task_scheduled_event_attributes.activity_type.name}")
    promised = [
        line for line in (HERE / "surface.txt").read_text().splitlines() if line.startswith(("update", "activ"))
    ]
    assert {*promised, *(f"event {name}" for name in STEPS)} - taken == set()


def test_the_newest_histories_hold_a_pause_between_workflow_tasks():
    markers = [event.marker_recorded_event_attributes.details for event in events_in(RELEASES[-1])]
    assert any(b'"pause-' in each["patch-data"].payloads[0].data for each in markers if "patch-data" in each)


@each_release
def test_stored_turns_and_agents_open_whole(release):
    events = events_in(release)
    results = [
        payload.data
        for event in events
        for payload in event.workflow_execution_update_completed_event_attributes.outcome.success.payloads
    ]
    turns = [turn for turn in map(json.loads, results) if "number" in turn]
    bases = {turn["message_id"]: turn for turn in turns if turn.pop("base", False)}
    whole = [turn for turn in turns if "like" not in turn]
    assert whole and all(opens_whole(TurnResult, json.dumps(turn)) for turn in whole)
    assert all(restored(turn, bases[turn["like"]]).trace for turn in turns if "like" in turn)

    start = continuation_in(release)
    assert opens_whole(ConversationStart, start.data)
    packed = json.loads(start.data)["continuation"]["bundle"]
    assert unpacked(Bundle.unpack(packed).pack()) == unpacked(packed)


@each_release
async def test_an_open_conversation_goes_on_with_its_own_script_and_memory(release, temporal, queue):
    start = continuation_in(release)
    another = Agent(name="everything", topics=[Topic(name="rewritten")])
    async with hosting(temporal, queue, another, [call("ask_deck"), say("Aft."), say("It is aft.")]) as host:
        await host.client.start_workflow("Conversation", RawValue(start), id=queue, task_queue=queue)
        turn = await host.conversation(queue).send("Where is the cafe?")
    assert (turn.number, turn.reply) == (9, "It is aft.")
    assert turn.variables == {"passenger": "p1", "fare": 12, "port": "North"}
    assert "Sit on deck two." in json.dumps(host.model.requests[0])


def test_a_stored_cache_entry_opens_whole():
    answer = {"call": {"name": "find", "arguments": {"id": 1}}, "opaque": {"call": {}}, "usage": {"input_tokens": 9}}
    stored = {"answer": answer | {"finish_reason": "stop"}, "repairs": 1}
    assert Variant.model_validate(stored).model_dump(mode="json", exclude_defaults=True) == stored


def test_a_stored_configuration_opens_whole():
    file = HERE / "everything.toml"
    config = load_config(file)
    assert {binding.kind for binding in config.bindings.values()} == {"http", "activity", "workflow", "mcp", "prompt"}
    assert config.agent["everything"].topics["deck"].temperature == 0.5
