import asyncio
import json
from datetime import timedelta

import pytest
from temporalio import workflow
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import WorkflowExecutionStatus

from tests.hosting import hosting
from tests.polling import until
from turnstep.schemas import Action, Agent, AgentMessage, Topic, UserMessage, limits
from turnstep.schemas.agent import EndSession, Escalate, Input, Tool, UseAction, Variable
from turnstep.schemas.conversation import ConversationStart, ConversationState
from turnstep.schemas.expressions import Reference
from turnstep.schemas.statements import Instruct
from turnstep.steps import action
from turnstep.testing import call, delayed, raw, say
from turnstep.workflows import Conversation, ConversationError
from turnstep.workflows.conversation import display

paid = []


@action
def pay(amount: float) -> str:
    """Pay an amount."""
    paid.append(amount)
    return "paid"


@action(read_only=True)
async def fetch(size: int) -> str:
    """Fetch some text."""
    return "x" * size


@action
async def delete_everything() -> str:
    """No topic offers this."""
    return "deleted"


ACTIONS = [pay, fetch, delete_everything]


def desk(text="Old rules.", **fields):
    account = Reference(namespace="variables", name="account")
    topic = Topic(
        name="desk",
        instructions=[Instruct(text=[text, " Account ", account])],
        actions=[Action(name="pay", confirm=True, inputs=[Input(name="amount", type="number")]), Action(name="fetch")],
        tools=[
            Tool(name="pay", does=UseAction(action="pay")),
            Tool(name="fetch", does=UseAction(action="fetch")),
            Tool(name="person", does=Escalate()),
            Tool(name="bye", does=EndSession()),
        ],
    )
    fields = {"variables": [Variable(name="account", mode="linked")]} | fields
    return Agent(name="bank", start="desk", topics=[topic], welcome="Hello.", error="Broke.", **fields)


def echo(request):
    return say(f"re {request['messages'][-1]['content']}")


def seen(request):
    return json.dumps(request["messages"], ensure_ascii=False)


@pytest.fixture
def host(temporal, queue):
    paid.clear()
    return lambda answers=(), agent=None, **rest: hosting(
        temporal, queue, agent or desk(), answers, actions=ACTIONS, **rest
    )


async def refused(request):
    with pytest.raises(ConversationError) as caught:
        await request
    return caught.value


async def test_the_router_picks_a_topic_which_offers_only_its_own_actions(host):
    topics = [Topic(name="files", description="Reading files", actions=[Action(name="fetch")]), Topic(name="other")]
    answers = [call("files"), call("fetch", size=3), say("Here.")]
    async with host(answers, Agent(name="python", topics=topics)) as h:
        turn = await h.conversation().send("Read it")
    assert (turn.reply, turn.topic, [use.name for use in turn.actions]) == ("Here.", "files", ["files", "fetch"])
    routing, acting, replying = h.model.requests
    assert routing["tool_choice"] == "required"
    assert [(t["function"]["name"], t["function"]["description"]) for t in acting["tools"]] == [
        ("fetch", "Fetch some text.")
    ]
    assert "xxx" in seen(replying)


async def test_the_welcome_is_a_field_and_never_part_of_a_reply(host):
    async with host(echo) as h:
        conversation = h.conversation()
        assert (await conversation.open()).welcome == "Hello."
        assert not h.model.requests
        assert (await conversation.send("hi")).replies == ["re hi"]


async def test_a_conversation_starts_from_given_variables_and_history(host):
    history = [UserMessage(text="earlier question"), AgentMessage(text="earlier answer")]
    async with host(echo) as h:
        conversation = h.conversation(variables={"account": "{{ 6 * 7 }}"}, history=history)
        await conversation.send("hi")
        await conversation.set_variables({"account": "acct_2"})
        await conversation.send("again")
    assert "Account {{ 6 * 7 }}" in seen(h.model.requests[0])
    assert "earlier answer" in seen(h.model.requests[0])
    assert "Account acct_2" in seen(h.model.requests[1])


