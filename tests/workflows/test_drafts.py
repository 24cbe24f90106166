"""What one reader is shown, and a reply that is followed from a workflow of the user's own."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st
from temporalio import workflow
from temporalio.client import Client

from tests.hosting import hosting
from tests.screens import Screen
from turnstep.schemas import Agent, SelectionRequest, Topic, UserMessage, limits
from turnstep.schemas.drafts import Slot, with_draft
from turnstep.steps.drafts.writer import Writer
from turnstep.testing import cut, say, slowly
from turnstep.workflows import follow_draft, select_tool
from turnstep.workflows.drafts import Shown

TEXTS = st.text("ab", max_size=4)
ATTEMPTS = st.lists(st.tuples(st.integers(0, 2), st.lists(TEXTS, max_size=4), TEXTS), max_size=5)


def written(attempts):
    drafts = []
    for scheduled, (reply, texts, last) in enumerate(attempts):
        writer = Writer(drafts.append, Slot(1, reply), scheduled)
        for text in texts:
            writer.show(text)
        writer.finish(last)
    return drafts


@given(ATTEMPTS, st.lists(TEXTS.filter(bool), max_size=3), st.data())
def test_whatever_is_lost_late_or_repeated_the_screen_ends_with_the_first_replies(attempts, replies, data):
    sent, screen, shown, known = written(attempts), Screen(), Shown(), {}
    for draft in data.draw(st.lists(st.sampled_from(sent), max_size=20)) if sent else ():
        for event in shown.catch_up(known := with_draft(known, draft)):
            screen.take(event)
        assert screen.shown == [known[at].text for at in range(len(screen.shown))]
    for event in shown.settle(replies):
        screen.take(event)
    assert screen.shown == replies[: len(screen.shown)]


def test_a_worker_that_was_given_up_for_dead_does_not_overwrite_its_successor():
    known = {}

    def post(draft):
        nonlocal known
        known = with_draft(known, draft)

    stalled = Writer(post, Slot(1), scheduled=1)
    Writer(post, Slot(1), scheduled=2).show("New")
    stalled.finish("Old")
    Writer(post, Slot(0), scheduled=3).show("Of an earlier turn")
    assert [draft.text for draft in known.values()] == ["New"]


def test_a_draft_stops_at_its_limit_and_the_turn_brings_the_rest():
    reply, screen, shown = "x" * (limits.DRAFT_CHARACTERS + 5), Screen(), Shown()
    draft = written([(0, [], reply)])[-1]
    for event in [*shown.catch_up({0: draft}), *shown.settle([reply])]:
        screen.take(event)
    assert (len(draft.text), screen.shown) == (limits.DRAFT_CHARACTERS, [reply])


@workflow.defn(sandboxed=False)
class Answer:
    @workflow.run
    async def run(self, name: str) -> str:
        request = SelectionRequest(history=[UserMessage(text="Hi")], content_template="Talk.", draft_name=name)
        return (await select_tool(request)).text


async def test_a_user_who_embeds_the_step_follows_its_reply(temporal, queue):
    agent, screen = Agent(name="desk", topics=[Topic(name="desk")]), Screen()
    answers = [slowly(cut(say("A false start, and then some."), after=15), 0.3), slowly(say("The real reply."), 0.3)]
    async with hosting(temporal, queue, agent, answers, workflows=[Answer]) as host:
        answering = asyncio.create_task(host.client.execute_workflow(Answer.run, queue, id=queue, task_queue=queue))
        async for event in follow_draft(host.client, queue):
            screen.take(event)
        assert screen.shown == [await answering] == ["The real reply."]
    assert ["A false start, ".startswith(text) for text in screen.withdrawn] == [True]


async def test_a_client_without_the_plugin_is_told_so(temporal):
    with pytest.raises(ValueError, match="TurnstepPlugin"):
        await anext(follow_draft(await Client.connect(temporal), "name"))
