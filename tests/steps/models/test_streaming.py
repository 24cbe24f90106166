"""Streams from a provider, as someone who reads along sees them."""

import json

import pytest

from tests.steps.models.chunking import DONE, chunk, chunks, sse
from tests.steps.models.test_configured import Own, select
from tests.steps.models.test_faults import SOON
from tests.steps.models.test_named import asking
from tests.steps.models.test_small_model import verdict
from tests.steps.stepping import APIS, TRACKED, acted, completion, error, stepping, tool_call, user
from turnstep.schemas import limits
from turnstep.steps import ModelError, ModelResponse
from turnstep.steps.selection import ModelRejected, ModelUnavailable
from turnstep.testing import ScriptedModel, cut, say, slowly

SHIPPED = say("It has shipped.")
WITH_USAGE, BARE = {"stream": True, "stream_options": {"include_usage": True}}, {"stream": True}


def ways(step):
    return [{key: body[key] for key in WITH_USAGE if key in body} for body in step.requests]


@pytest.fixture
async def step(shown):
    async with stepping() as step:
        yield step


@pytest.mark.parametrize("api", APIS)
async def test_a_stream_changes_neither_the_prompt_nor_the_caches_key(api, shown):
    async with stepping(api) as step:
        selection = await step(SHIPPED)
        assert len(shown) > 2 and shown[-1] == selection.text == "It has shipped."
        shown.reads = False
        assert (await step()).cached
        assert await step(SHIPPED, cache_variants=0) == selection
        assert json.loads(selection.prompt) == step.sent
        assert ways(step) == [BARE if api == "responses" else WITH_USAGE, {}]


@pytest.mark.parametrize("api", APIS)
async def test_a_stream_that_breaks_is_withdrawn_and_tried_again(api, shown):
    async with stepping(api) as step:
        assert (await step(cut(say("Perhaps it is lost, or not."), after=20), SHIPPED)).text == "It has shipped."
    assert shown[shown.index("") - 1].startswith("Perhaps")
    assert all(text.startswith("I") for text in shown[shown.index("") + 1 :])


@pytest.mark.parametrize(
    "broken",
    [
        sse(chunk(content="Lost.")),
        sse(chunk(content="Lost."), DONE),
        sse(chunk(content="Lost."), 'data: {"choices": [', chunk("stop"), DONE),
        sse(chunk(content="Lost."), chunk(content=7), chunk("stop"), DONE),
        sse(chunk(content="Lost."), chunk("error"), DONE),
        sse(chunk(content="Lost."), {"error": {"code": 502, "message": "The upstream's stream broke"}}),
        sse(chunk(content="Lost."), "event: error\ndata: overloaded"),
    ],
)
async def test_a_stream_that_is_not_whole_is_tried_again_and_at_last_without_a_stream(step, shown, broken):
    assert (await step(broken, broken, SHIPPED)).text == "It has shipped."
    assert (shown, ways(step)) == (["Lost.", ""] * 2, [WITH_USAGE, WITH_USAGE, {}])


async def test_a_server_whose_streams_never_finish_is_soon_asked_for_none(step):
    endless = [sse(chunk(content="It has shipped."), DONE)] * 2 + [SHIPPED]
    for answers in [endless, [SHIPPED], endless, endless, endless, [SHIPPED]]:
        assert (await step(*answers, cache_variants=0)).text == "It has shipped."
    tried = [WITH_USAGE, WITH_USAGE, {}]
    assert ways(step) == [*tried, WITH_USAGE, *tried * 3, {}]


@pytest.mark.parametrize(
    "last",
    [
        {"type": "response.output_text.done"},
        {"type": "error", "code": "server_error", "message": "no"},
        {"type": "response.failed", "response": {"error": {"code": "server_error"}}},
    ],
)
async def test_a_response_that_did_not_complete_is_tried_again(shown, last):
    async with stepping("responses") as step:
        await step(sse({"type": "response.output_text.delta", "delta": "Lost."}, last), say("No."))
    assert shown == ["Lost.", "", "No."]


async def test_an_error_in_a_stream_means_what_it_would_outside_one_and_holds_no_key(step):
    key = step.model.environment["OPENAI_API_KEY"]
    with pytest.raises(ModelRejected, match=r"insufficient_quota.*: \[redacted\] is spent"):
        await step(sse({"error": {"code": "insufficient_quota", "message": f"{key} is spent"}}))


async def test_the_time_out_covers_all_of_a_stream(shown):
    async with stepping(model_timeout_seconds=0.5) as step:
        with pytest.raises(ModelUnavailable, match="TURNSTEP_MODEL_TIMEOUT_SECONDS"):
            await step(slowly(say("Word " * 1000), 60))
    assert shown[-2].startswith("Word") and shown[-1] == ""


async def test_what_is_no_part_of_the_answer_is_passed_over(step, shown):
    noise = [": keep-alive", "data:", {"type": "ping"}, {"choices": []}, {"choices": [{"index": 0}]}]
    halves = [chunk(content="A \ud83d"), chunk(content="\udce6")]
    assert (await step(sse(*noise, *halves, chunk("stop")))).text == "A \U0001f4e6"
    assert shown == ["A", "A \U0001f4e6"]


async def test_a_server_that_ignores_stream_works(step, shown):
    assert (await step(completion(content="Hi."))).text == "Hi."
    assert (shown, ways(step)) == ([], [WITH_USAGE])


