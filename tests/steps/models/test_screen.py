"""What is shown of a text that comes a character at a time, which is every way in which it can be split."""

import json
from itertools import pairwise

import pytest

from tests.steps.models.test_reading import JSON, REPLIES, THINKING, UNREADABLE_CALLS, WRITTEN_CALLS
from turnstep.schemas import limits
from turnstep.schemas.selection import ModelOptions
from turnstep.steps.json_schema.schema import compiled
from turnstep.steps.models import screen
from turnstep.steps.models.json_draft import reply_so_far
from turnstep.steps.models.model import ModelRequest, ModelTool
from turnstep.steps.models.screen import Screen, Thinkers

TOOLS = [ModelTool("hold", "Hold it.", [], compiled({}))]


def drafts(text, *, thinks=False, unwrapped=str, step=1):
    shown = []
    request = ModelRequest("m", ModelOptions(), "", [], TOOLS, True, on_text=shown.append)
    with Screen(request, Thinkers(thinks), unwrapped) as reading:
        for end in range(step, len(text) + step, step):
            reading.show(text[:end])
    return shown


def only_grows(shown):
    return all(later.startswith(earlier) for earlier, later in pairwise(shown))


def test_no_part_of_a_call_is_ever_shown():
    prose = ("One moment.", "Wait.", "I will hold it.", "Let me do that")
    for text in WRITTEN_CALLS + UNREADABLE_CALLS:
        shown = drafts(text)
        assert all(each.startswith(draft) for draft in shown for each in [next(filter(text.startswith, prose), "")]), (
            text
        )
        assert shown[-1:] in ([], [""]), text


@pytest.mark.parametrize("begun", ["<tool_call>{", "<function=h", "[TOOL_CALLS]h", '{"name": "hold", "arguments"'])
def test_prose_is_withdrawn_as_soon_as_a_call_begins(begun):
    assert drafts(f"One moment. {begun}")[-2:] == ["One moment.", ""]


def test_thinking_is_never_shown():
    for text in [*THINKING, "analysisFloor 40.assistantfinalIt is 55."]:
        shown = drafts(text, thinks=text.startswith("Floor"))
        assert only_grows(shown) and shown[-1] == "It is 55.", text


def test_a_closing_tag_that_thinking_quotes_does_not_end_it():
    assert drafts("I end with `</think>`, so.</think>Yes.", thinks=True) == ["Y", "Ye", "Yes", "Yes."]


@pytest.mark.parametrize(
    "text",
    [
        "If a < b and b <3, use <b>bold</b> or x <| y.",
        "Dear {name}, see [the list](https://shop.example) and [1].",
        'It gave {"status": "held", "days": [1, 2]} and {"name": "Ada"} back.',
        'Write {"name": …} there.',
        "Run\n```python\nif a < b:\n    hold({1: [2]})\n```\nand then `hold(2)`.",
        "Quote\n```\n<think>a</think><tool_call>{}\n```\nor\n```\nthis\n```\nthen.",
        "hold on, an assistant has commentary to add.",
        *(text for text in REPLIES if text.startswith(("Qwen", '{"name": "Ada"', '{"name": "hold", "status"'))),
    ],
)
def test_prose_is_shown_whole_and_never_withdrawn(text):
    shown = drafts(text)
    assert only_grows(shown) and shown[-1] == text


@pytest.mark.parametrize(
    "begun", ["Hell", "It ha", "If a < b", "Dear {n", "See [the l", 'It gave {"sta', "Run\n```python\nif", "Use `ho"]
)
def test_prose_is_held_no_longer_than_it_could_be_something_else(begun):
    assert drafts(begun)[-1] == begun


def test_a_call_between_two_pieces_of_prose_is_shown_once_the_second_begins():
    text = f"A call looks like\n```json\n{JSON}\n```\nso."
    assert drafts(text)[-5:-3] == ["A call looks like", ""]
    assert drafts(text)[-1] == text


@pytest.mark.parametrize("before", ["", "<think>Hm.</think>", "Hm.</think>\n", "```json\n"])
@pytest.mark.parametrize("escaped", [True, False])
def test_the_json_modes_reply_is_shown_without_its_wrapper_or_half_an_escape(before, escaped):
    reply = 'Süß \U0001f4e6\U0001f4e6 "so"\\u0041\\\n\tthere.'
    shown = drafts(before + json.dumps({"reply": reply}, ensure_ascii=escaped), unwrapped=reply_so_far)
    assert only_grows(shown) and (shown[0], shown[-1]) == ("S", reply)


def test_the_json_modes_call_is_not_shown_and_withdraws_a_reply_before_it():
    assert drafts('{"action": "hold", "parameters": {"reply": "Hi."}}', unwrapped=reply_so_far) == []
    assert drafts('{"reply": "Hi."} {', unwrapped=reply_so_far)[-2:] == ["Hi.", ""]


def test_a_long_text_is_not_read_again_for_each_piece_and_its_draft_stops_at_the_limit():
    looks, text = [], "Word " * 10_000
    shown = drafts(text, unwrapped=lambda text: looks.append(text) or text, step=5)
    assert screen.SHORT_CHARACTERS / 5 <= len(looks) < 2000
    assert only_grows(shown)
    assert drafts(text, step=len(text)) == [text[: limits.DRAFT_CHARACTERS]]
