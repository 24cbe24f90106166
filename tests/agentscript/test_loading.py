import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.scripting import DECLARATIONS, SHOP, codes, with_instructions
from turnstep.agentscript import parse
from turnstep.agentscript.loading import parse_file
from turnstep.schemas import Agent
from turnstep.schemas.limits import SCRIPT_BYTES, SCRIPT_NESTING

FRAGMENTS = st.sampled_from(
    [
        *"()[]{}|,:=.\"'#*-\\@",
        *("{!", "->", "...", "True", "1.5", "2026-03-01", "len(", ".length"),
        *("\n", "\t", "  ", " if ", " else ", " not ", "with ", "mutable ", "@variables.total", "\ud800"),
        *(line.strip() for line in SHOP.splitlines()),
    ]
)


def survives(agent):
    return Agent.model_validate(json.loads(agent.model_dump_json())) == agent


def assert_agent_or_error(text):
    script = parse(text)
    failed = any(found.severity == "error" for found in script.diagnostics)
    assert script.agent is None if failed else survives(script.agent)
    for found in script.diagnostics:
        assert 1 <= found.line <= len(script.lines)
        assert 1 <= found.column <= len(found.source) + 2
        str(found).encode()


@settings(max_examples=400)
@given(st.lists(st.tuples(st.integers(0, len(SHOP)), st.integers(0, 12), FRAGMENTS | st.text(max_size=2)), max_size=4))
def test_any_damage_to_a_script_ends_in_an_agent_or_an_error(edits):
    text = SHOP
    for start, length, fragment in edits:
        text = text[:start] + fragment + text[start + length :]
    assert_agent_or_error(text)


@settings(max_examples=300)
@given(st.lists(FRAGMENTS, max_size=12), st.sampled_from(["", "set @variables.a = ", "| {!", "if "]))
def test_any_run_of_tokens_ends_in_an_agent_or_an_error(fragments, opening):
    assert_agent_or_error(with_instructions(opening + "".join(fragments)))


def wrapped(opening, closing, template="set @variables.a = %s"):
    return lambda depth: with_instructions(template % f"{opening * depth}@variables.a{closing * depth}")


def stacked(line, last):
    def script(depth):
        return with_instructions(
            "\n".join([*(" " * level + line for level in range(depth)), " " * depth + last(depth)])
        )

    return script


NESTINGS = {
    "brackets": wrapped("(", ")"),
    "lists": wrapped("[", "]"),
    "dicts": wrapped("{k: 1 + ", "}"),
    "calls": wrapped("len(", ")"),
    "members": wrapped("", ".k"),
    "chains of chains": wrapped("(", ".k.k.k + 1)"),
    "signs": wrapped("-", ""),
    "conditionals": wrapped("1 if 1 else ", ""),
    "every precedence": wrapped("(1 or 1 and 1 < 1 + 1 * ", ")"),
    "interpolations": wrapped("not ", "", "| {!%s}"),
    "runs": stacked("run @actions.log", lambda _: "set @variables.a = 1"),
    "branches": stacked("if 1:", lambda _: "| text"),
    "a template in branches": stacked("if 1:", lambda depth: f"| {{!{'[' * depth}{']' * depth}}}"),
    "bullets": lambda depth: f"{DECLARATIONS}access:\n  {'- ' * depth}1",
}


@pytest.mark.parametrize("nested", NESTINGS.values(), ids=NESTINGS)
def test_the_deepest_script_that_loads_survives_json_and_a_deeper_one_is_refused(nested):
    deepest = next(depth for depth in range(SCRIPT_NESTING, 0, -1) if parse(nested(depth)).agent)
    assert 15 < deepest < SCRIPT_NESTING
    assert survives(parse(nested(deepest)).agent)
    assert codes(nested(deepest + 1), "error") == codes(nested(1000), "error") == ["limit"]


def test_the_size_limit_counts_bytes(tmp_path):
    fits = "start_agent s:\n#".ljust(SCRIPT_BYTES, "x")
    assert parse(fits).agent
    assert codes(fits[:-1] + "é", "error") == ["limit"]
    (tmp_path / "large.agent").write_text(fits + "x")
    assert "2 MiB" in parse_file(tmp_path / "large.agent").diagnostics[0].message


def test_a_constant_cannot_multiply_a_scripts_size():
    assert codes(DECLARATIONS.replace("https://docs.example", "x" * 3000), "error") == ["limit"]
