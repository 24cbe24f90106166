"""What a turn writes to history, and what it saves by leaving things out."""

import json

import pytest
from temporalio.converter import DataConverter, DefaultPayloadConverter
from temporalio.worker import Replayer

from tests.hosting import hosting
from tests.polling import until
from turnstep.schemas import Action, Agent, Topic
from turnstep.schemas.calls import ATTEMPT, PLAN
from turnstep.schemas.selection import STEP
from turnstep.steps import ActionFailed, action
from turnstep.testing import call, raw, say
from turnstep.testing.answers import delayed
from turnstep.workflows import Conversation

DESCRIPTION = "Find a parcel by its number."
AGENT = Agent(
    name="post",
    instructions="Be brief.",
    start="desk",
    topics=[Topic(name="desk", actions=[Action(name="find")])],
)


def finder(calls, *, fails=False, **terms):
    @action(**terms)
    async def find(number: int, depth: int = 2) -> str:
        """Find a parcel by its number."""
        calls.append((number, depth))
        if fails:
            raise ActionFailed("retry_later", "Busy.")
        return "In Ghent."

    return [find]


def answer(request):
    return say("Done.") if request["messages"][-1]["role"] == "tool" else call("find", number=7)


def scheduled(history, name):
    events = (event.activity_task_scheduled_event_attributes for event in history.events)
    return [json.loads(each.input.payloads[0].data) for each in events if each.activity_type.name == name]


def prompts_in(history):
    results = (event.activity_task_completed_event_attributes.result.payloads for event in history.events)
    return [json.loads(json.loads(each[0].data)["prompt"]) for each in results if each and b'"prompt"' in each[0].data]


def local_activities(history):
    markers = (event.marker_recorded_event_attributes.details for event in history.events)
    return [json.loads(each["data"].payloads[0].data)["activity_type"] for each in markers if "data" in each]


async def test_a_run_holds_its_tools_once_and_with_a_setting_every_prompt_whole(temporal, queue):
    calls, whole = [], {"whole_prompts": True}
    async with hosting(temporal, queue, AGENT, answer, actions=finder(calls), worker_settings=whole) as h:
        conversation = h.conversation()
        await conversation.send("one")
        await conversation.send("two")
        [history] = await h.runs(conversation)
    assert [DESCRIPTION in json.dumps(request) for request in scheduled(history, STEP)] == [True, False, False, False]
    assert prompts_in(history) == h.model.requests
    assert (calls, local_activities(history)) == ([(7, 2), (7, 2)], [])


async def test_a_prompt_is_whole_only_where_history_would_not_show_all_that_the_model_was_given(temporal, queue):
    answers = [call("find", number=7), say("Done."), call("find", number="seven"), say("Which?"), say("Bye.")]
    async with hosting(temporal, queue, AGENT, answers, actions=finder([]), temperature=0.5) as h:
        conversation = h.conversation()
        for text in ("one", "two", "three"):
            await conversation.send(text)
        [history] = await h.runs(conversation)
    first, after_call, repaired, last = prompts_in(history)
    assert [first, repaired] == [h.model.requests[0], h.model.requests[3]]
    assert after_call["messages"][1:] == h.model.requests[1]["messages"][-1:]
    assert (last["temperature"], last["messages"][1]["content"]) == (0.5, "three")
    assert not any(text in json.dumps(last) for text in (DESCRIPTION, "Be brief.", "Ghent"))
    assert all(text in json.dumps(scheduled(history, STEP)[-1]) for text in ("Be brief.", "Ghent"))


class SortsKeys(DefaultPayloadConverter):
    """As any converter derived from the default does."""


@pytest.mark.filterwarnings("ignore:If you're using Pydantic", "ignore::pydantic.PydanticDeprecatedSince20")
async def test_the_tools_are_known_again_whatever_order_their_keys_arrive_in(temporal, queue):
    converter = DataConverter(payload_converter_class=SortsKeys)
    async with hosting(temporal, queue, AGENT, answer, actions=finder([]), converter=converter) as h:
        conversation = h.conversation()
        await conversation.send("one")
        [history] = await h.runs(conversation)
    assert [DESCRIPTION in json.dumps(request) for request in scheduled(history, STEP)] == [True, False]


