"""The router, on the real embedding model."""

import pytest

from tests.steps.stepping import acted, agent, custom, stepping, user
from turnstep.schemas.calls import Contract
from turnstep.schemas.events import AgentMessage, UserMessage
from turnstep.schemas.selection import is_routed
from turnstep.steps.selection.follow_ups import why_not_alone
from turnstep.testing import say

TRACK = custom("track", description="Say where a parcel is.", examples=["Where is my parcel?", "Has my order shipped?"])
HOURS = custom("hours", description="Give the opening hours.", examples=["When are you open?", "Are you open today?"])
CANCEL = custom("cancel", description="End the plan.", examples=["Cancel my subscription", "I want to unsubscribe"])
WHERE = "Where has my package got to?"


class Bindings:
    def offered(self):
        return []

    def contract(self, target):
        return Contract(name=target, read_only=target == "Track") if target in ("Track", "Cancel") else None


@pytest.fixture(scope="module")
async def shared():
    async with stepping(answers=lambda _: say("Asked."), registry=Bindings()) as step:
        await step.selector.embed_ahead([])
        yield step


@pytest.fixture
def route(shared):
    async def route(*history, actions=(TRACK, HOURS, CANCEL), router="embedding", **options):
        events, before = [user(each) if isinstance(each, str) else each for each in history], len(shared.requests)
        selection = await shared(history=events, custom_actions=actions, router=router, cache_variants=0, **options)
        assert len(shared.requests) - before == (not is_routed(selection))
        return selection

    return route


async def test_a_plain_message_is_routed_with_its_scores(route):
    selection = await route(WHERE)
    assert (selection.action_id, selection.smart_chain_binding_name, is_routed(selection)) == ("track", "Track", True)
    (best, score), (_, next_score), _ = selection.routing.best_first()
    assert best == "parcels.track" and score > 0.5 > next_score


async def test_a_message_that_is_passed_on_is_asked_as_if_there_were_no_router(route):
    passed, plain = await route("Who painted the Mona Lisa?"), await route("Who painted the Mona Lisa?", router=None)
    assert (passed.prompt, passed.text) == (plain.prompt, "Asked.")
    assert passed.routing.reason.startswith("no score reaches") and "routing" not in plain.model_dump()


async def test_the_margin_is_over_actions_with_parameters_too(route):
    twin = TRACK | {"action_id": "track_by_code", "parameters": {"properties": {"code": {"type": "string"}}}}
    assert "leads by less than" in (await route(WHERE, actions=[TRACK, twin, HOURS])).routing.reason


@pytest.mark.parametrize("schema", [{"properties": {"code": {"type": "string"}}}, {"additionalProperties": True}])
async def test_an_action_that_may_take_a_value_is_left_to_the_model(route, schema):
    selection = await route(WHERE, actions=[TRACK | {"parameters": schema}, HOURS])
    assert selection.routing.reason == "track takes parameters"


async def test_bound_parameters_are_filled_in(route):
    mine = TRACK | {"parameters": {"properties": {"customer": {"type": "string"}}, "required": ["customer"]}}
    selection = await route(WHERE, actions=[mine, HOURS], bound_parameters={"customer": "c1"})
    assert (is_routed(selection), selection.parameters, selection.bound) == (True, {"customer": "c1"}, ["customer"])


async def test_a_disabled_or_withheld_action_is_never_picked(route):
    disabled = await route(WHERE, disabled_action_ids=["track"])
    withheld = await route(WHERE, actions=[TRACK | {"requires": ["hours"]}, HOURS])
    assert disabled.is_reply and withheld.is_reply
    assert "parcels.track" not in disabled.routing.scores | withheld.routing.scores


@pytest.mark.parametrize("binding", ["Cancel", "@end_session", "@escalate"])
async def test_what_cannot_be_taken_back_is_picked_only_for_one_of_its_examples(route, binding):
    actions = [TRACK, CANCEL | {"smart_chain_binding_name": binding}]
    for text in ("What happens if I cancel my subscription", "Cancel my subscription?"):
        assert "cannot be taken back" in (await route(text, actions=actions)).routing.reason
    assert (await route("cancel my subscription.", actions=actions)).action_id == "cancel"


@pytest.mark.parametrize("history", [[], [WHERE, acted("track")], [WHERE, agent("In Leeds.")]])
async def test_only_a_message_that_nothing_has_followed_is_routed(route, history):
    assert (await route(*history)).routing.reason == "the newest event is not a user's message"


async def test_a_message_with_an_attachment_is_left_to_the_model(route):
    message = user(WHERE) | {"attachments": [{"url": "https://files.example/a.png", "media_type": "image/png"}]}
    assert (await route(message)).routing.reason == "the message has attachments"


@pytest.mark.parametrize("option", ["router_min_score", "router_min_margin"])
async def test_the_bar_can_be_raised(route, option):
    assert "0.99" in (await route(WHERE, **{option: 0.99})).routing.reason


async def test_a_hybrid_shortlist_finds_an_action_that_shares_no_word_with_the_message(route):
    actions = [HOURS, TRACK, custom("refund", description="Reimburse a purchase.")]
    offered = [
        (await route("money back", actions=actions, router=None, shortlist=1, shortlist_ranking=ranking)).shortlist
        for ranking in ("bm25", "hybrid")
    ]
    assert [each.offered for each in offered] == [["parcels.hours"], ["parcels.refund"]]


def why(reply, text):
    return why_not_alone([UserMessage(text="Hello"), AgentMessage(text=reply)], UserMessage(text=text))


@pytest.mark.parametrize(
    "text",
    [
        *("and the other one?", "yes", "ord_10000001", "order 48213", "What about my second order?", "", "👍"),
        *("Can you cancel it", "Where is that order now", "Do the same for my boots", "where is my parcel " * 20),
        *("don't cancel my order", "Please do NOT cancel my order", "I don\u2019t really want a refund"),
        *("I've decided not to return my boots", "I no longer need a refund", "Give me a voucher instead of a refund"),
    ],
)
def test_a_follow_up_or_a_refusal_is_left_to_the_model(text):
    assert why("It has shipped.", text)


@pytest.mark.parametrize(
    "reply", ["Which order? I see two.", "Please give me the order number.", "どの注文ですか\uff1f"]
)
def test_an_answer_to_the_agents_question_is_left_to_the_model(reply):
    assert why(reply, "My order from last Tuesday") == "the message may answer the agent's question"


@pytest.mark.parametrize("reply", ["It has shipped.", "Done. Is there anything else I can help with?"])
@pytest.mark.parametrize("text", ["When are you open this weekend?", "My parcel has not arrived", "I can't log in"])
def test_a_new_subject_or_a_complaint_stands_alone(reply, text):
    assert why(reply, text) is None


def test_a_greetings_question_holds_back_only_a_bare_answer():
    greeting = [AgentMessage(text="Hello! What brings you here?")]
    assert why_not_alone(greeting, UserMessage(text=WHERE)) is None
    assert why_not_alone(greeting, UserMessage(text="yes please"))
