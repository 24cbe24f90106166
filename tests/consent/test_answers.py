"""Who can answer a question, with what, and the record of how it ended."""

import asyncio
import threading
from datetime import UTC, datetime, timedelta

import pytest

from tests.consent.desk import consents
from tests.polling import until
from tests.workflows.conversation.test_workflow import refused
from turnstep.app.commands.trace import _unreported
from turnstep.schemas import AgentSettings
from turnstep.schemas.answers import read_answer
from turnstep.testing import call, say
from turnstep.workflows import room
from turnstep.workflows.conversation import client

REFUND = call("refund", amount=40)
WAITING = AgentSettings().waiting_message


@pytest.mark.parametrize(
    ("answer", "texts"),
    [
        (True, ["yes", " YES. ", "Yes, please!", "Please, yes", "yes yes", "Yes. Thank you!", "ｙｅｓ", "yes\n"]),  # noqa: RUF001
        (False, ["no", "No!"]),
        (
            None,
            ["yes?", "Yes, but 20", "please", "thanks", "yes no", "yesterday", "not yes", "yes thank", "yes 2", "!"],
        ),
    ],
)
def test_only_a_yes_with_nothing_but_politeness_approves(answer, texts):
    words = AgentSettings()
    assert {
        text: read_answer(text, words.yes_words, words.no_words, words.polite_words) for text in texts
    } == dict.fromkeys(texts, answer)


@pytest.mark.parametrize(
    "words", [{"yes_words": []}, {"no_words": ["!"]}, {"no_words": ["Yes"]}, {"polite_words": ["no"]}]
)
def test_words_that_could_be_misread_are_refused(words):
    with pytest.raises(ValueError, match="_words"):
        AgentSettings(**words)


async def test_an_agent_can_have_words_of_its_own(desk):
    words = {"yes_words": ["sí"], "no_words": ["nunca"], "polite_words": ["por favor"]}
    async with desk.open(REFUND, REFUND, confirm=True, settings=words) as chat:
        assert (await chat.send("Refund")).reply.endswith("Answer sí or nunca.")
        await chat.send("yes")
        assert not desk.refunds
        await chat.send("¡Sí, por favor!")
    assert desk.refunds == [40]


@pytest.mark.parametrize("lean", [False, True])
async def test_another_clients_bare_yes_counts_only_after_the_question(desk, lean):
    thinking, free = threading.Event(), threading.Event()

    def slowly(request):
        if request["messages"][-1]["content"] != "Refund":
            return say("Right.")
        thinking.set()
        free.wait(60)
        return REFUND

    async with desk.open(then=slowly, confirm=True, settings={"lean": lean}) as chat:
        await chat.open()
        handle = desk.host.client.get_workflow_handle(chat.id)
        asking = asyncio.create_task(chat.send("Refund"))
        await until(thinking.is_set)
        early = asyncio.create_task(handle.execute_update("send", {"text": "yes"}))
        await asyncio.sleep(0.5)
        free.set()
        await asyncio.gather(asking, early)
        assert (desk.refunds, consents((await chat.transcript()).turns[-1])[0].outcome) == ([], "withdrawn")
        await chat.send("Refund")
        await handle.execute_update("send", {"text": "yes"})
    assert desk.refunds == [40]


async def test_a_message_that_names_a_question_answers_that_one_only(desk):
    async with desk.open(REFUND, REFUND, REFUND, confirm=True) as chat:
        first = (await chat.send("Refund")).confirmation
        await chat.send("yes", answers="")
        third = (await chat.send("yes", answers=first.id)).confirmation
        assert not desk.refunds
        await desk.host.client.get_workflow_handle(chat.id).execute_update("send", {"text": "yes", "answers": third.id})
    assert desk.refunds == [40]


async def test_a_client_whose_clock_lags_can_answer_the_question_that_it_was_given(desk, monkeypatch):
    class Lagging(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(UTC) - timedelta(hours=1)

    monkeypatch.setattr(client, "datetime", Lagging)
    async with desk.open(REFUND, confirm=True) as chat:
        await chat.send("Refund")
        await chat.send("yes")
    assert desk.refunds == [40]


@pytest.mark.parametrize("approved", [True, False])
async def test_only_staff_answer_a_question_for_staff(desk, approved):
    async with desk.open(REFUND, confirm=True, approver="staff") as chat:
        asked = await chat.send("Refund")
        question = asked.confirmation
        turns = [asked, *[await chat.send(text, answers=question.id) for text in ("yes", "no", "Hurry up")]]
        assert {(turn.reply, turn.status, turn.confirmation.id) for turn in turns} == {
            (WAITING, "confirming", question.id)
        }
        assert (await refused(chat.send("yes", message_id=f"yes-{question.id}"))).kind == "invalid"
        assert (desk.refunds, len(desk.host.model.requests), "Risk: 0.93" in question.question) == ([], 1, True)
        [record] = consents(await chat.confirm(question.id, approved=approved, actor="desk-7"))
    assert (record.outcome, record.by, record.actor) == ("approved" if approved else "declined", "staff", "desk-7")
    assert (desk.refunds, "Hurry up" in desk.seen, "staff did not" in desk.seen) == (
        [40] * approved,
        True,
        not approved,
    )


async def test_a_customer_cannot_make_a_question_for_staff_lapse_by_filling_the_run(desk, monkeypatch):
    monkeypatch.setattr(room, "CROWDED_UPDATES", 3)
    monkeypatch.setattr(room, "FULL_UPDATES", 5)
    async with desk.open(REFUND, confirm=True, approver="staff") as chat:
        asked = await chat.send("Refund")
        results = await asyncio.gather(*(chat.send("Well?") for _ in range(6)), return_exceptions=True)
        assert [str(each) for each in results if isinstance(each, Exception)] == [WAITING] * 4
        await chat.confirm(asked.confirmation.id)
    assert desk.refunds == [40]


async def test_a_lapse_is_in_the_state_and_then_in_the_next_trace_even_in_another_run(desk):
    async with desk.open(REFUND, confirm=True, settings={"confirm_seconds": 0.3, "max_turns_per_run": 1}) as chat:
        asked = await chat.send("Refund")
        while len(await desk.host.runs(chat)) == 1:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        [entry] = (await chat.state()).unreported
        late = await chat.send("yes")
        assert (late.trace[0], (await chat.state()).unreported, desk.refunds) == (entry, [], [])
    assert (entry.consent.outcome, entry.consent.by, entry.consent.question) == ("lapsed", None, asked.reply)


async def test_another_message_is_recorded_as_the_users_no_and_an_end_as_a_withdrawal(desk):
    async with desk.open(REFUND, REFUND, confirm=True) as chat:
        await chat.send("Refund")
        [passed_over] = consents(await chat.send("Make it 20"))
        await chat.end()
        [ended] = (await chat.state()).unreported
        assert await _unreported(desk.host.client, chat.id) == [ended]
    assert (passed_over.outcome, passed_over.by) == ("declined", "user")
    assert (ended.consent.outcome, ended.consent.by, bool(ended.consent.at)) == ("withdrawn", None, True)
