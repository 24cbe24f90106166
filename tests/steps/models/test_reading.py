# ruff: noqa: RUF001
import pytest

from tests.steps.stepping import TRACKED, completion, stepping, tool_call
from turnstep.steps.selection import InvalidSelection
from turnstep.testing import call, raw, say, together

JSON = '{"name": "hold", "arguments": {"days": 2}}'
DAYS = '{"days": 2}'
HERMES = f"<tool_call>\n{JSON}\n</tool_call>"
HELD = ("hold", {"days": 2}, 0)

WRITTEN_CALLS = [
    f"One moment. {HERMES} Done soon.",
    f"<tool_call>{JSON}",
    f"{JSON}\n</tool_call>",
    f"```xml\n{HERMES}\n```",
    f"<think>Hm.</think>{HERMES}",
    f"<think>Hm. {HERMES}",
    "<tool_call>\n<function=hold>\n<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>",
    "<tool_call>hold\n<arg_key>days</arg_key>\n<arg_value>2</arg_value>\n</tool_call>",
    '<minimax:tool_call><invoke name="hold"><parameter name="days">2</parameter></invoke></minimax:tool_call>',
    f"[TOOL_CALLS] [{JSON}]",
    f"[TOOL_CALLS]hold[ARGS]{DAYS}",
    f"<function=hold>{DAYS}</function>",
    '<|python_tag|>{"type": "function", "name": "hold", "parameters": {"days": 2}}<|eom_id|>',
    "<|python_start|>[hold(days=2)]<|python_end|>",
    "[hold(days=2)]",
    "```tool_code\nprint(default_api.hold(days=2))\n```",
    f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>hold\n```json\n{DAYS}\n```<｜tool▁call▁end｜>",
    f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>hold<｜tool▁sep｜>{DAYS}<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    '<｜DSML｜tool_calls>\n<｜DSML｜invoke name="hold">\n<｜DSML｜parameter name="days" string="false">2'
    "</｜DSML｜parameter>\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>",
    f"<|tool_calls_section_begin|><|tool_call_begin|>functions.hold:0<|tool_call_argument_begin|>{DAYS}<|tool_call_end|>",
    "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary to=functions.hold "
    f"<|constrain|>json<|message|>{DAYS}<|call|>",
    f"<|start|>assistant to=functions.hold<|channel|>commentary json<|message|>{DAYS}<|call|>",
    f"analysisHm.assistantcommentary to=functions.hold json{DAYS}",
    JSON,
    f"```json\n{JSON}\n```",
    f"I will hold it.\n\n```json\n{JSON}\n```",
    f"Let me do that {JSON}",
    f'{{"tool_calls": [{{"type": "function", "function": {JSON}}}]}}',
]
UNREADABLE_CALLS = [
    '<tool_call>{"name": "hold", "arguments": {"days": </tool_call>',
    "Wait.\n<tool_call>",
    "<tool_call>\n<function=hold>\n<parameter=days>\n2",
    "[TOOL_CALLS]hold[ARGS]",
    "<|tool_call>call:hold{days:2}<tool_call|>",
    '{"name": "hold", "arguments": {"days": ',
    '<tool_call>{"name": "unknown", "arguments": {}}</tool_call>',
    "hold(2)",
    "</｜DSML｜parameter>",
]
REPLIES = [
    '{"name": "Ada", "arguments": {"days": 2}}',
    '{"name": "hold", "status": "done"}',
    '{"name": "hold", "description": "Holds.", "parameters": {}}',
    f"A call looks like\n```json\n{JSON}\n```\nand I can make one.",
    f"Qwen writes\n```\n{HERMES}\n```\nfor a call.",
    "Qwen puts calls in <tool_call> tags, and thinking between `<think>` and `</think>`.",
    "```python\nhold(days=2)\n```",
    "The tag <think> opens it.",
    "  print(1)\n",
]
THINKING = [
    "<think>Floor 40.</think>\n\nIt is 55.",
    "Floor ``` 40.\n</think>\n\nIt is 55.",
    "<think>Floor `40.</think>It is 55.",
    "<thinking>Floor 40.</thinking>It is <THINK>40?</THINK>55.",
    "[THINK]Floor 40.[/THINK]It is 55.",
    "◁think▷Floor 40.◁/think▷It is 55.",
    "<think>Floor 40.</think>\n<answer>\nIt is 55.\n</answer>",
    f"<think>Or {HERMES}? No.</think>It is 55.",
    "<|channel|>analysis<|message|>40.<|end|><|start|>assistant<|channel|>final<|message|>It is 55.<|return|>",
    "It is 55.\n<think>Floor 40",
]
LATER = [{"message": {"content": "One moment."}}, {"message": {"tool_calls": [tool_call("hold", DAYS)]}}]
CALLS_IN_PARTS = [
    completion(content="", reasoning_content=f"Hm. {HERMES}"),
    completion("tool_calls", content="One moment.", reasoning=f"I will call it: {JSON}"),
    completion(content=[{"type": "thinking", "thinking": [{"type": "text", "text": HERMES}]}]),
    completion(content=[{"type": "tool_use", "id": "a", "name": "hold", "input": {"days": 2}}]),
    completion(tool_calls=[{"name": "functions.hold<|channel|>commentary", "arguments": DAYS}]),
    completion(content='<think>Hm.</think>{"action": "hold", "parameters": {"days": 2}}'),
    completion(content=HERMES),
    raw(200, {"choices": LATER}),
]


