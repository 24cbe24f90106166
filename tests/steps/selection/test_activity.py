import asyncio
import dataclasses
import json
from datetime import timedelta

import pytest
from temporalio.testing import ActivityEnvironment

from tests.steps.stepping import APIS, HOLD, TRACK, TRACKED, acted, agent, custom, error, request, stepping, user
from turnstep.schemas import limits
from turnstep.steps.hosting.health import heartbeating
from turnstep.steps.selection import InvalidRequest, InvalidSelection, ModelRejected
from turnstep.testing import call, delayed, say

every_api = pytest.mark.parametrize("api", APIS)
PAST = [user("ask-1"), acted("track", "seen-1"), agent("told-1"), user("ask-2"), acted("track", "seen-2")]
OVERFLOW = error(400, code="context_length_exceeded")


@every_api
async def test_a_call_becomes_the_selection_with_its_defaults(step):
    selection = await step(TRACKED)
    assert (selection.module_id, selection.action_id, selection.text) == ("parcels", "track", "")
    assert selection.parameters == {"code": "P123", "units": "km"}
    assert (selection.smart_chain_binding_name, selection.model_name) == ("Track", "scripted")
    assert json.loads(selection.prompt) == step.sent


@every_api
async def test_a_reply_becomes_send_message(step):
    selection = await step(say("Już jedzie 🚚"), include_prompt=False, history=[], custom_actions=[])
    assert selection.is_reply
    assert (selection.text, selection.parameters, selection.prompt) == ("Już jedzie 🚚", {"text": "Już jedzie 🚚"}, "")
    assert not {"tools", "tool_choice", "parallel_tool_calls", "temperature", "max_tokens", "n"} & step.sent.keys()


@every_api
async def test_examples_results_and_failures_reach_the_model(step):
    failed = acted("hold", None, failure={"kind": "ask_user", "message": "Which depot?"})
    await step(say("ok"), history=[*PAST, failed], custom_actions=[{**TRACK, "examples": ["has it left yet"]}])
    for text in ("has it left yet", "ask-1", "seen-1", "told-1", "seen-2", "ask_user", "Which depot?"):
        assert text in json.dumps(step.sent)


@every_api
@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        (call("teleport"), "no tool"),
        (call("not a legal name"), "no tool"),
        (call("track"), "'code' is a required"),
        (call("track", code="P123", owner="x"), "no parameter 'owner'"),
        (call("hold", days="2"), "not of type 'integer'"),
        (call("hold", days=float("nan")), "not a valid JSON object"),
        (say(" \n"), "empty"),
    ],
)
async def test_a_wrong_answer_is_explained_and_asked_for_again(step, wrong, reason):
    selection = await step(wrong, TRACKED)
    assert (selection.action_id, selection.repairs, selection.usage.input_tokens) == ("track", 1, 20)
    assert reason in json.dumps(step.sent)
    assert json.loads(selection.prompt) == step.sent


@every_api
async def test_a_disabled_action_is_never_returned(step):
    with pytest.raises(InvalidSelection, match="hold") as raised:
        await step(*[call("hold")] * 3, disabled_module_ids=["depot"])
    assert raised.value.non_retryable
    assert len(step.requests) == 3
    assert "hold" not in json.dumps(step.requests[0])


@every_api
async def test_disabling_send_message_forces_a_pick(step, api):
    assert (await step(say("Hi."), TRACKED, disabled_action_ids=["send_message"])).action_id == "track"
    if api == "json":
        assert "reply" not in json.dumps(step.sent["response_format"])
    else:
        assert step.sent["tool_choice"] == "required"


@every_api
async def test_text_that_utf8_cannot_hold_still_serialises(step):
    reply = await step(say("a\ud83d b\0 😀"), cache_variants=2)
    called = await step(call("track", code="P123", units="\udc00\0"), cache_variants=2)
    assert json.loads(reply.model_dump_json())["text"] == "a\ufffd b\0 😀"
    assert json.loads(called.model_dump_json())["parameters"]["units"] == "\ufffd\0"


@every_api
async def test_an_overflow_drops_the_older_half(step):
    selection = await step(OVERFLOW, say("ok"), history=PAST)
    assert "ask-1" not in selection.prompt
    assert "ask-2" in selection.prompt
    assert selection.repairs == 0


async def test_an_overflow_with_nothing_left_to_drop_is_final(step):
    with pytest.raises(ModelRejected, match="overflows the context"):
        await step(*[OVERFLOW] * 9, history=PAST)
    assert len(step.requests) == 3
    assert "seen-2" in json.dumps(step.sent)


