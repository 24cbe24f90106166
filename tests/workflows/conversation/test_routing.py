"""The router in a conversation, on the real embedding model."""

import re
from pathlib import Path

import pytest

from tests.hosting import hosting
from turnstep.app.trace_view import turn_view
from turnstep.schemas import Agent, AgentSettings, Topic
from turnstep.schemas.agent import Tool
from turnstep.schemas.bundle import Bundle
from turnstep.schemas.config import embeds
from turnstep.schemas.statements import Transition
from turnstep.steps import load_config
from turnstep.testing import call, say
from turnstep.workflows.turn.program import Program

PARCELS = ["Where is my parcel?", "Has my order shipped yet?", "When will my boots arrive?"]
REFUNDS = ["I want my money back", "Can I get a refund for these boots?", "Please refund my purchase"]
AGENT = Agent(
    name="shop",
    topics=[
        Topic(name="parcels", examples=PARCELS, tools=[Tool(name="back", does=Transition(to="refunds"))]),
        Topic(name="refunds", examples=REFUNDS, tools=[Tool(name="track", does=Transition(to="parcels"))]),
    ],
)


def selections(turn):
    return [entry for entry in turn.trace if entry.kind == "selected"]


async def test_a_topic_is_picked_with_no_call_of_the_model_and_a_follow_up_is_left_to_it(temporal, queue):
    answers = [say("In Leeds."), call("parcels"), say("In York.")]
    async with hosting(temporal, queue, AGENT, answers, router="embedding") as host:
        conversation = host.conversation()
        first, second = [await conversation.send(text) for text in ("Where has my package got to?", "and the other?")]
    routed, replied = selections(first)
    assert (routed.pick, routed.routing.decided_by) == ("parcels", "router")
    assert routed.routing.scores.keys() == {"parcels", "refunds"}
    assert (replied.routing.reason, replied.routing.scores) == ("the message has already been acted on", {})
    assert (second.reply, selections(second)[0].routing.decided_by, len(host.model.requests)) == (
        "In York.",
        "model",
        3,
    )
    assert "decided  (parcels 0." in turn_view(first).plain
    assert "left it to the model, as the message may follow on" in turn_view(second).plain


async def test_the_router_does_not_undo_a_move_that_the_model_made(temporal, queue):
    topics = {"refunds": {"router": "embedding"}}
    async with hosting(temporal, queue, AGENT, [call("refunds"), say("No.")], topics=topics) as host:
        turn = await host.conversation().send("Where is my parcel?")
    assert [entry.pick for entry in selections(turn)] == ["refunds", "send_message"]


async def test_a_routing_counts_as_no_model_call_and_no_tokens(temporal, queue):
    limits = {"max_model_calls": 1, "max_turn_tokens": 15}
    async with hosting(temporal, queue, AGENT, [say("In Leeds.")], router="embedding", **limits) as host:
        assert (await host.conversation().send("Where is my parcel?")).reply == "In Leeds."


@pytest.mark.parametrize("settings", [{"router": "embedding"}, {"topics": {"parcels": {"router": "embedding"}}}])
def test_an_agent_with_a_router_is_stored_in_a_format_that_older_workers_refuse(settings):
    assert Bundle.unpack(Bundle(agent=AGENT, settings=AgentSettings(**settings)).pack()).format == 2


def test_a_topics_own_options_win_also_where_the_agent_sets_none():
    topics = {"parcels": {"router": "model", "max_history_tokens": 99}}
    program = Program(
        Bundle.unpack(Bundle(agent=AGENT, settings=AgentSettings(router="embedding", topics=topics)).pack())
    )
    parcels, refunds = program.topics["parcels"].options, program.topics["refunds"].options
    assert (parcels["router"], parcels["max_history_tokens"], refunds["router"]) == ("model", 99, "embedding")


def test_the_manuals_configuration_is_sound(tmp_path):
    page = (Path(__file__).parents[3] / "docs/guides/route-without-a-model.md").read_text(encoding="utf-8")
    (file := tmp_path / "turnstep.toml").write_text("\n".join(re.findall(r"```toml\n(.*?)```", page, re.DOTALL)))
    assert embeds(load_config(file).agent["helpdesk"])
