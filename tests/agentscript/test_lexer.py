import pytest

from tests.scripting import DECLARATIONS, SHOP, codes, loaded, main_topic, unplaced, with_instructions
from turnstep.agentscript import load
from turnstep.schemas.expressions import Constant, DictOf, Reference

A = Reference(namespace="variables", name="a")


def texts(body):
    return [statement.text for statement in main_topic(with_instructions(body)).instructions]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("| Steps:\n  one\n    two # kept", "Steps:\none\n  two # kept"),
        ("|   wide\n left\n      right", "wide\nleft\n  right"),
        ("|tight\n  kept", "tight\n  kept"),
        ("|\n    one\n      two\n    three", "one\n  two\nthree"),
        ("|\n\n\n  late", "\nlate"),
        ("| one\n\n     \n  two  \n\n", "one\n\n\ntwo"),
        ('| "q" \\n {x}\n  | pipe\n  if x:\n  # hash', '"q" \\n {x}\n| pipe\nif x:\n# hash'),
        ("|| pipe \\", "| pipe \\"),
        ("| one\n# a comment\n  # and another\n  two", "one\ntwo"),
        ("| one\n\t\t\t\t\t\t\t\t\t\t\t\ttwo", "one\n" + "\t" * 10 + "two"),
    ],
)
def test_a_template_is_literal_text_with_its_margin_removed(written, meant):
    assert texts(written) == [meant]


def test_a_template_reaches_by_the_indent_of_its_line_and_not_of_its_pipe():
    topic = main_topic(f"{DECLARATIONS}  reasoning:\n    instructions:| one\n     | two\n    actions:\n")
    assert [statement.text for statement in topic.instructions] == ["one\n| two"]


def test_a_pipe_at_the_same_indent_starts_another_piece_and_an_empty_one_is_dropped():
    assert texts("| one\n|\n| two") == ["one", "two"]


def test_a_brace_inside_an_interpolation_does_not_close_it():
    assert texts('| <{!"}" }> {! {"k": 1} } {!@variables.a}!') == [
        ["<}> ", DictOf(entries={"k": Constant(value=1)}), " ", A, "!"]
    ]


def test_an_interpolation_cannot_be_escaped_and_its_result_is_not_read_again():
    assert texts('| \\{!@variables.a} {!"{!@variables.b}"}') == [["\\", A, " {!@variables.b}"]]


def test_an_interpolation_must_close_on_its_line():
    assert codes(with_instructions("| {!@variables.a\n  }"), "error") == ["syntax"]


def test_a_tab_counts_as_three_spaces():
    agent = loaded("variables:\n\ta: mutable string\n   b: mutable string\nstart_agent s:\n \tdescription: |\n\t\tx")
    assert ([variable.name for variable in agent.variables], agent.topics[0].description) == (["a", "b"], "x")


def test_a_comment_opens_and_closes_nothing():
    agent = loaded('start_agent s: # c\n# c\n        # c\n  description: "a # b" # c\n# c\n  label: "x"')
    assert agent.topics[0].description == "a # b"


@pytest.mark.parametrize("value", ["[1, \\\n2]", "[\n  1, # one\n\n  2,\n]", "[1\n, 2\n]", "\\\n  [1, 2]"])
def test_a_line_goes_on_after_a_backslash_or_inside_brackets(value):
    agent = loaded(f"variables:\n  a: mutable list[number] = {value}\nstart_agent s:\n")
    assert agent.variables[0].default == [1, 2]


def test_a_line_that_matches_no_level_joins_the_outer_block_with_a_warning():
    text = 'variables:\n  a: mutable string\n      label: "A"\n    b: mutable string\nstart_agent s:\n'
    assert [variable.name for variable in loaded(text).variables] == ["a", "b"]
    assert codes(text, "warning") == ["indentation"]


@pytest.mark.parametrize(
    "saved",
    [
        SHOP.replace("\n", "\r\n"),
        SHOP.replace("\n", "\r"),
        "\ufeff" + SHOP,
        SHOP.rstrip("\n"),
        SHOP.replace("  ", "\t").replace("| ", "|\t").replace("\t" * 5 + "Offer", "\t" * 6 + "Offer"),
        SHOP.replace("  ", "\xa0\xa0"),
        SHOP.replace(":\n", ":  \n"),
    ],
    ids=["crlf", "cr", "bom", "no-final-newline", "tabs", "no-break-spaces", "trailing-spaces"],
)
def test_a_file_loads_the_same_however_it_was_saved(saved, tmp_path):
    (tmp_path / "shop.agent").write_bytes(saved.encode())
    assert unplaced(load(tmp_path / "shop.agent")) == unplaced(loaded(SHOP))