@pytest.mark.parametrize("lean", [False, True])
async def test_a_new_worker_is_sent_the_tools_again(temporal, queue, lean):
    async with hosting(temporal, queue, AGENT, answer, actions=finder([]), lean=lean) as h:
        conversation = h.conversation()
        await conversation.send("one")
    async with hosting(temporal, queue, AGENT, answer, actions=finder([]), lean=lean) as h:
        turn = await conversation.send("two")
        [history] = await h.runs(conversation)
    assert (turn.reply, turn.error) == ("Done.", None)
    assert [request["tools"][0]["function"]["description"] for request in h.model.requests] == [DESCRIPTION] * 2
    await Replayer(workflows=[Conversation], data_converter=h.client.data_converter).replay_workflow(history)


async def test_an_open_conversation_follows_a_bindings_new_policy(temporal, queue):
    calls = []
    async with hosting(temporal, queue, AGENT, answer, actions=finder(calls, fails=True, attempts=3)) as h:
        conversation = h.conversation()
        await conversation.open()
    async with hosting(temporal, queue, AGENT, answer, actions=finder(calls, fails=True, attempts=1)) as h:
        turn = await conversation.send("one")
        [history] = await h.runs(conversation)
    assert calls == [(7, 2)]
    assert [entry.failure.message for entry in turn.trace if entry.kind == "ran"] == ["Busy."]
    assert ["assumed" in attempt for attempt in scheduled(history, ATTEMPT)] == [True, False]
    assert local_activities(history) == [PLAN]


async def test_lean_keeps_prompts_out_of_history_and_actions_in_activities(temporal, queue):
    async with hosting(temporal, queue, AGENT, answer, actions=finder([]), lean=True) as h:
        conversation = h.conversation()
        turn = await conversation.send("one")
        [history] = await h.runs(conversation)
    assert (local_activities(history), scheduled(history, STEP)) == ([STEP, STEP], [])
    assert len(scheduled(history, ATTEMPT)) == 1
    assert DESCRIPTION in json.dumps(h.model.requests[0])
    assert not any(DESCRIPTION.encode() in event.SerializeToString() for event in history.events)
    assert [entry.instructions for entry in turn.trace if entry.kind == "selected"] == ["Be brief."] * 2


@pytest.mark.parametrize("fails", [False, True])
async def test_the_trace_offers_only_what_the_shortlist_showed(temporal, queue, fails):
    names = ["find_parcel", "weigh_letter", "sell_stamps"]
    topic = Topic(name="desk", actions=[Action(name=name, target="find", description=name) for name in names])
    agent = Agent(name="post", start="desk", topics=[topic])
    async with hosting(
        temporal, queue, agent, [raw(401, {}) if fails else say("Hi.")], actions=finder([]), shortlist=1
    ) as h:
        selected = (await h.conversation().send("Some stamps, please")).trace[-1]
    assert [tool["function"]["name"] for tool in h.model.requests[0]["tools"]] == ["sell_stamps"]
    assert selected.offered == ([] if fails else ["sell_stamps"])
    assert selected.left_out == 2


@pytest.mark.parametrize("lean", [False, True])
async def test_ending_during_a_selection_is_no_bug(temporal, queue, lean, caplog):
    async with hosting(temporal, queue, AGENT, [delayed(60, say("Late."))], actions=finder([]), lean=lean) as h:
        await (conversation := h.conversation()).submit("one")
        await until(lambda: h.model.requests)
        await conversation.end()
        [turn] = (await conversation.transcript()).turns
    assert "crashed" not in [entry.kind for entry in turn.trace]
    assert "a bug in turnstep" not in caplog.text
