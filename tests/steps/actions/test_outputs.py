import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.acting import configured
from turnstep.schemas import OutputField
from turnstep.schemas.value_types import SCALARS
from turnstep.steps.actions.declare import UnusableResult
from turnstep.steps.actions.outputs import read_result


def mapped(folder, raw, outputs):
    config = configured(folder, f'[bindings.A]\nkind = "http"\nurl = "http://a"\n[bindings.A.outputs]\n{outputs}')
    return read_result(raw, config.bindings["A"].outputs, {})


def test_a_product_is_mapped_by_configuration_alone(tmp_path):
    raw = {"name": "Widget Pro", "price": "199.00", "availability": "in_stock"}
    outputs = """
        product_name = "name"
        product_price = { path = "price", type = "number" }
        in_stock = "availability == 'in_stock'"
    """
    assert (
        json.dumps(mapped(tmp_path, raw, outputs))
        == '{"product_name": "Widget Pro", "product_price": 199.0, "in_stock": true}'
    )


def test_an_order_is_mapped_by_configuration_alone(tmp_path):
    raw = {"order": {"state": "IN_TRANSIT", "eta": "2025-08-30", "carrier": "DHL", "track": "ABC123"}}
    outputs = """
        status = { path = "order.state", values = { IN_TRANSIT = "shipped", DONE = "delivered" } }
        carrier = "order.carrier"
        tracking_number = "order.track"
        eta_date = { path = "order.eta", type = "date" }
    """
    expected = {"status": "shipped", "carrier": "DHL", "tracking_number": "ABC123", "eta_date": "2025-08-30"}
    assert mapped(tmp_path, raw, outputs) == expected


@pytest.mark.parametrize(
    ("raw", "field", "cause"),
    [
        ({}, {}, "is missing"),
        ({"a-b": None}, {}, "is missing"),
        ({"a-b": "private"}, {"type": "number"}, "cannot be converted to number"),
        ({"a-b": "private"}, {"values": {"x": 1}}, "has a value that is not in its table"),
        ({"n": "private"}, {"path": "sum(n)"}, "does not have the shape that its path expects"),
    ],
)
def test_an_output_with_no_usable_value_fails_unless_it_is_optional_or_has_a_default(raw, field, cause):
    with pytest.raises(UnusableResult, match=f'^the output "a-b" {cause}$'):
        read_result(raw, {"a-b": OutputField(**field)}, {})
    assert read_result(raw, {"a-b": OutputField(**field, default=0)}, {}) == {"a-b": 0}
    assert read_result(raw, {"a-b": OutputField(**field, required=False)}, {}) == {}


def test_a_value_table_takes_numbers_and_booleans():
    field = OutputField(values={"1": "open", "false": "closed"})
    assert read_result({"a": 1, "b": False}, {"a": field, "b": field}, {}) == {"a": "open", "b": "closed"}


@pytest.mark.parametrize(
    ("type_name", "raw", "value"),
    [
        ("number", 199, 199),
        ("number", "", None),
        ("integer", "42", 42),
        ("integer", 3.0, 3),
        ("long", "9007199254740993", 9007199254740993),
        ("string", 7, "7"),
        ("string", True, "true"),
        ("string", "", ""),
        ("boolean", "False", False),
        ("boolean", 1, True),
        ("date", "2025-08-30T10:00:00Z", "2025-08-30"),
        ("timestamp", 0, "1970-01-01T00:00:00Z"),
        ("list[number]", ["1.5", 2], [1.5, 2]),
        ("object", {"a": ["1"]}, {"a": ["1"]}),
    ],
)
def test_a_declared_output_is_converted(type_name, raw, value):
    assert json.dumps(read_result({"a": raw, "b": 1}, {}, {"a": type_name})) == json.dumps({"a": value})


@pytest.mark.parametrize(
    ("type_name", "raw"),
    [
        ("number", "1,99"),
        ("number", "NaN"),
        ("number", True),
        ("integer", 1.5),
        ("boolean", "maybe"),
        ("string", {"a": 1}),
        ("date", "2025-02-30"),
        ("list[string]", "a"),
    ],
)
def test_a_conversion_never_guesses(type_name, raw):
    with pytest.raises(UnusableResult, match='"a" cannot be converted'):
        read_result({"a": raw}, {}, {"a": type_name})


def test_a_bare_value_is_the_sole_declared_output():
    assert read_result("5", {}, {"count": "integer"}) == {"count": 5}
    with pytest.raises(UnusableResult, match="not an object"):
        read_result("5", {}, {"count": "integer", "unit": "string"})


def test_the_size_limit_applies_to_what_is_kept():
    assert read_result({"a": 1, "dump": "x" * 300_000}, {}, {"a": "number"}) == {"a": 1}


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=4)


@given(values, st.sampled_from([*SCALARS, "list[integer]"]), st.sampled_from(["a", "max(a)", "a > `1`", "ceil(a)"]))
def test_any_payload_gives_json_or_a_clear_failure(value, type_name, path):
    with suppress(UnusableResult):
        result = read_result({"a": value}, {"a": OutputField(path=path, type=type_name)}, {"a": type_name})
        assert json.loads(json.dumps(result, allow_nan=False)) == result
