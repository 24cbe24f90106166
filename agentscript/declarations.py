"""Variables, actions and their parameters."""

from datetime import datetime
from typing import Any

from turnstep.agentscript import syntax as s
from turnstep.agentscript.diagnostics import Position, Report, quote
from turnstep.agentscript.fields import Fields, body_of, declared
from turnstep.agentscript.scope import Scope, named
from turnstep.schemas import expressions as e
from turnstep.schemas.agent import Action, Input, Output, Variable
from turnstep.schemas.value_types import SCALARS, schema_of, why_not_type

_OTHER_SPELLINGS = {
    "str": "string",
    "text": "string",
    "int": "integer",
    "float": "number",
    "double": "number",
    "decimal": "number",
    "bool": "boolean",
    "dict": "object",
    "map": "object",
    "list": "list[string]",
    "array": "list[string]",
}
_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
_DISPLAY = ("label", "complex_data_type_name", "developer_name", "schema", "is_displayable")
_OUTPUT_FLAGS = ("filter_from_agent", "is_used_by_planner")


def variable(entry: s.Entry, scope: Scope) -> Variable:
    report, where = scope.report, f"variable {quote(entry.key)}"
    ignored = ("is_required", "is_displayable", "is_used_by_planner")
    fields = Fields(entry.body, where, report, ("description", "label", "source", "visibility"), ignored)
    kind = _type(entry, report)
    if not entry.quoted and (entry.key in SCALARS or entry.key in ("list", "mutable", "linked")):
        report.warn(entry.at, "nonstandard", f"{quote(entry.key)} is a reserved word; give the variable another name")
    if entry.modifier == "linked" and not fields.get("source"):
        message = f"linked {where} has no `source`; Salesforce needs one, while here the host supplies it by name"
        report.warn(entry.at, "missing-source", message)
    if entry.modifier != "linked" and (source := fields.get("source")):
        report.warn(source.at, "ignored", "only a linked variable has a `source`; remove it, or write `linked`")

    default = None
    if entry.default and entry.modifier == "linked":
        report.warn(entry.default.at, "ignored", "a linked variable is None until the host supplies it; remove this")
    elif entry.default:
        default = literal(entry.default, scope)
        if not (reason := why_not_type(entry.key, default, kind, by_script=True)):
            check_fit(e.Constant(value=default), kind, where, entry.default.at, scope)
        elif not isinstance(entry.default, s.Date) or _is_date(entry.default.text):
            report.warn(entry.default.at, "type-mismatch", f"{reason}; it starts as None until you change either")

    visibility = fields.text("visibility") or "Internal"
    if visibility.lower() not in ("internal", "external"):
        report.error(entry.at, "wrong-value", f'`visibility` is "Internal" or "External", not {quote(visibility)}')
    return Variable(
        at=entry.at,
        name=entry.key,
        type=kind,
        mode="linked" if entry.modifier == "linked" else "mutable" if entry.modifier else "constant",
        default=default,
        description=fields.text("description") or fields.text("label"),
        external=visibility.lower() == "external",
        source=_dotted(source.value) if entry.modifier == "linked" and (source := fields.get("source")) else None,
    )


def _dotted(node: s.Value | None) -> str | None:
    """`@Record.Field` less its `@`. Any other source is allowed, and names nothing."""
    match node:
        case s.Member(container=s.Namespace(name=record), name=field):
            return f"{record}.{field}"
    return None


def literal(node: s.Value, scope: Scope) -> Any:
    """The JSON value of a default."""
    match node:
        case s.Scalar():
            return node.value
        case s.Prefix(operator="-" | "+", operand=s.Scalar(value=int() | float() as number)):
            return -number if node.operator == "-" else number
        case s.Items():
            return [literal(item, scope) for item in node.items]
        case s.Pairs():
            return {key.text: literal(value, scope) for key, value in node.pairs}
        case s.Date():
            if not _is_date(node.text):
                scope.report.error(node.at, "wrong-value", f"{node.text[:40]} is not a date; write year-month-day")
            return node.text
        case s.Word() | s.Invalid():
            scope.expression(node)
            return None
    match named(node):
        case ("knowledge", name) if name in scope.knowledge:
            return scope.knowledge[name]
    scope.report.warn(node.at, "ignored", "a default must be a literal, so this one is None; `set` it in a procedure")
    return None


def _is_date(text: str) -> bool:
    try:
        datetime.fromisoformat(text)
    except ValueError:
        return False
    return True


