"""`background = true`: the conversation goes on, and the agent speaks once when the action has ended."""

import asyncio

import pytest
from temporalio.client import WorkflowExecutionStatus

from tests.people.office import ran
from tests.polling import until
from turnstep.agentscript import fragments
from turnstep.schemas import Config, HttpBinding, PromptBinding, PythonBinding, limits
from turnstep.steps import action
from turnstep.steps.actions.catalog import Catalog
from turnstep.testing import call, say
from turnstep.workflows import ConversationError

EXPORT = call("export", month="May")


async def child_of(office):
    [job] = (await office.chat.state()).background
    return office.host.client.get_workflow_handle(f"{job.name}-{job.id}")


async def test_it_outlives_the_run_and_is_announced_once_with_its_callbacks_run(office):
    async with office.open(EXPORT, say("Started."), max_turns_per_run=1) as chat:
        started = await chat.send("Export May")
        assert ([entry.background for entry in ran(started)], "in the background" in office.seen) == (["started"], True)
        meanwhile = await chat.send("And?")
        assert ("share" in meanwhile.trace[1].withheld, meanwhile.variables["link"]) == (True, "")
        with pytest.raises(ConversationError, match="export is running"):
            await chat.upgrade()
        office.host.model.script(say("It is ready."))
        office.may_end.set()
        [own] = await office.own_turns()
        assert (own.number, own.message, own.replies, own.variables["link"]) == (3, None, ["It is ready."], "May.csv")
        assert ("The link is: May.csv" in office.seen, "tools" in office.host.model.requests[-1]) == (True, False)
        after = await chat.send("Share it")
        assert (after.number, "share" in after.trace[1].offered, (await chat.state()).background) == (4, True, [])
        assert (office.begun, len(await office.host.runs(chat)) > 3) == (["May"], True)


async def test_a_call_that_still_runs_is_not_made_again_by_the_model_or_a_script(office):
    async with office.open(EXPORT, say("Still going."), variables={"nightly": True}) as chat:
        first, second = await chat.send("Export May"), await chat.send("Well?")
        assert [bool(entry.failure) for entry in ran(first) + ran(second)] == [False, True, True]
        office.may_end.set()
        [own] = await office.own_turns()
        assert (office.begun, own.variables["link"], (await chat.state()).background) == (["May"], "May.csv", [])


async def test_it_starts_only_after_a_yes_and_its_news_waits_for_an_open_question(office):
    async with office.open(
        EXPORT, say("Started."), call("pay"), export={"confirm": True}, pay={"confirm": True}
    ) as chat:
        await chat.send("Export May")
        assert (await chat.state()).background == []
        await chat.send("yes")
        child = await child_of(office)
        question = (await chat.send("Pay")).confirmation
        office.may_end.set()
        await child.result()
        assert (await chat.state()).confirmation == question
        await chat.send("no")
        assert [turn.number for turn in await office.own_turns()] == [5]


async def test_its_callbacks_can_ask_a_question_and_move_on(office):
    office.may_end.set()
    async with office.open(EXPORT, variables={"onward": True}, pay={"confirm": True}) as chat:
        await chat.send("Export May")
        [own] = await office.own_turns()
        done = await chat.confirm(own.confirmation.id)
        assert (own.status, done.topic, done.reply, office.begun) == ("confirming", "done", "Right.", ["May", "pay"])


@pytest.mark.parametrize("ending", ["fails", "cancel", "terminate"])
async def test_a_failure_is_announced_too_and_runs_no_callback(office, ending):
    async with office.open(call("export", month="Never")) as chat:
        await chat.send("Export")
        await until(lambda: office.begun)
        office.may_end.set() if ending == "fails" else await getattr(await child_of(office), ending)()
        [own] = await office.own_turns()
        [entry] = ran(own)
        assert (entry.failure.outcome_unknown, own.reply, own.variables["link"]) == (ending != "fails", "Right.", "")


async def test_with_a_person_its_callbacks_run_and_no_model_speaks(office):
    async with office.open(EXPORT) as chat:
        await chat.send("Export May")
        await chat.take_over()
        office.may_end.set()
        [own] = await office.own_turns()
        assert (own.replies, own.status, own.variables["link"]) == ([], "escalated", "May.csv")


async def test_a_conversation_is_not_idle_meanwhile_and_ending_it_lets_the_action_finish(office):
    async with office.open(EXPORT, idle_seconds=0.3) as chat:
        await chat.send("Export May")
        await asyncio.sleep(0.8)
        assert (await chat.state()).status == "open"
        child = await child_of(office)
        await chat.end()
        office.may_end.set()
        assert (await child.result())["result"] == {"link": "May.csv"}
        assert ((await child.describe()).status, office.cancelled) == (WorkflowExecutionStatus.COMPLETED, [])


async def test_calls_past_the_limits_are_refused_and_the_rest_are_each_announced(office, monkeypatch):
    monkeypatch.setattr(limits, "BACKGROUND_ACTIONS", 2)
    months = ["x" * limits.BACKGROUND_BYTES, "May", "June", "July"]
    async with office.open(*(call("export", month=month) for month in months), max_turns_per_run=1) as chat:
        turn = await chat.send("Export them all")
        assert [entry.failure and entry.failure.kind for entry in ran(turn)] == ["ask_user", None, None, "retry_later"]
        office.may_end.set()
        assert sorted(ran(own)[0].outputs["link"] for own in await office.own_turns(2)) == ["June.csv", "May.csv"]


async def test_staff_are_called_though_background_actions_have_taken_all_their_room(office):
    large = call("export", month="m" * (limits.BACKGROUND_BYTES // 2 - 1000))
    async with office.open(large, say("Started."), call("person"), on_waiting="Page") as chat:
        await chat.send("Export")
        escalated = await chat.send("A person, please. " * 100)
        assert (len((await chat.state()).background), ran(escalated)[-1].failure) == (1, None)
        await until(lambda: office.paged)


def test_an_attempt_in_the_background_has_an_hour_unless_it_says_otherwise():
    def function(**terms):
        return action(description="Work.", **terms)(lambda: None)

    timeouts = [
        (PythonBinding(function=function()), 30),
        (PythonBinding(function=function(background=True)), 3600),
        (PythonBinding(function=function(), background=True), 3600),
        (PythonBinding(function=function(timeout=5), background=True), 5),
        (HttpBinding(url="https://mail.example", background=True), 3600),
        (PromptBinding(template="Write."), 120),
        (PromptBinding(template="Write.", background=True), 3600),
    ]
    for binding, seconds in timeouts:
        assert Catalog(Config(bindings={"work": binding}), fragments).contract("work").plan.timeout == seconds
