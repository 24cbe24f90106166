"""A lean conversation stores once what its results repeat, and every reader still gets them whole."""

import json

from hypothesis import given
from hypothesis import strategies as st

from tests.hosting import hosting
from turnstep.schemas import Agent, Topic, TurnResult
from turnstep.schemas.agent import Variable
from turnstep.schemas.conversation import Message
from turnstep.schemas.trace import Entered, Ran, Selected
from turnstep.testing import say
from turnstep.workflows.conversation.repeats import Bases, restored

INSTRUCTIONS, ADDRESS = "Answer as the post office would. " * 20, "1 Long Lane " * 30
AGENT = Agent(
    name="post",
    instructions=INSTRUCTIONS,
    start="desk",
    topics=[Topic(name="desk")],
    variables=[Variable(name="address", type="string", default=ADDRESS), Variable(name="visits", type="number")],
)

values = st.sampled_from([None, 1, 1.0, True, "x" * 200, {"like": 0}, [0], [False]])
entries = st.one_of(
    st.builds(Entered, topic=st.just("a")),
    st.builds(Ran, name=st.just("n"), target=st.just("t"), outputs=values, answered_by=st.sampled_from(["", "m"])),
    st.builds(
        Selected, topic=st.sampled_from("ab"), instructions=st.sampled_from(["", "y" * 300]), offered=st.just([])
    ),
)
turns = st.fixed_dictionaries(
    {
        "variables": st.dictionaries(st.sampled_from(["like", "base"]), values),
        "trace": st.lists(entries, max_size=3),
        "stopped": st.booleans(),
        "error": st.sampled_from([None, "failed"]),
    }
)


def stored_and_read(results):
    bases, by_id = Bases(), {}
    for result in results:
        by_id[result.message_id] = stored = json.loads(json.dumps(bases.stored(result)))
        assert "like" not in stored or by_id[stored["like"]]["base"]
        yield stored, restored(stored, by_id.get(stored.get("like")))


@given(st.lists(turns, max_size=8))
def test_any_turn_is_read_as_it_was(fields):
    results = [TurnResult(number=number, message_id=str(number), **each) for number, each in enumerate(fields)]
    assert [read.model_dump_json() for _, read in stored_and_read(results)] == [r.model_dump_json() for r in results]


def test_a_value_that_changes_once_is_not_stored_for_ever_after():
    selected = [Selected(topic="desk", instructions=INSTRUCTIONS, offered=[])]
    results = [
        TurnResult(number=number, message_id=str(number), trace=selected, variables={"address": number and ADDRESS})
        for number in range(50)
    ]
    assert sum(ADDRESS in json.dumps(stored) for stored, _ in stored_and_read(results)) < 6


async def test_a_run_holds_instructions_and_unchanged_variables_once_and_all_readers_get_them(temporal, queue):
    async with hosting(temporal, queue, AGENT, lambda _: say("Yes."), lean=True, max_turns_per_run=4) as host:
        conversation = host.conversation(queue)
        turns = [await conversation.send("one", message_id="first")]
        await conversation.set_variables({"visits": 2})
        turns += [await conversation.send("two", message_id="second"), await host.conversation(queue).send("three")]
        turns += [await conversation.send(text) for text in ("four", "five", "six")]
        again = await host.conversation(queue).send("two", message_id="second")
        runs = await host.runs(conversation)
        handle = host.client.get_workflow_handle(queue)
        turns.append(await handle.execute_update("send", Message(text="by name"), result_type=TurnResult))
        transcript = await conversation.transcript()
    assert [turn.trace[1].instructions for turn in turns] == [INSTRUCTIONS] * 7
    assert [turn.variables for turn in turns[1:]] == [{"address": ADDRESS, "visits": 2}] * 6
    assert (again, transcript.turns) == (turns[1], turns)
    for run in runs:
        outcomes = [event.workflow_execution_update_completed_event_attributes.outcome for event in run.events]
        results = [each.data.decode() for outcome in outcomes for each in outcome.success.payloads]
        held = [(INSTRUCTIONS in text, ADDRESS in text) for text in results if '"replies"' in text]
        assert held[0] == (True, True) and set(held[1:]) == {(False, False)}


async def test_a_lean_selection_holds_its_reply_once_and_no_default(temporal, queue):
    async with hosting(temporal, queue, AGENT, lambda _: say("It left on Monday."), lean=True) as host:
        turn = await (conversation := host.conversation(queue)).send("Where is it?")
        [run] = await host.runs(conversation)
    markers = [event.marker_recorded_event_attributes.details for event in run.events]
    results = [json.loads(each["result"].payloads[0].data) for each in markers if "result" in each]
    [stored] = [each for each in results if "action_id" in each]
    assert turn.reply == stored["text"] == "It left on Monday."
    assert not stored.keys() & {"parameters", "prompt", "withheld", "cached"}