def action(entry: s.Entry, scope: Scope) -> Action:
    report, where = scope.report, f"action {quote(entry.key)}"
    if named(entry.value):
        message = f"{quote(entry.key)} is written as a tool, among action definitions; move it to `reasoning.actions`"
        report.error(entry.at, "misplaced", message)
        return Action(at=entry.at, name=entry.key, target="", inputs=[])
    read = ("target", "description", "inputs", "outputs", "require_user_confirmation")
    progress = ("include_in_progress_indicator", "progress_indicator_message")
    fields = Fields(body_of(entry, report), where, report, (*read, *progress), ("label", "source"))
    return Action(
        at=entry.at,
        name=entry.key,
        target=target(entry, fields, where, "flow://Name"),
        description=fields.text("description"),
        inputs=inputs(fields, scope),
        outputs=[_output(output, report) for output in declared(fields.body("outputs"), "output", report)],
        confirm=bool(fields.flag("require_user_confirmation")),
        progress_message=fields.text(progress[1]) if fields.flag(progress[0]) else None,
    )


def target(entry: s.Entry, fields: Fields, where: str, example: str) -> str:
    match fields.value("target"):
        case None | s.Scalar(value="" | None) | s.Text(lines=[]):
            fields.report.error(entry.at, "missing-field", f'{where} has no target; add `target: "{example}"`')
            return ""
    return fields.text("target") or ""


def inputs(fields: Fields, scope: Scope) -> list[Input]:
    return [_input(entry, scope) for entry in declared(fields.body("inputs"), "input", scope.report)]


def check_fit(value: e.Expression, kind: str, where: str, at: Position, scope: Scope) -> None:
    """Warn where a value's type is plain to see, and is not the one declared."""
    match value:
        case e.Constant():
            given = _JSON_TYPES.get(type(value.value))
        case e.Reference(namespace="variables", name=str() as name) if name in scope.variables:
            given = _json_type(scope.variables[name].type)
        case _:
            return
    if given and _json_type(kind) not in (None, given):
        found = {"array": "a list", "object": "an object"}.get(given, f"a {given}")
        scope.report.warn(at, "type-mismatch", f"{where} is declared {kind}, and this is {found}; change either")


def _json_type(kind: str) -> str | None:
    name: str | None = schema_of(kind).get("type")
    return "number" if name == "integer" else name


def _input(entry: s.Entry, scope: Scope) -> Input:
    report, where = scope.report, f"input {quote(entry.key)}"
    ignored = (*_DISPLAY, *_OUTPUT_FLAGS, "is_user_input")
    fields = Fields(entry.body, where, report, ("description", "is_required"), ignored)
    default: e.Expression | None = None
    if entry.value and (binding := named(entry.value)):
        # A hosted node's input gives a binding where the type would be.
        default = scope.expression(entry.value)
        kind = scope.variables[binding[1]].type if binding[1] in scope.variables else "object"
    else:
        kind = _type(entry, report)
    if entry.default and not isinstance(entry.default, s.Slot):
        dated = isinstance(entry.default, s.Date)
        default = e.Constant(value=literal(entry.default, scope)) if dated else scope.expression(entry.default)
        check_fit(default, kind, where, entry.default.at, scope)
    return Input(
        at=entry.at,
        name=entry.key,
        type=kind,
        description=fields.text("description") or fields.text("label"),
        required=fields.flag("is_required"),
        default=default,
    )


def _output(entry: s.Entry, report: Report) -> Output:
    ignored = (*_DISPLAY, "is_required", "is_user_input")
    fields = Fields(entry.body, f"output {quote(entry.key)}", report, ("description", *_OUTPUT_FLAGS), ignored)
    if entry.default:
        report.warn(entry.default.at, "ignored", "an output has no default, and a missing one is None; remove this")
    filtered, used = map(fields.flag, _OUTPUT_FLAGS)
    return Output(
        at=entry.at,
        name=entry.key,
        type=_type(entry, report),
        description=fields.text("description"),
        hidden=bool(filtered) or used is False,
    )


def _type(entry: s.Entry, report: Report) -> str:
    """The declared type. After an error it is `object`, which any value fits."""
    match entry.value:
        case s.Word(text=name) if name in SCALARS:
            return name
        case s.Index(container=s.Word(text="list"), key=s.Word(text=name)) if name in SCALARS:
            return f"list[{name}]"
        case s.Index(container=s.Word(text="list"), key=s.Index() as inner):
            report.error(inner.at, "unknown-type", "a list cannot hold lists; write `list[object]`")
        case (s.Word() as word) | s.Index(container=s.Word(text="list"), key=s.Word() as word):
            if meant := _OTHER_SPELLINGS.get(word.text.lower()):
                report.error(word.at, "unknown-type", f"no type {quote(word.text)}; did you mean {quote(meant)}?")
            else:
                report.unknown(word.at, "type", word.text, SCALARS)
        case s.Invalid():
            pass
        case other:
            message = f"{quote(entry.key)} needs a type after its colon, such as `string` or `list[number]`"
            report.error((other or entry).at, "missing-type", message)
    return "object"
