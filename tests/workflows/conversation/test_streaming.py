"""`ConversationClient.stream`: only what would be the reply is a draft, and no draft enters history."""

import asyncio

import pytest

from tests.hosting import hosting
from tests.screens import Screen
from tests.scripting import loaded
from turnstep.schemas import Config, DraftText, PromptBinding, PythonBinding, TurnResult
from turnstep.testing import call, cut, raw, say, slowly
from turnstep.workflows import ConversationError

AGENT = loaded("""
config:
  developer_name: "desk"
system:
  messages:
    error: "That broke."
variables:
  onward: mutable boolean = False
start_agent desk:
  description: "The desk"
  actions:
    polish:
      target: "prompt://polish"
  reasoning:
    actions:
      polish: @actions.polish
      consult: @subagent.expert
  after_reasoning:
    if @variables.onward:
      transition to @subagent.expert
subagent expert:
  description: "The expert"
""")
CONFIG = Config(
    bindings={"polish": PromptBinding(template="Polish."), "Pass": PythonBinding(function=f"{__name__}:passing")}
)
REPLY = "Your parcel left the depot this morning, and is due at four."


def passing(text: str) -> str:
    return text


def drawn_out(text):
    return slowly(say(text), 0.25)


async def watched(conversation, text="Hi"):
    screen, events = Screen(), [event async for event in conversation.stream(text)]
    for event in events:
        screen.take(event)
    assert isinstance(events[-1], TurnResult)
    return screen, events


@pytest.mark.parametrize("lean", [False, True])
async def test_a_reply_comes_in_pieces_and_leaves_no_more_in_history_than_a_plain_one(temporal, queue, lean):
    async with hosting(temporal, queue, AGENT, lambda _: drawn_out(REPLY), config=CONFIG, lean=lean) as host:
        streamed, plain = host.conversation(), host.conversation()
        screen, events = await watched(streamed)
        await plain.send("Hi")
        [one], [other] = await host.runs(streamed), await host.runs(plain)
    assert (screen.shown, screen.withdrawn, events[-1].replies) == ([REPLY], [], [REPLY])
    assert sum(isinstance(event, DraftText) for event in events) > 1
    assert [event.event_type for event in one.events] == [event.event_type for event in other.events]
    assert [request.get("stream") for request in host.model.requests] == [True, None]


async def test_a_broken_stream_is_withdrawn_and_so_is_the_draft_of_a_turn_that_fails(temporal, queue):
    broken = slowly(cut(say(REPLY), after=30), 0.25)
    async with hosting(temporal, queue, AGENT, [broken, drawn_out("Again."), broken, raw(401)], config=CONFIG) as host:
        retried, _ = await watched(conversation := host.conversation())
        failed, events = await watched(conversation)
    assert (retried.shown, failed.shown, events[-1].replies) == (["Again."], [], ["That broke."])
    assert [REPLY.startswith(text) for text in retried.withdrawn + failed.withdrawn] == [True, True]


async def test_a_delegated_topic_a_prompt_binding_and_a_summary_write_no_draft(temporal, queue):
    def answer(request):
        return drawn_out(REPLY if "tools" in request else "Not for the user.")

    async with hosting(temporal, queue, AGENT, answer, config=CONFIG, summarize=True, max_history_events=4) as host:
        host.model.script(call("consult"), drawn_out("An aside."), call("polish"))
        conversation = host.conversation()
        screens = [(await watched(conversation))[0] for _ in range(4)]
    assert [(screen.shown, screen.withdrawn) for screen in screens] == [([REPLY], [])] * 4
    asides = [request for request in host.model.requests if "tools" not in request]
    assert len(asides) >= 3
    assert not any(request.get("stream") for request in asides)


async def test_each_reply_of_a_turn_has_its_own_draft(temporal, queue):
    async with hosting(temporal, queue, AGENT, [drawn_out("First."), drawn_out("Second.")], config=CONFIG) as host:
        screen, events = await watched(host.conversation(variables={"onward": True}))
    assert screen.shown == events[-1].replies == ["First.", "Second."]


@pytest.mark.parametrize("settings", [{"output_guard": "Pass"}, {"worker_settings": {"drafts": False}}])
async def test_with_an_output_guard_or_drafts_off_replies_arrive_whole(temporal, queue, settings):
    async with hosting(temporal, queue, AGENT, [drawn_out(REPLY)], config=CONFIG, **settings) as host:
        _, [turn] = await watched(host.conversation())
    assert (turn.reply, host.model.requests[0].get("stream")) == (REPLY, None)


async def test_conversations_that_share_one_call_of_the_model_each_get_its_draft(temporal, queue):
    async with hosting(temporal, queue, AGENT, [slowly(say(REPLY), 2)], config=CONFIG, cache_variants=1) as host:
        both = await asyncio.gather(watched(host.conversation()), watched(host.conversation()))
    assert [(screen.shown, len(events) > 2) for screen, events in both] == [([REPLY], True)] * 2


async def test_a_reader_who_stops_does_not_stop_the_turn_and_a_refusal_is_raised(temporal, queue):
    async with hosting(temporal, queue, AGENT, [drawn_out(REPLY)], config=CONFIG) as host:
        events = (conversation := host.conversation()).stream("Hi", message_id="m")
        await anext(events)
        await events.aclose()
        assert (await conversation.send("Hi", message_id="m")).reply == REPLY
        with pytest.raises(ConversationError, match="empty"):
            await watched(conversation, " ")