async def test_bad_input_is_refused_and_changes_nothing(host):
    async with host(echo) as h:
        conversation = h.conversation()
        await conversation.open()
        for request, cause in [
            (conversation.send(" "), "empty"),
            (conversation.submit("x" * (limits.MESSAGE_CHARACTERS + 1)), "32000"),
            (conversation.send("x" * 3 * limits.MIB), "limit"),
            (conversation.send("\ud800"), "JSON"),
            (conversation.send("hi", message_id="i" * 201), "message id"),
            (conversation.set_variables({"acount": "a"}), 'did you mean "account"'),
            (conversation.set_variables({"account": 7}), "is a string"),
            (conversation.set_variables({"account": "x" * limits.VARIABLES_BYTES}), "limit"),
        ]:
            error = await refused(request)
            assert (error.kind, cause in str(error)) == ("invalid", True), error
        turn = await conversation.send("hi")
    assert (turn.number, turn.variables) == (1, {"account": None})


async def test_a_start_that_fails_says_why_and_leaves_its_id_free(host):
    async with host(echo) as h:
        misspelt = h.conversation(agent="bnak")
        assert 'did you mean "bank"' in str(await refused(misspelt.send("hi")))
        assert "no variable" in str(await refused(h.conversation(misspelt.id, variables={"x": 1}).send("hi")))
        assert (await h.conversation(misspelt.id).send("hi")).reply == "re hi"


async def test_a_conversation_that_does_not_exist_is_not_found(host):
    async with host() as h:
        absent = h.conversation(agent=None)
        for request in (absent.send("hi"), absent.state(), absent.transcript(), absent.end()):
            assert (await refused(request)).kind == "not_found"


@pytest.mark.parametrize("lean", [False, True])
async def test_a_provider_error_fails_one_turn_only(host, lean):
    async with host([raw(401, {"error": {"message": "bad key"}}), say("Fine.")], lean=lean) as h:
        conversation = h.conversation()
        failed, fine = await conversation.send("one"), await conversation.send("two")
    assert (failed.reply, failed.status, fine.reply, fine.error) == ("Broke.", "open", "Fine.", None)
    assert failed.error.startswith("ModelRejected") and "bad key" in failed.error
    assert failed.trace[-1].offered == ["pay", "fetch", "person", "bye"]


async def test_fifty_messages_at_once_are_each_answered_once_across_continue_as_new(host):
    async with host(echo, max_turns_per_run=7) as h:
        conversation_id = h.conversation().id
        numbers = [*range(50), *range(0, 50, 3)]
        turns = await asyncio.gather(
            *(h.conversation(conversation_id).send(f"m{n}", message_id=f"id{n}") for n in numbers)
        )
        conversation = h.conversation(conversation_id)
        first = min(turns, key=lambda turn: turn.number)
        assert await conversation.send("ignored", message_id=first.message_id) == first
        transcript = await conversation.transcript()
        assert len(await h.runs(conversation)) >= 3
    assert [turn.reply for turn in turns] == [f"re m{n}" for n in numbers]
    assert len(h.model.requests) == 50
    assert [turn.number for turn in transcript.turns] == list(range(1, 51))
    assert all(turn == transcript.turns[turn.number - 1] for turn in turns)


async def test_topic_variables_and_window_cross_continue_as_new(host):
    async with host(echo, max_turns_per_run=1, max_history_events=3) as h:
        conversation = h.conversation(variables={"account": "acct_1"})
        for text in ("first", "second", "third"):
            turn = await conversation.send(text)
        assert [t.message for t in (await conversation.transcript(last=1, before=3)).turns] == ["second"]
    assert (turn.number, turn.topic, turn.variables) == (3, "desk", {"account": "acct_1"})
    assert "second" in seen(h.model.requests[-1]) and "first" not in seen(h.model.requests[-1])


async def test_the_transcript_counts_the_turns_that_temporal_no_longer_has(host):
    async with host(echo, max_turns_per_run=2) as h:
        conversation = h.conversation()
        for number in range(5):
            await conversation.send(f"m{number}")
        oldest = WorkflowExecution(workflow_id=conversation.id, run_id=(await h.runs(conversation))[0].run_id)
        await h.client.workflow_service.delete_workflow_execution(
            DeleteWorkflowExecutionRequest(namespace="default", workflow_execution=oldest)
        )

        async def shortened():
            transcript = await conversation.transcript()
            return transcript if transcript.expired else None

        transcript = await until(shortened)
    assert [turn.number for turn in transcript.turns] == list(range(transcript.expired + 1, 6))


