import pytest

from turnstep.steps.templates import InvalidTemplate, evaluate, render


def test_an_input_stays_text():
    assert render("<{{ note }}>\n", {"note": "{{ 1 + 1 }} & 'so'"}) == "<{{ 1 + 1 }} & 'so'>\n"


def test_a_key_wins_over_a_method_of_the_same_name():
    assert render("{{ order.items }}", {"order": {"items": 3}}) == "3"


@pytest.mark.parametrize(
    ("template", "named"),
    [
        ("{{ missing }}", "missing"),
        ("{{ [missing] }}", "missing"),
        ("{% if missing %}x{% endif %}", "missing"),
        ("a\n{% if %}", "line 2"),
        ("{{ tags.__class__ }}", "unsafe"),
        ("{{ tags.append(1) }}", "unsafe"),
        ("{% include 'other' %}", "loader"),
        ("{{ 1 / 0 }}", "zero"),
        ("{{ 'x' * 10 ** 12 }}", "limit"),
        ("{{ 9 ** (9 ** 9) }}", "limit"),
        ("{% for _ in range(9999) %}{{ 'x' * 9999 }}{% endfor %}", "limit"),
    ],
)
@pytest.mark.parametrize("use", [render, evaluate])
def test_a_bad_template_is_explained(use, template, named):
    with pytest.raises(InvalidTemplate, match=named):
        use(template, {"tags": []})


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("{{ count }}", 2),
        (" {{- digits -}}\n", "007"),
        ("{{ none }}", None),
        ("{{ tags | map('upper') }}", ["A"]),
        ("{{ count }}{{ count }}", "22"),
        ("n{{ count }}", "n2"),
        ({"a": ["{{ count }}", True]}, {"a": [2, True]}),
    ],
)
def test_only_a_single_expression_keeps_its_type(template, value):
    assert evaluate(template, {"count": 2, "digits": "007", "tags": ["a"]}) == value
