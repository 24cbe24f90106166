import pytest

from tests.scripting import codes, main_topic, with_instructions
from turnstep.schemas import expressions as e


def shown(node):
    """The tree, with every grouping made plain."""
    match node:
        case e.Constant():
            return repr(node.value)
        case e.Reference():
            return f"{node.namespace[0]}:{node.name}"
        case e.Lookup():
            return f"{shown(node.container)}[{shown(node.key)}]"
        case e.Unary():
            return f"({node.operator} {shown(node.operand)})"
        case e.Arithmetic() | e.Comparison():
            rest = (f" {sign} {shown(one)}" for sign, one in zip(node.operators, node.operands[1:], strict=True))
            return f"({shown(node.operands[0])}{''.join(rest)})"
        case e.Logical():
            return f"({f' {node.operator} '.join(map(shown, node.operands))})"
        case e.Conditional():
            return f"({shown(node.condition)} ? {shown(node.then)} : {shown(node.otherwise)})"
        case e.Builtin():
            return f"{node.function}({', '.join(map(shown, node.arguments))})"
        case e.Spread():
            return f"*{shown(node.operand)}"
        case e.ListOf():
            return f"[{', '.join(map(shown, node.items))}]"
        case e.DictOf():
            return str({key: shown(value) for key, value in node.entries.items()})


@pytest.mark.parametrize(
    ("written", "tree"),
    [
        ("1 if 2 else 3 if 4 else 5", "(2 ? 1 : (4 ? 3 : 5))"),
        ("1 or 2 if 3 or 4 else 5", "((3 or 4) ? (1 or 2) : 5)"),
        ("1 or 2 and 3 or 4", "(1 or (2 and 3) or 4)"),
        ("not 1 == 2 and 3", "((not (1 == 2)) and 3)"),
        ("not (1 or 2)", "(not (1 or 2))"),
        ("1 < 2 <= 3 != 4", "(1 < 2 <= 3 != 4)"),
        ("(1 < 2) == True", "((1 < 2) == True)"),
        ("@variables.a is not None", "(v:a is not None)"),
        ("1 + 2 * 3 / 4 - 5", "(1 + (2 * 3 / 4) - 5)"),
        ("1 - (2 - 3)", "(1 - (2 - 3))"),
        ("-1 * +2", "((- 1) * (+ 2))"),
        ("-@variables.a.b", "(- v:a['b'])"),
        ("[7, 2.5, .5, 1.,]", "[7, 2.5, 0.5, 1.0]"),
        ('"\\"\\\'\\\\\\n\\r\\t\\0 {!x}"', repr("\"'\\\n\r\t\0 {!x}")),
        ("len(@variables.a) + min(1, 2) + max(*@variables.b, 3)", "(len(v:a) + min(1, 2) + max(*v:b, 3))"),
        ("@variables.a.items.length", "len(v:a['items'])"),
        ('@variables.a["length"]', "v:a['length']"),
        ("@variables.length", "v:length"),
        ('@variables["a"][-1].if[@variables.b]', "v:a[(- 1)]['if'][v:b]"),
        ('{"k": 1, bare: [*@variables.a],}', "{'k': '1', 'bare': '[*v:a]'}"),
        ("@system_variables.last_reply.interrupted", "s:last_reply['interrupted']"),
        ("@knowledge.citations_url", "'https://docs.example'"),
        ("@knowledge.citations_enabled", "None"),
    ],
)
def test_an_expression_becomes_the_tree_that_precedence_gives(written, tree):
    [statement] = main_topic(with_instructions(f"set @variables.a = {written}")).instructions
    assert shown(statement.value) == tree


def test_a_long_run_of_one_operator_is_wide_and_not_deep():
    [statement] = main_topic(with_instructions("set @variables.a = 1" + " + 1" * 2000)).instructions
    assert len(statement.value.operands) == 2001


@pytest.mark.parametrize(
    ("written", "code"),
    [
        ("1 % 2", "syntax"),
        ("1 in [1]", "syntax"),
        ("1e5", "syntax"),
        ("9" * 400 + ".0", "syntax"),
        ('"\\u0041"', "syntax"),
        ("@variables.a[1:2]", "syntax"),
        ("1 if 2", "syntax"),
        ("@variables.a.upper()", "unknown-function"),
        ("eval(1)", "unknown-function"),
        ("len(1, 2)", "wrong-value"),
        ("*@variables.a", "misplaced"),
        ("2026-03-01", "misplaced"),
        ("[...]", "misplaced"),
        ("@actions.fetch", "misplaced"),
        ("@subagent.other", "misplaced"),
        ("@MessagingSession.Id", "misplaced"),
        ("@variable.a", "unknown-namespace"),
        ("@system_variables.input", "unknown-system-variable"),
        ("@knowledge.nothing", "unknown-knowledge-field"),
    ],
)
def test_what_the_language_lacks_is_one_error(written, code):
    assert codes(with_instructions(f"set @variables.a = {written}"), "error") == [code]
