"""Statements."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

from turnstep.agentscript import syntax as s
from turnstep.agentscript.declarations import check_fit
from turnstep.agentscript.diagnostics import Position, quote
from turnstep.agentscript.fields import Fields
from turnstep.agentscript.scope import TOPIC_PREFIXES, Scope, name_position, named
from turnstep.schemas.expressions import Expression
from turnstep.schemas.statements import Branch, Collect, If, Instruct, Run, Set, Statement, Transition

Place = Literal["instructions", "logic", "tool"]
"""Where a procedure is. Only instructions build a prompt."""

_ELSEWHERE = {
    s.With: "`with` goes directly under a tool or a `run`",
    s.To: "`to` goes with `@utils.transition`; as a statement, write `transition to`",
    s.AvailableWhen: "`available when` goes directly under a tool; in a procedure, write `if`",
    s.Entry: "expected a statement, found a `key: value` entry; check the indent, or start text with `|`",
}


def procedure(entry: s.Entry | None, scope: Scope, place: Place) -> list[Statement]:
    if entry is None:
        return []
    match entry.body:
        case [s.Entry(key="instructions") as wrapper] if place == "logic" and not entry.value:
            scope.report.warn(
                wrapper.at, "nonstandard", f"statements go directly under `{entry.key}`; remove this line"
            )
            entry = wrapper
    first = [s.Bare(entry.value.at, entry.value)] if entry.value else []
    return statements([*first, *entry.body], scope, place)


def statements(lines: Iterable[s.Line], scope: Scope, place: Place) -> list[Statement]:
    found: list[Statement] = []
    for group in _grouped(lines):
        statement = _if(group, scope, place) if isinstance(group, list) else _statement(group, scope, place)
        if statement and found and isinstance(found[-1], Transition) and place != "tool":
            message = "the transition above ends the procedure, so this never runs; move it up, or remove it"
            scope.report.warn(statement.at, "unreachable-code", message)
        if statement:
            found.append(statement)
    return found


def destination(node: s.Value, scope: Scope) -> str:
    """The topic or connected agent that an expression names."""
    match named(node):
        case (prefix, name) if prefix in TOPIC_PREFIXES:
            if prefix == "start_agent" and f"start_agent.{name}" in scope.topics:
                return f"start_agent.{name}"
            if name not in scope.topics and name not in scope.connected:
                known = scope.connected if prefix == "connected_subagent" else scope.topics
                scope.report.unknown(name_position(node), "topic", name, known)
            return name
    if not isinstance(node, s.Invalid):
        scope.report.error(node.at, "wrong-value", "expected a topic, as in `@subagent.name`")
    return ""


def action_named(node: s.Value, scope: Scope) -> str:
    """The action that `@actions.name` means."""
    match named(node):
        case ("actions", name) if name in scope.actions:
            return name
        case ("actions", name):
            match named(scope.tools.get(name)):
                case ("actions", behind) if behind in scope.actions:
                    message = f"{quote(name)} is a tool, so its action {quote(behind)} is used; name that instead"
                    scope.report.warn(name_position(node), "nonstandard", message)
                    return behind
            where = f" in topic {quote(scope.topic)}" if scope.topic else " here"
            scope.report.unknown(name_position(node), "action", name, scope.actions, where)
        case _ if not isinstance(node, s.Invalid):
            scope.report.error(node.at, "wrong-value", "expected an action, as in `@actions.name`")
    return ""


def bindings(
    clauses: Iterable[s.With], action: str, scope: Scope, *, by_model: bool
) -> tuple[dict[str, Expression], list[str]]:
    """The inputs that `with` binds to expressions, and those that it leaves to the model."""
    known = scope.parameters.get((action, "inputs"))
    bound, asked = {}, []
    for name, clause in last_of_each(clauses, scope).items():
        value = None if isinstance(clause.value, s.Slot) else scope.expression(clause.value)
        if known is None:
            continue
        if name not in known and by_model:
            scope.report.unknown(clause.at, "input", name, known, f" of action {quote(action)}")
        elif name not in known:
            # Salesforce does not check these names, so scripts that are in use have wrong ones.
            way_out = scope.report.suggestion(name, known) or "; declare it under `inputs`"
            message = f"no input {quote(name)} of action {quote(action)}, so it is not passed{way_out}"
            scope.report.warn(clause.at, "ignored", message)
        elif value:
            bound[name] = value
            check_fit(value, known[name], f"input {quote(name)}", clause.value.at, scope)
        elif by_model or scope.fills_runs:
            asked.append(name)
        else:
            message = "no model fills `...` under `run`, so the input takes its default or is left out; give a value"
            scope.report.warn(clause.value.at, "ignored", message)
    return bound, asked


def last_of_each(clauses: Iterable[s.With], scope: Scope) -> dict[str, s.With]:
    last: dict[str, s.With] = {}
    for clause in clauses:
        if clause.name in last:
            scope.report.warn(clause.at, "duplicate", f"{quote(clause.name)} is bound twice; only this one counts")
        last[clause.name] = clause
    return last


def check_writable(name: str, at: Position, scope: Scope, *, by_model: bool = False) -> None:
    variable = scope.variables.get(name)
    if variable is None:
        scope.report.unknown(at, "variable", name, scope.variables)
    elif variable.mode == "linked":
        message = f"{quote(name)} is linked, so only the host writes it; declare it `mutable`, or use another variable"
        scope.report.error(at, "read-only", message)
    elif variable.mode == "constant" and by_model:
        scope.report.error(at, "read-only", f"{quote(name)} is a constant; declare it `mutable` to let a tool set it")
    elif variable.mode == "constant":
        scope.report.warn(at, "constant-write", f"{quote(name)} is declared as a constant; add `mutable`")


def warn_dropped(lines: Iterable[s.Line], where: str, scope: Scope) -> None:
    for line in lines:
        match line:
            case s.Command(verb=word):
                what = f"`{word}`"
            case s.Arm(continues=False):
                what = "`if`"
            case s.Assignment():
                what = "`set`"
            case s.Bare(value=s.Text()):
                what = "a template"
            case _:
                continue
        message = f"{what} {where} runs here, but Salesforce's compiler drops it; move it if the script must run there"
        scope.report.warn(line.at, "dropped-by-salesforce", message)


def _grouped(lines: Iterable[s.Line]) -> list[s.Line | list[s.Arm]]:
    """Put each `if` together with the `else` arms that follow it."""
    groups: list[s.Line | list[s.Arm]] = []
    for line in lines:
        if not isinstance(line, s.Arm):
            groups.append(line)
        elif line.continues and groups and isinstance(groups[-1], list) and groups[-1][-1].condition:
            groups[-1].append(line)
        else:
            groups.append([line])
    return groups


def _statement(line: s.Line, scope: Scope, place: Place) -> Statement | None:
    report = scope.report
    match line:
        case s.Bare(value=s.Invalid()) | s.Entry(value=s.Invalid()):
            pass
        case s.Bare(value=s.Text() | s.Scalar(value=str())) if place == "instructions":
            if isinstance(line.value, s.Scalar):
                report.warn(line.at, "nonstandard", "instructions are written after a `|`, not in quotes")
            text = scope.template(line.value)
            return Instruct(at=line.at, text=text) if text else None
        case s.Bare(value=s.Text()) if place == "tool" or scope.ran is not None:
            report.warn(line.at, "ignored", "no prompt is being built here; move this to `reasoning.instructions`")
        case s.Bare(value=s.Text()):
            report.error(line.at, "misplaced", "no model reads this procedure; move text to `reasoning.instructions`")
        case s.Assignment():
            name = _variable(line.target, scope)
            if isinstance(line.value, s.Slot):
                report.warn(line.value.at, "ignored", "no model fills `...` here; use `@utils.setVariables`")
                return None
            value = replace(scope, in_set=True).expression(line.value)
            if name in scope.variables:
                check_fit(value, scope.variables[name].type, f"variable {quote(name)}", line.value.at, scope)
            return Set(at=line.at, variable=name, value=value)
        case s.Command(verb="transition"):
            for clause in line.body:
                if isinstance(clause, s.To):
                    report.error(clause.at, "wrong-value", "a transition has one destination; choose it with an `if`")
                else:
                    report.warn(clause.at, "ignored", "a transition takes no parameters; pass values through variables")
            return Transition(at=line.at, to=destination(line.target, scope))
        case s.Command(verb="run"):
            return _run(line, scope, place)
        case s.Command(verb="collect"):
            return _collect(line, scope, place)
        case _:
            message = _ELSEWHERE.get(type(line), "expected a statement; text for the model starts with `|`")
            report.error(line.at, "misplaced", message)
    return None


def _if(arms: Sequence[s.Arm], scope: Scope, place: Place) -> If:
    if arms[0].continues:
        scope.report.error(arms[0].at, "syntax", "this `else` follows no `if`; align it with its `if`")
    scope = replace(scope, depth=scope.depth + 2)
    branches, otherwise = [], []
    for arm in arms:
        if not arm.body and not isinstance(arm.condition, s.Invalid):
            scope.report.error(arm.at, "syntax", "this branch is empty; indent at least one statement under it")
        if arm.condition:
            branches.append(Branch(condition=scope.expression(arm.condition), body=statements(arm.body, scope, place)))
        else:
            otherwise = statements(arm.body, scope, place)
    return If(at=arms[0].at, branches=branches, otherwise=otherwise)


def _run(line: s.Command, scope: Scope, place: Place) -> Run | None:
    match named(line.target):
        case ("actions", name) if name not in scope.actions and (behind := named(scope.tools.get(name))):
            if behind[0] != "actions":
                message = f"{quote(name)} is a tool that only a model can use, so this `run` is skipped"
                scope.report.warn(line.at, "ignored", f"{message}; write `set` or `transition to` instead")
                return None
    action = action_named(line.target, scope)
    bound, asked = bindings((inner for inner in line.body if isinstance(inner, s.With)), action, scope, by_model=False)
    if scope.fills_runs and action:
        needed = [each.name for each in scope.actions[action].inputs or [] if each.required and each.default is None]
        asked += [name for name in needed if name not in bound and name not in asked]
    callbacks = [inner for inner in line.body if not isinstance(inner, s.With)]
    kept = (s.Command, s.Arm, s.Bare) if place == "instructions" else (s.Command, s.Arm)
    warn_dropped((inner for inner in callbacks if isinstance(inner, kept)), "under `run`", scope)
    inner = replace(scope, ran=action, chained=set(), given=None, depth=scope.depth + 1)
    then = statements(callbacks, inner, place)
    scope.chained.update(inner.chained, [action])
    return Run(at=line.at, action=action, bound=bound, asked=asked, then=then)


def _collect(line: s.Command, scope: Scope, place: Place) -> Collect:
    if place != "instructions":
        scope.report.error(line.at, "misplaced", "`collect` asks the user, so it goes in `reasoning.instructions`")
    message = scope.template(Fields(line.body, "`collect`", scope.report, ("message",)).value("message"))
    if not message:
        scope.report.error(line.at, "missing-field", '`collect` has nothing to ask; add `message: "..."` under it')
    return Collect(at=line.at, variable=_variable(line.target, scope), message=message)


def _variable(node: s.Value, scope: Scope) -> str:
    match named(node):
        case ("variables", name):
            check_writable(name, name_position(node), scope)
            return name
        case ("system_variables" | "outputs" | "inputs" | "knowledge" as namespace, _):
            scope.report.error(node.at, "read-only", f"`@{namespace}` is read-only; write to `@variables.name`")
        case _ if not isinstance(node, s.Invalid):
            scope.report.error(node.at, "wrong-value", "only a whole variable can be written, as in `@variables.name`")
    return ""
