import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnstep.agentscript import parse
from turnstep.schemas import expressions as tree
from turnstep.schemas.frozen import size_of
from turnstep.workflows.turn.expressions import EvaluationError, evaluate, render

VALUES = {"n": 3.0, "none": None, "items": [4, 5.0, 6], "user": {"name": "Zoë", "keys": 1}, "text": "{!1}"}


def shown(source):
    declared = "".join(f"  {name}: mutable object\n" for name in VALUES)
    topic = 'start_agent a:\n  description: "A"\n  reasoning:\n    instructions: |\n'
    script = parse(f"variables:\n{declared}{topic}      {{!{source}}}")
    assert script.agent, script.diagnostics
    return render(script.agent.topics[0].instructions[0].text, {"variables": VALUES})


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("@variables.n * 2 + 1", "7"),
        ("7 / 2 - -1", "4.5"),
        ("1 < @variables.n <= 3", "True"),
        ("3 < 2 < @variables.none.x", "False"),
        ("not (True or False)", "False"),
        ('@variables.none or "fallback"', "fallback"),
        ("@variables.none and @variables.none.x", "None"),
        ("1 is True", "False"),
        ("@variables.n is 3", "True"),
        ("@variables.items[-1] + @variables.items[@variables.n - 2]", "11"),
        ("max(*@variables.items, 2) + @variables.items.length", "9"),
        ("@variables.items", "[4, 5, 6]"),
        ("@variables.user", '{"name": "Zoë", "keys": 1}'),
        ("@variables.user.keys", "1"),
        ("@variables.user.__class__", "None"),
        ("@variables.text", "{!1}"),
        ('"ab" * @variables.n', "ababab"),
    ],
)
def test_an_expression_follows_pythons_rules_over_json(source, text):
    assert shown(source) == text


@pytest.mark.parametrize(
    "source",
    [
        "@variables.none.x",
        "@variables.text.upper",
        "@variables.items[3]",
        '"a" + 1',
        "1 / 0",
        "min([])",
        '"a" * 99999999999',
    ],
)
def test_an_expression_without_a_value_says_so(source):
    with pytest.raises(EvaluationError):
        shown(source)


def compound(inner):
    def pair(node, operators):
        return st.builds(
            node, operands=st.tuples(inner, inner).map(list), operators=st.sampled_from(operators).map(lambda o: [o])
        )

    return st.one_of(
        pair(tree.Arithmetic, "+-*/"),
        pair(tree.Comparison, ["==", "<", "is"]),
        st.builds(tree.Lookup, container=inner, key=inner),
        st.builds(tree.Unary, operator=st.sampled_from(["-", "not"]), operand=inner),
        st.builds(
            tree.Builtin,
            function=st.sampled_from(["len", "max"]),
            arguments=st.lists(inner | st.builds(tree.Spread, operand=inner), max_size=2),
        ),
    )


@given(
    st.recursive(
        st.sampled_from([*VALUES.values(), 0, 1e308, 10**300, True]).map(lambda v: tree.Constant(value=v)), compound
    )
)
def test_any_expression_gives_json_or_an_evaluation_error(expression):
    try:
        value = evaluate(expression, {})
    except EvaluationError as error:
        assert str(error)
    else:
        assert size_of(value) > 0 and value not in (float("inf"), float("-inf"))