async def test_a_stream_past_the_limit_is_given_up_for_a_plain_answer(step, shown, monkeypatch):
    monkeypatch.setattr(limits, "STREAM_BYTES", 2000)
    assert (await step(say("Word " * 100), SHIPPED)).text == "It has shipped."
    assert (shown[-1], ways(step)) == ("", [WITH_USAGE, {}])


@pytest.mark.parametrize(
    ("refusal", "way"),
    [
        (error(400, "Unrecognized request argument supplied: stream_options"), BARE),
        (error(400, "Your organization must be verified to stream this model.", param="stream"), {}),
        (error(500, "Cannot use tools with stream"), {}),
        (error(422, "Bad request."), {}),
    ],
)
async def test_a_refusal_to_stream_is_met_and_remembered_for_such_requests_only(step, refusal, way):
    await step(refusal, SHIPPED)
    await step(SHIPPED, template="Again.")
    await step(SHIPPED, model_name="other")
    await step(SHIPPED, custom_actions=[])
    assert ways(step) == [WITH_USAGE, way, way, WITH_USAGE, WITH_USAGE]


async def test_a_refusal_that_has_another_cause_teaches_nothing(step):
    with pytest.raises(ModelRejected, match="No such stream"):
        await step(*[error(400, "No such stream_options.", SOON)] * 2, error(400, "No such stream."))
    await step(SHIPPED)
    assert ways(step) == [WITH_USAGE, BARE, {}, WITH_USAGE]


def fragments(first, second, rest):
    opened = [tool_call("hold", '{"days"', **first), {"function": {"arguments": ": 1}"}, **rest}]
    return [*opened, tool_call("hold", '{"days": 2}', **second)]


@pytest.mark.parametrize(
    "calls",
    [
        fragments({"id": "a"}, {"id": "b"}, {}),
        fragments({}, {}, {}),
        fragments({"index": 0, "id": "a"}, {"index": 0, "id": "b"}, {"index": 0}),
        fragments({"index": 0, "id": "a"}, {"index": 1, "id": "a"}, {"index": 0, "id": "new each time"}),
        [fragments({"index": 0}, {"index": 1}, {"index": 0})[at] for at in (0, 2, 1)],
        [tool_call("hold", piece, index=at) for at, piece in [(0, '{"days":'), (0, "1}"), (0, ""), (1, {"days": 2})]],
    ],
)
async def test_calls_stay_apart_however_a_server_marks_them(step, shown, calls):
    selection = await step(chunks({"content": "One moment."}, *({"tool_calls": [each]} for each in calls)))
    assert [each.parameters for each in (selection, *selection.more_calls)] == [{"days": 1}, {"days": 2}]
    assert (shown, selection.dropped_calls) == (["One moment.", ""], [])


async def test_thinking_in_a_field_or_a_part_is_not_shown(step, shown):
    part = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    selection = await step(chunks({"reasoning_content": "Hm."}, {"content": [part]}, {"content": "No."}))
    assert (selection.text, shown) == ("No.", ["No."])


async def test_commentary_is_not_shown(shown):
    item = {"type": "message", "phase": "commentary", "content": [{"type": "output_text", "text": "Hm."}]}
    async with stepping("responses") as step:
        await step(
            sse(
                {"type": "response.output_item.added", "output_index": 0, "item": item},
                {"type": "response.output_text.delta", "output_index": 0, "delta": "Hm."},
                {"type": "response.completed", "response": {"output": [item]}},
            ),
            say("No."),
        )
    assert shown == ["No."]


async def test_a_small_models_verdict_is_not_streamed_and_the_reply_after_it_is(shown):
    async with stepping("json", min_fit=0.75) as step:
        await step(TRACKED, verdict("No"), say("Ok"))
        await step(TRACKED, say("Hi"), history=[user("a"), acted("track", parameters={"code": "P123"})])
        assert [bool(way) for way in ways(step)] == [True, False, True, True, True]
    assert shown == ["O", "Ok", "H", "Hi"]


UNOPENED = say("The floor is 40.</think>No.")


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("first_is_streamed", [True, False])
async def test_thinking_with_only_a_closing_tag_is_held_once_it_has_been_seen(api, shown, first_is_streamed):
    async with stepping(api) as step:
        shown.reads = first_is_streamed
        await step(UNOPENED)
        assert any("floor" in text for text in shown) is first_is_streamed
        shown[:], shown.reads = [], True
        await step(UNOPENED, template="Again.")
        assert shown[-1] == "No." and all(text.startswith("N") for text in shown)
        await step(SHIPPED, model_name="other")
        assert shown[-1] == "It has shipped."


async def test_a_model_that_is_declared_to_think_is_held_from_its_first_answer(shown):
    with ScriptedModel([UNOPENED, SHIPPED]) as model:
        async with asking(first={"base_url": model.url, "thinks": True}) as ask:
            assert [(await ask()).text for _ in range(2)] == ["No.", "It has shipped."]
    assert shown == ["No."]


class Writing(Own):
    async def respond(self, request):
        for text in ("<thi", "<think>Hm.</think>Hel", "", "Hello. <tool"):
            request.on_text(text)
        return await super().respond(request)


async def test_a_users_own_model_is_screened_too_and_shows_nothing_once_it_has_answered(shown):
    await select(model := Writing(ModelResponse(text="Hello. <tool")))
    model.requests[0].on_text("Late.")
    assert shown == ["Hel", "", "Hello."]
    with pytest.raises(ModelRejected):
        await select(Writing(ModelError("rejected", "No.")))
    assert shown[-2:] == ["Hello.", ""]


async def test_a_users_own_model_is_told_when_nobody_reads():
    await select(model := Own(ModelResponse(text="Hello.")))
    assert model.requests[0].on_text is None
