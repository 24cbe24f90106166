"""A program written against a release keeps working, so no change to the surface goes unseen."""

import json

import pytest

from tests.promises import surface

RECORD = "If no existing program can break, record it with `python -m tests.promises.surface`."


def test_the_surface_is_the_recorded_one():
    recorded, current = set((surface.HERE / "surface.txt").read_text("utf-8").splitlines()), set(surface.lines())
    changes = {"gone": sorted(recorded - current), "new": sorted(current - recorded)}
    assert changes == {"gone": [], "new": []}, RECORD


@pytest.mark.parametrize("side", ["input", "output"])
def test_the_steps_schema_is_the_recorded_one(side):
    recorded = json.loads((surface.HERE / f"step-{side}.schema.json").read_bytes())
    assert surface.step_schemas()[side] == recorded, RECORD


@pytest.mark.parametrize(
    ("parameters", "kept"),
    [
        ("a: int, b: int=1", True),
        ("a: int, *, b: int=1", True),
        ("a: int, b: int", False),
        ("a: int, *, b: int", False),
        ("a: int | str, b: int=1", True),
        ("a: str", False),
    ],
)
def test_a_signature_may_only_gain_optional_parameters(parameters, kept):
    assert surface.extends(f"python f({parameters}) -> None", "python f(a: int) -> None") is kept


def test_a_signature_with_no_parameters_may_gain_optional_ones():
    assert surface.extends("python f(a: int=1) -> None", "python f() -> None")
    assert not surface.extends("python f(a: int) -> None", "python f() -> None")


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ("bool = False", "bool | str = False", True),
        ("Literal['a']", "Literal['a', 'b']", True),
        ("bool = False", "bool | str = True", False),
        ("float = 1", "Duration = 1", True),
        ("bool | str", "bool", False),
        ("tuple[str]", "tuple[str, str]", False),
        ("Literal['a', 'b']", "Literal['a']", False),
    ],
)
def test_a_field_may_only_come_to_take_more(old, new, kept):
    assert surface.extends(f"python A.b: {new}", f"python A.b: {old}") is kept
