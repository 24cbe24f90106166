"""Stop, take-over, announcements and `on_waiting`, and the record that each leaves."""

import asyncio
import gc

import pytest

from tests.people.office import ran
from tests.polling import until
from turnstep.schemas.agent import DEFAULT_ESCALATION
from turnstep.testing import call, delayed, say
from turnstep.workflows import ConversationError


async def test_a_stop_ends_a_model_call_and_the_queue_goes_on(office):
    async with office.open(delayed(600, say("Late."))) as chat:
        stuck, queued = await chat.submit("One"), await chat.submit("Two")
        await until(lambda: office.host.model.requests)
        await chat.stop(actor="ann")
        stopped, after = await stuck.result(), await queued.result()
        assert (stopped.stopped, stopped.actor, stopped.replies, stopped.error) == (True, "ann", [], None)
        assert (after.stopped, after.actor, after.reply, "was stopped" in office.seen) == (False, None, "Right.", True)
        assert (await chat.stop()).turns == 2
        records = [(each.kind, each.after_turn, each.actor) for each in (await chat.transcript()).interventions]
        assert records == [("stop", 1, "ann"), ("stop", 2, None)]


async def test_a_stopped_write_is_cancelled_and_has_an_unknown_outcome(office):
    async with office.open(call("pay")) as chat:
        paying = await chat.submit("Pay")
        await until(lambda: office.begun)
        await chat.stop()
        [entry] = ran(await paying.result())
        await until(lambda: office.cancelled)
        after = await chat.send("Well?")
        assert (entry.failure.outcome_unknown, after.reply, "pay" in after.trace[1].withheld) == (True, "Right.", True)


@pytest.mark.parametrize("request_", ["stop", "take_over"])
async def test_stopping_an_action_logs_no_error(office, caplog, request_):
    async with office.open(call("pay")) as chat:
        paying = await chat.submit("Pay")
        await until(lambda: office.begun)
        await getattr(chat, request_)()
        assert (await paying.result()).stopped
        await until(lambda: office.cancelled)
        await chat.send("Well?")
    gc.collect()  # asyncio reports a task's unread error when the task is freed.
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == []


async def test_a_lean_selection_is_stopped_when_its_workflow_task_ends(office):
    async with office.open(delayed(600, say("Late.")), lean=True) as chat:
        await chat.open()
        stuck = asyncio.create_task(chat.send("One"))
        await until(lambda: office.host.model.requests)
        await chat.stop()
        assert ((await stuck).stopped, (await chat.send("Two")).reply) == (True, "Right.")


async def test_a_full_queue_cannot_keep_a_take_over_out(office):
    async with office.open(delayed(600, say("Late."))) as chat:
        accepted = [await chat.submit(f"m{number}") for number in range(9)]
        crowd = [asyncio.create_task(office.host.conversation(chat.id).send(f"n{number}")) for number in range(3)]
        await until(lambda: office.host.model.requests)
        assert (await chat.take_over(actor="ann")).status == "escalated"
        turns = await asyncio.gather(*(each.result() for each in accepted), *crowd)
        assert [(turn.stopped, turn.replies) for turn in turns] == [(True, [])] + [(False, [])] * 11
        assert (await chat.reply_as_person("Ann here.", actor="ann")).actor == "ann"


@pytest.mark.parametrize("approver", ["user", "staff"])
@pytest.mark.parametrize(("request_", "status"), [("stop", "open"), ("take_over", "escalated")])
async def test_a_stop_or_a_take_over_withdraws_the_question(office, approver, request_, status):
    async with office.open(call("pay"), pay={"confirm": True, "approver": approver}) as chat:
        question = (await chat.send("Pay")).confirmation
        state = await getattr(chat, request_)(actor="ann")
        [consent] = [entry.consent for entry in state.unreported]
        assert (state.status, state.confirmation, consent.outcome, consent.actor) == (status, None, "withdrawn", "ann")
        assert state.unreported[0].failure.message.startswith("The staff did not approve")
        with pytest.raises(ConversationError, match="not waiting"):
            await chat.confirm(question.id)
        assert office.begun == []


async def test_an_announcement_is_a_turn_that_the_model_sees_and_is_made_once(office):
    async with office.open(max_turns_per_run=1) as chat:
        first = await chat.announce("It has shipped.", message_id="a", actor="depot")
        await chat.send("Thanks")
        assert await chat.announce("It has shipped.", message_id="a", actor="depot") == first
        assert (first.replies, first.message, first.origin, first.actor) == (
            ["It has shipped."],
            None,
            "announcement",
            "depot",
        )
        assert ("It has shipped." in office.seen, (await chat.transcript()).turns[0]) == (True, first)


async def test_an_announcement_repeats_the_question_that_a_yes_would_approve(office):
    office.may_end.set()
    async with office.open(call("pay"), pay={"confirm": True}) as chat:
        question = (await chat.send("Pay")).confirmation
        told = await chat.announce("Would you like a coupon?")
        assert (told.replies, told.confirmation) == (["Would you like a coupon?", question.question], question)
        await chat.send("yes")
        assert office.begun == ["pay"]


async def test_each_intervention_is_on_the_page_of_the_turn_before_it(office):
    async with office.open(max_turns_per_run=1) as chat:
        await chat.open()
        await chat.set_variables({"link": "x"}, actor="ann")
        await chat.send("One")
        await chat.take_over()
        await chat.hand_back(actor="bo")
        await chat.send("Two")
        with pytest.raises(ConversationError):
            await chat.set_variables({"nothing": 1})
        await chat.end(actor="cy")
        pages = [await chat.transcript(last=1, before=before) for before in (2, None)]
        records = [[(each.kind, each.after_turn, each.actor) for each in page.interventions] for page in pages]
        assert records == [
            [("set_variables", 0, "ann"), ("take_over", 1, None), ("hand_back", 1, "bo")],
            [("end", 2, "cy")],
        ]
        assert pages[0].interventions[0].variables == {"link": "x"}


async def test_staff_are_called_once_for_each_wait_and_a_broken_channel_holds_up_no_one(office):
    settings = {"on_waiting": "Page", "pay": {"confirm": True, "approver": "staff", "question": "Pay?"}}
    async with office.open(call("pay"), call("person"), **settings) as chat:
        await chat.send("Pay")
        await chat.send("Hello?")
        await chat.stop()
        escalated = await chat.send("A person, please")
        await chat.send("Anyone?")
        await chat.hand_back()
        await chat.take_over()
        await until(lambda: len(office.paged) == 2)
        assert sorted(office.paged) == [(chat.id, "approval", "Pay?"), (chat.id, "escalation", "A person, please")]
        assert (escalated.replies, ran(escalated)[-1].background) == ([DEFAULT_ESCALATION], "started")
        office.may_end.set()

        async def both_reported():
            return len((await chat.state()).unreported) == 2

        await until(both_reported)
        assert [entry.failure.message for entry in ran(await chat.send("Hello?"))] == ["The channel is gone."] * 2