async def test_a_sender_can_take_a_handle_and_follow_the_turn(host):
    async with host([call("fetch", size=1), delayed(1, say("Done."))]) as h:
        conversation = h.conversation()
        pending = await conversation.submit("go")

        async def acted():
            progress = await conversation.progress()
            return progress if progress and any(entry.kind == "ran" for entry in progress.trace) else None

        progress = await until(acted)
        assert (progress.message_id, progress.doing) == (pending.message_id, "Choosing in desk")
        assert (await pending.result()).reply == "Done."
        assert await conversation.progress() is None


async def test_a_confirmation_survives_a_restart_and_runs_once(host):
    async with host([call("pay", amount=40)], max_turns_per_run=1) as h:
        conversation = h.conversation()
        asked = await conversation.send("Pay 40")
    assert (asked.status, asked.confirmation.parameters, asked.actions, paid) == ("confirming", {"amount": 40}, [], [])
    assert "Amount: 40" in asked.reply
    async with host([say("Paid.")]) as h:
        assert (await refused(conversation.confirm("another"))).kind == "conflict"
        assert (await refused(conversation.upgrade())).kind == "conflict"
        assert (await conversation.set_variables({"account": "a"})).confirmation == asked.confirmation
        done = await conversation.confirm(asked.confirmation.id)
        assert await conversation.confirm(asked.confirmation.id) == done
        assert (await refused(conversation.confirm(asked.confirmation.id, approved=False))).kind == "conflict"
    assert (done.reply, done.status, [use.name for use in done.actions], paid) == ("Paid.", "open", ["pay"], [40])


@pytest.mark.parametrize(("answer", "payments"), [(" YES. ", [40]), ("No", []), ("yes, but only 4", [])])
async def test_only_a_plain_yes_approves(host, answer, payments):
    async with host([call("pay", amount=40), say("Right.")]) as h:
        conversation = h.conversation()
        await conversation.send("Pay 40")
        turn = await conversation.send(answer)
    assert (turn.reply, turn.status, turn.message, paid) == ("Right.", "open", answer, payments)
    assert ("did not agree" in seen(h.model.requests[-1])) == (not payments)


async def test_a_yes_sent_before_the_question_approves_nothing(host):
    async with host([delayed(1, call("pay", amount=40)), say("Yes to what?")]) as h:
        conversation = h.conversation()
        await conversation.submit("Pay 40")
        assert (await conversation.send("yes")).reply == "Yes to what?"
    assert not paid


async def test_a_confirmation_expires(host):
    async with host([call("pay", amount=40)], confirm_seconds=0.5) as h:
        conversation = h.conversation()
        asked = await conversation.send("Pay 40")

        async def lapsed():
            return (await conversation.state()).status == "open"

        await until(lapsed)
        assert (await refused(conversation.confirm(asked.confirmation.id))).kind == "conflict"
        [history] = await h.runs(conversation)
    assert not paid
    labels = [json.loads(event.user_metadata.summary.data or "null") for event in history.events]
    assert "Turn 1 · await confirmation of pay" in labels


async def test_an_escalated_conversation_belongs_to_a_person_until_handed_back(host):
    async with host([call("person"), say("Back.")], desk(escalation="One moment.")) as h:
        conversation = h.conversation()
        await conversation.open()
        assert (await refused(conversation.reply_as_person("Too early"))).kind == "conflict"
        turns = [
            await conversation.send("A person, please"),
            await conversation.send("Anyone?"),
            await conversation.reply_as_person("Support here"),
        ]
        assert (await conversation.hand_back()).status == "open"
        await conversation.send("Thanks")
    assert [(t.reply, t.status, t.by_person) for t in turns] == [
        ("One moment.", "escalated", False),
        ("", "escalated", False),
        ("Support here", "escalated", True),
    ]
    assert "Anyone?" in seen(h.model.requests[1]) and "Support here" in seen(h.model.requests[1])


