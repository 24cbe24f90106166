import pytest

from turnstep.app.specs.values import matches


@pytest.mark.parametrize(
    ("wanted", "actual", "holds"),
    [
        ("a", "a", True),
        ("a", "A", False),
        (5, 5.0, True),
        ("5.0", 5, True),
        ("007", "7", False),
        ("five", 5, False),
        ("True", True, True),
        (1, True, False),
        (None, None, True),
        (None, "", False),
        ("", None, False),
        (["a"], ["a", "b"], False),
        ({"a": "1"}, {"a": 1, "b": 2}, True),
        ({"a": "1"}, {"b": 1}, False),
        ({"a": None}, {}, True),
        ({"contains": "BAG"}, "a bag", True),
        ({"contains": "bag"}, ["tent", "a bag"], True),
        ({"contains": "bag"}, "tent", False),
        ({"contains": "none"}, None, False),
        ({"matches": r"^T-\d+$"}, "T-1", True),
        ({"matches": r"^T-\d+$", "contains": "2"}, "T-1", False),
    ],
)
def test_a_value_matches_only_what_was_meant(wanted, actual, holds):
    assert matches(wanted, actual) is holds