@pytest.fixture
async def step():
    async with stepping() as step:
        yield step


def picked(selection):
    return selection.action_id, selection.parameters, selection.repairs


async def test_a_call_in_the_text_is_used(any_api):
    for text in WRITTEN_CALLS:
        assert picked(await any_api(say(text), cache_variants=0)) == HELD, text


async def test_one_that_cannot_be_read_is_repaired(any_api):
    for text in UNREADABLE_CALLS:
        selection = await any_api(say(text), TRACKED, cache_variants=0)
        assert (selection.action_id, selection.repairs) == ("track", 1), text


async def test_a_reply_that_holds_json_or_code_stays_as_it_is(any_api):
    for text in REPLIES:
        assert (await any_api(say(text), cache_variants=0)).text == text


async def test_thinking_is_no_part_of_a_reply(any_api):
    for text in THINKING:
        assert (await any_api(say(text), cache_variants=0)).text == "It is 55.", text


@pytest.mark.parametrize("api", ["chat", "json"])
async def test_a_call_is_found_in_any_part_of_an_answer(api):
    async with stepping(api) as step:
        for answer in CALLS_IN_PARTS:
            assert picked(await step(answer, cache_variants=0)) == HELD, answer


async def test_a_call_that_was_only_thought_of_is_not_made(step):
    assert (await step(completion(content="Shall I?", reasoning_content=HERMES))).text == "Shall I?"
    with pytest.raises(InvalidSelection, match="max_tokens"):
        await step(completion("length", content=f"<think>Perhaps {HERMES} or"), max_tokens=9)


async def test_a_call_that_was_announced_and_never_came_is_repaired(step):
    lost = raw(200, {"choices": [{"finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL"}]})
    assert (await step(completion("tool_calls", content="One moment."), lost, TRACKED)).repairs == 2


async def test_every_further_call_is_kept(any_api):
    written = "<function=track><parameter=code>P123</parameter><parameter=units>1</parameter></function>" + HERMES
    for answer in (together(call("track", code="P123", units="1"), call("hold", days=2)), say(written)):
        selection = await any_api(answer, cache_variants=0)
        assert selection.parameters == {"code": "P123", "units": "1"}
        assert [(each.action_id, each.parameters) for each in selection.more_calls] == [HELD[:2]]


async def test_a_further_call_that_the_cap_cut_off_is_reported(step):
    for message in (
        {"tool_calls": [tool_call("hold", DAYS), tool_call("hold", "")]},
        {"content": HERMES + '<tool_call>{"name": "tr'},
        {"content": JSON + '\n{"name": "hold", "arguments": {"d'},
    ):
        selection = await step(completion("length", **message), cache_variants=0)
        assert (picked(selection), selection.more_calls, len(selection.dropped_calls)) == (HELD, [], 1)
