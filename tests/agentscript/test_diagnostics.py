import pickle

import pytest

from tests.scripting import DECLARATIONS, SHOP, under, with_instructions, with_tools
from turnstep.agentscript import ScriptError, load, parse

START = "start_agent s:\n"


def errors(text):
    return [found for found in parse(text).diagnostics if found.severity == "error"]


def test_an_error_shows_the_place_the_line_and_the_way_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop.agent").write_text(SHOP.replace("@actions.get_order", "@actions.get_ordr"), encoding="utf-8")
    with pytest.raises(ScriptError) as raised:
        load("shop.agent")
    assert str(raised.value).splitlines() == [
        'shop.agent:40:25: error: no action "get_ordr" in topic "orders"; did you mean "get_order"? [unknown-action]',
        "   40 |       look_up: @actions.get_ordr",
        "      |                         ^",
    ]
    assert pickle.loads(pickle.dumps(raised.value)).diagnostics == raised.value.diagnostics


def test_every_unknown_name_is_reported_in_one_run_even_beside_a_syntax_error():
    text = (
        SHOP.replace("@subagent.orders", "@subagent.order")
        .replace("> 0 and", "> 0 &&")
        .replace("max(@variables.total", "max(@variables.totl")
        .replace("{!@actions.look_up}", "{!@actions.lookup}")
        .replace("with order_id", "with orderid")
        .replace("= @outputs.total\n", "= @outputs.sum\n")
    )
    found = errors(text)
    assert [(one.code, text.split("\n")[one.line - 1][one.column - 1 :][:4]) for one in found] == [
        ("unknown-topic", "orde"),
        ("syntax", "&& n"),
        ("unknown-variable", "totl"),
        ("unknown-action", "look"),
        ("unknown-input", "orde"),
        ("unknown-output", "sum"),
    ]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (with_instructions("if 1:\n  | a\nelif 2:\n  | b\nelse:\n  | c"), "write `else if`"),
        (with_instructions("if 1:\n  | a\nelseif 2:\n  | b"), "write `else if`"),
        (with_instructions("for x in @variables.a:\n  | a"), "no loops"),
        (with_instructions("@utils.transition to @topic.other"), "write `transition to`"),
        (with_instructions("transition to @topic.other, to @topic.main"), "one destination"),
        (with_instructions("| {!@system_variables.last_reply.interupted}"), 'did you mean "interrupted"'),
        (f"model_config:\n  params:\n    top-p: 1\n{START}", "in double quotes"),
        (f"```agentscript\n{START}", "Markdown"),
        (with_instructions("if @variables.a == true:\n  | a"), "write `True`"),
        (with_instructions("set @variables.a = null"), "write `None`"),
        (with_instructions("set @variables.a = b"), "write `@variables.b`"),
        (with_instructions("set @variables.a = 'x'"), 'not single quotes; write "x"'),
        (with_instructions("set @variables.a = \u201cx\u201d"), "curly quote"),
        (with_instructions('set @variables.a = "x'), "not closed"),
        (with_instructions("set @variables.a = 1\u200b"), "ZERO WIDTH SPACE"),
        (with_instructions("set @variables.a += 1"), "expected a value"),
        (with_instructions("set @variables.a = (1\n| text"), "expected `)`"),
        (with_instructions("if @variables.a = 1:\n  | a"), "write `==`"),
        (with_instructions("if @variables.a\n  | a\nelse:\n  | b"), "expected `:`"),
        (with_instructions("if 1: | a"), "following lines"),
        (with_instructions("if 1:\n| a"), "branch is empty"),
        (with_instructions("| a\nelse:\n  | b"), "follows no `if`"),
        (with_instructions("Greet the user, then wait."), "starts with `|`"),
        (with_instructions('set @variables.host = "x"'), "is linked"),
        (with_instructions("set @variables.a.b = 1"), "whole variable"),
        (with_instructions('set @system_variables.user_input = "x"'), "read-only"),
        (with_instructions("collect @variables.a"), "message:"),
        (with_instructions("available when 1"), "directly under a tool"),
        (with_instructions("| {!@subagent.other}"), "not a value"),
        (under("  before_reasoning:", "| text"), "reasoning.instructions"),
        (under("  instructions:", "| text"), "go under `reasoning:`"),
        (with_tools("t: @utils.transition"), "exactly one destination"),
        (with_tools("t: @utils.transition to @topic.other, to @topic.main"), "exactly one destination"),
        (with_tools("t: @utils.set_variables"), 'did you mean "setVariables"'),
        (with_tools("t: @utils.setVariables\n  with host=..."), "is linked"),
        (with_tools("t: @utils.setVariables\n  with fixed=..."), "is a constant"),
        (with_tools("t: @utils.setVariables\n  run @actions.log"), "cannot `run`"),
        (with_tools("t: @actions.log\n  available_when: @variables.a"), "with no colon"),
        (with_tools("t: @actions.log\n  available when: @variables.a"), "takes no colon"),
        (with_tools("t: @variables.a"), "a tool's target"),
        (DECLARATIONS + "      require_user_confirmaton: True", 'did you mean "require_user_confirmation"'),
        (DECLARATIONS + "      require_user_confirmation: true", "write `True`"),
        (DECLARATIONS + "      description: Writes a line", "double quotes"),
        (DECLARATIONS + '    other:\n      description: "x"', "has no target"),
        (f"connections:\n  messaging:\n    label: 1\n{START}", "`connection messaging:`"),
        (f"subagnet a:\n{START}", 'did you mean "subagent"'),
        (f"subagent:\n{START}", "needs a name"),
        (f"subagent café:\n{START}", "is not a name"),
        (f"{START}start_agent t:\n", "already a `start_agent`"),
        ('topic a:\nconnected_subagent a:\n  target: "agent://A"\n', "already declared on line 1"),
        (f"variables:\n  a: mutable bool\n{START}", 'did you mean "boolean"'),
        (f"variables:\n  a: mutable String\n{START}", 'did you mean "string"'),
        (f"variables:\n  a: mutable list[list[string]]\n{START}", "cannot hold lists"),
        (f"variables:\n  a: readonly string\n{START}", "`mutable` or `linked`"),
        (f"variables:\n  a: 1\n{START}", "needs a type"),
        (f"variables:\n  a: date = 2026-13-01\n{START}", "not a date"),
        (f"variables:\n  a: string\n  a: number\n{START}", "already declared"),
        ("# nothing\n", "has no topic"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_common_mistake_gets_one_error_with_its_cure(text, advice):
    [error] = errors(text)
    assert advice in error.message


def test_a_field_that_resembles_none_is_only_a_warning():
    script = parse(f'{START}  owner: "team"\n')
    assert script.agent
    assert [found.code for found in script.diagnostics] == ["unknown-field"]


def test_the_caret_allows_for_tabs_and_wide_characters_and_control_codes_are_not_printed():
    [error] = errors(f"{START}\treasoning:\n\t\tinstructions: | 你好\x1b {{!@variables.x}}")
    _, line, caret = str(error).splitlines()
    assert "\x1b" not in line
    assert caret.index("^") == line.index("x}") + 2


def test_a_very_long_line_is_shown_around_the_error():
    [error] = errors(with_instructions("| " + "word " * 5000 + "{!@variables.z} " + "word " * 5000))
    _, line, caret = str(error).splitlines()
    assert len(line) < 200
    assert line[caret.index("^")] == "z"


@pytest.mark.parametrize(
    ("content", "place"), [(f"{START}  # caf\xe9".encode("latin-1"), (2, 8)), (START.encode("utf-16"), (1, 1))]
)
def test_a_file_that_is_not_utf8_is_a_diagnostic(content, place, tmp_path):
    (tmp_path / "a.agent").write_bytes(content)
    with pytest.raises(ScriptError, match="save the file as UTF-8") as raised:
        load(tmp_path / "a.agent")
    assert [(found.line, found.column) for found in raised.value.diagnostics] == [place]
    str(raised.value).encode()


@pytest.mark.parametrize("name", ["missing.agent", "."])
def test_a_file_that_cannot_be_read_is_a_diagnostic(name, tmp_path):
    with pytest.raises(ScriptError, match="cannot read the file"):
        load(tmp_path / name)
