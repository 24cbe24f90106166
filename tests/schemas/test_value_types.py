import math
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnstep.schemas.value_types import why_not_json, why_not_type

RIGHT = {
    "date": ["2024-02-29", "0001-01-01", "", None],
    "datetime": ["2026-03-31T14:30:00Z", "2026-03-31 14:30", "2026-03-31T14:30:00.000+0000"],
    "time": ["00:00", "23:59:59.5", "14:30:00-05:00"],
    "integer": [2, 2.0, -0.0, 10**40],
    "currency": [2.5, 10**40],
    "list[date]": [[], ["2026-03-31", None]],
}
WRONG = {
    "date": [
        "banana",
        "2026-02-30",
        "2100-02-29",
        "20260331",
        "2026-W14-2",
        "2026-03-31\n",
        "2026-0\u0663-31",
        1,
        True,
    ],
    "timestamp": ["2026-02-30T10:00", "2026-03-31T24:00", "2026-03-31T", "2026-03-31X10:00", 1774967400],
    "time": ["24:00", "9:30", "14:60", "noon", "14:30+25:00"],
    "long": [2.5, True, "2.5", math.inf, [2]],
    "list[integer]": [2, [1, 2.5], [[1]]],
    "list[time]": ["14:30", ["14:30", "soon"]],
}
LOOSE = {
    "date": ["2026-03-31T14:30:00Z"],
    "datetime": ["2026-03-31"],
    "integer": ["12", ""],
    "number": ["12", True, 10**400],
    "string": [12, ["a"]],
    "list[string]": ["a", [1]],
}


def cases(table):
    return [(declared, value) for declared, values in table.items() for value in values]


@pytest.mark.parametrize(
    ("table", "host", "script"), [(RIGHT, True, True), (WRONG, False, False), (LOOSE, False, True)]
)
def test_a_type_takes_its_own_values_and_from_a_script_near_ones(table, host, script):
    for declared, value in cases(table):
        taken = [why_not_type("v", value, declared, by_script=by_script) is None for by_script in (False, True)]
        assert taken == [host, script], (declared, value)


@given(st.integers(0, 9999), st.integers(0, 13), st.integers(27, 32))
def test_a_date_is_taken_just_if_the_calendar_has_it(year, month, day):
    try:
        exists = bool(date(year, month, day))
    except ValueError:
        exists = False
    assert (why_not_type("v", f"{year:04}-{month:02}-{day:02}", "date") is None) == exists


def test_a_refusal_names_the_variable_what_it_takes_and_what_it_got():
    assert why_not_type("seats", [1, 2.5], "list[integer]") == (
        'variable "seats" is a list[integer], so it takes a list in which each item is a whole number, '
        "and got 2.5 as item 2"
    )
    assert why_not_type("ok", {"a": None}, "boolean") == (
        'variable "ok" is a boolean, so it takes true or false, and got {"a":null}'
    )
    assert len(why_not_type("n", "x" * 10_000, "number")) < 150
    assert why_not_json("n", [math.inf]).startswith('variable "n" can take only a finite number, and got an infinite')