async def test_ending_cancels_the_running_turn_and_refuses_the_queue(host):
    async with host([delayed(100, say("Late."))]) as h:
        conversation = h.conversation()
        running, queued = await conversation.submit("one"), await conversation.submit("two")
        await conversation.end()
        await conversation.end()
        assert (await running.result()).status == "ended"
        assert (await refused(queued.result())).kind == "ended"
        assert (await refused(h.conversation(conversation.id).send("three"))).kind == "ended"
        assert (await conversation.state()).status == "ended"


@pytest.mark.parametrize("how", ["tool", "idle", "cancel", "terminate"])
async def test_a_message_to_an_ended_conversation_is_told_so(host, how):
    async with host([call("bye") if how == "tool" else say("Hi.")], idle_seconds=2 if how == "idle" else 999) as h:
        conversation = h.conversation()
        await conversation.send("hi")
        handle = h.client.get_workflow_handle(conversation.id)
        if how in ("cancel", "terminate"):
            await getattr(handle, how)()

        async def closed():
            return (await handle.describe()).status != WorkflowExecutionStatus.RUNNING

        await until(closed)
        for sender in (conversation, h.conversation(conversation.id)):
            assert (await refused(sender.send("more"))).kind == "ended"


async def test_an_open_conversation_keeps_its_script_until_it_is_upgraded(host):
    async with host(echo, max_turns_per_run=2) as h:
        conversation = h.conversation(variables={"account": "acct_1"})
        await conversation.send("one")
    edited = desk("New rules.", variables=[Variable(name="account"), Variable(name="tier", default="basic")])
    async with host(echo, edited) as h:
        await conversation.send("two")
        await conversation.send("three")
        state = await conversation.upgrade()
        await conversation.send("four")
    assert ["New rules." in seen(request) for request in h.model.requests] == [False, False, True]
    assert state.variables == {"account": "acct_1", "tier": "basic"}


async def test_the_largest_results_fail_a_turn_and_not_the_conversation(host):
    async with host(lambda _: call("fetch", size=limits.RESULT_BYTES - 100), max_model_calls=100) as h:
        conversation = h.conversation()
        flooded = await conversation.send("Fetch it all")
        h.model.script(say("Still here."))
        after = await conversation.send("Hello?")
    assert (flooded.reply, after.reply) == ("Broke.", "Still here.")
    assert f"{limits.TURN_HISTORY_BYTES} bytes of history" in flooded.error


@workflow.defn(sandboxed=False)
class Ticket:
    @workflow.run
    async def run(self, child_id: str) -> ConversationState:
        start = ConversationStart(agent="bank", variables={"account": "acct_9"})
        return await workflow.execute_child_workflow(
            Conversation.run, start, id=child_id, execution_timeout=timedelta(minutes=2)
        )


async def test_a_conversation_runs_as_a_child_and_returns_its_state(host):
    async with host([say("Hi."), call("bye")], workflows=[Ticket], max_turns_per_run=1) as h:
        child = h.conversation(agent=None)
        parent = await h.client.start_workflow(Ticket.run, child.id, id=f"parent-{child.id}", task_queue=h.queue)

        async def started():
            try:
                return await child.state()
            except ConversationError:
                return None

        await until(started)
        await child.send("hi")
        await child.send("bye")
        state = await parent.result()
    assert (state.status, state.turns, state.variables) == ("ended", 2, {"account": "acct_9"})


async def test_the_ui_is_told_each_step_and_the_state_with_text_escaped(host):
    async with host([call("fetch", size=1), say("Done.")], worker_settings={"search_attributes": True}) as h:
        conversation = h.conversation()
        await conversation.send("[click](http://x) <b>\n# big")
        handle = h.client.get_workflow_handle(conversation.id)
        details = await handle.query("__temporal_workflow_metadata")
        indexed = (await handle.describe()).typed_search_attributes
        [history] = await h.runs(conversation)
    scheduled = [event for event in history.events if event.HasField("activity_task_scheduled_event_attributes")]
    assert [json.loads(event.user_metadata.summary.data) for event in scheduled] == [
        "Load bank",
        "Turn 1 · desk · select",
        "Turn 1 · desk · fetch",
        "Turn 1 · desk · select after fetch",
    ]
    assert r"- **User** \[click\]\(http\:\/\/x\) \<b\> \# big" in details.current_details.splitlines()
    assert [indexed[key] for key in (display.AGENT, display.TOPIC, display.STATUS)] == ["bank", "desk", "open"]
