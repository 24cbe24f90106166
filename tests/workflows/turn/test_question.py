import json
import re

from hypothesis import given
from hypothesis import strategies as st

from turnstep.agentscript import fragments
from turnstep.workflows.turn import question

TEXT = st.text(st.sampled_from(list('aA_ -:"\\\n\r\t\x0b\x1b\x85\u2028\u202e\u200b\u2800\u3164é')), max_size=12)
VALUE = st.recursive(TEXT | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=4)


@given(st.dictionaries(TEXT, VALUE, max_size=5))
def test_each_input_has_one_line_and_nothing_in_it_is_unseen(inputs):
    _, *lines = question.listing("pay", inputs).splitlines()
    assert len(set(lines)) == len(lines) == len(inputs)
    assert all(
        line.startswith("- ") and line.isprintable() and not re.search("     |[\u2800\u3164]", line) for line in lines
    )


@given(TEXT)
def test_a_value_in_a_worded_question_is_itself_or_its_json(text):
    shown = question.worded(fragments.template("Pay {!@inputs.to}?"), {"inputs": {"to": text}})[4:-1]
    assert shown.isprintable() and (shown == text or json.loads(shown) == text)


def test_two_inputs_that_read_alike_are_told_apart():
    assert question.listing("pay", {"amount": 5, "Amount": 9}).splitlines()[1:] == ['- "amount": 5', '- "Amount": 9']