async def test_the_window_is_bounded_by_count_and_by_bytes(step):
    await step(say("ok"), history=PAST, max_history_events=1)
    assert [message["content"] for message in step.sent["messages"][1:]] == ["ask-2"]
    await step(say("ok"), history=[*[agent("x" * 100_000)] * 9, user("last")])
    assert 400_000 < len(json.dumps(step.sent)) < limits.WINDOW_BYTES


async def test_a_prompt_that_escaping_inflates_still_fits_a_payload(step):
    history = [user("a"), *[acted("track", ['"' * 120_000])] * 2]
    selection = await step(say("ok"), history=history)
    assert len(selection.model_dump_json()) < limits.PAYLOAD_BYTES


async def test_an_answer_too_large_for_a_payload_is_a_typed_error(step):
    with pytest.raises(InvalidSelection, match="payload limit"):
        await step(say("x" * limits.MIB))


async def test_the_options_template_overrides_options(step):
    template = {"temperature": "{{ heat }}", "model_name": "m-{{ size }}", "disabled_action_ids": ["{{ off }}"]}
    inputs = {"heat": 0, "size": "xl", "off": "hold"}
    await step(say("ok"), options_template=template, inputs=inputs, temperature=1)
    assert (step.sent["temperature"], step.sent["model"], len(step.sent["tools"])) == (0, "m-xl", 1)


@pytest.mark.parametrize(
    ("details", "named"),
    [
        ({"temprature": 1}, 'options.temprature: unknown key; did you mean "temperature"'),
        ({"cache_variants": -1}, "cache_variants"),
        ({"history": [{"kind": "note"}]}, "history.0"),
        ({"template": "{{ who }}"}, "content_template: 'who' is undefined"),
        ({"template": "{{ '\\ud800' }}"}, "UTF-8"),
        ({"history": [user("\ud800")]}, "(?i)utf-8|unicode"),
        ({"options_template": {"max_tokens": "{{ cap }}"}}, "options_template.max_tokens: 'cap'"),
        ({"options_template": {"max_token": "1"}}, "options_template.max_token: unknown"),
        ({"custom_actions": [TRACK, TRACK]}, "parcels.track is defined twice"),
        ({"custom_actions": [custom("send_message", "user_interactor")]}, "defined twice"),
        ({"custom_actions": [{**HOLD, "parameters": {"type": "array"}}]}, "depot.hold"),
        ({"custom_actions": [custom(f"a{n}") for n in range(129)]}, "limit of 128"),
        ({"custom_actions": [], "disabled_action_ids": ["send_message"]}, "nothing to choose"),
        ({"history": [user("x" * 32_001)]}, "limit of 32,000"),
        ({"template": "{{ 'x' * 1800000 }}"}, "include_prompt"),
    ],
)
async def test_a_bad_request_is_named_and_costs_no_call(step, details, named):
    with pytest.raises(InvalidRequest, match=named) as raised:
        await step(**details)
    assert (raised.value.type, raised.value.non_retryable, step.requests) == ("InvalidRequest", True, [])


async def test_requests_at_the_limits_are_taken(step):
    actions = [custom(f"a{n}") for n in range(128)]
    assert (await step(call("a127"), history=[user("é" * 32_000)], custom_actions=actions)).action_id == "a127"


async def test_a_missing_model_names_its_setting():
    async with stepping(model=None) as step:
        with pytest.raises(InvalidRequest, match="TURNSTEP_MODEL"):
            await step()


async def test_the_first_heartbeat_waits_for_a_quarter_of_the_time_out(monkeypatch):
    slept, sleep, beaten = [], asyncio.sleep, asyncio.Event()

    async def skipped(seconds):
        slept.append(seconds)
        await sleep(0)

    environment = ActivityEnvironment()
    environment.info = dataclasses.replace(environment.info, heartbeat_timeout=timedelta(seconds=4))
    environment.on_heartbeat = lambda: beaten.is_set() or (beaten.set(), slept.append("beat"))
    monkeypatch.setattr(asyncio, "sleep", skipped)

    async def wait():
        async with heartbeating():
            await beaten.wait()

    await environment.run(wait)
    assert sum(slept[: slept.index("beat")]) == 1


async def test_the_activity_heartbeats_and_can_be_cancelled(step):
    step.model.script(delayed(60, say("late")))
    environment, beaten = ActivityEnvironment(), asyncio.Event()
    environment.info = dataclasses.replace(environment.info, heartbeat_timeout=timedelta(seconds=0.2))
    environment.on_heartbeat = lambda: step.requests and beaten.set()
    running = asyncio.create_task(environment.run(step.selector.activity, request()))
    await beaten.wait()
    environment.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert (await step(say("next"))).text == "next"
