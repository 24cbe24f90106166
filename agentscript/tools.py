"""The entries under `reasoning.actions`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TypeGuard

from turnstep.agentscript import procedures
from turnstep.agentscript import syntax as s
from turnstep.agentscript.diagnostics import Report, quote
from turnstep.agentscript.fields import Fields
from turnstep.agentscript.scope import TOPIC_PREFIXES, Scope, name_position, named
from turnstep.schemas.agent import Delegate, EndSession, Escalate, Gate, SetVariables, Tool, UseAction
from turnstep.schemas.expressions import Constant
from turnstep.schemas.frozen import Json
from turnstep.schemas.statements import If, Run, Statement, Transition, walk

_UTILITIES = ("transition", "setVariables", "escalate", "end_session")
_NOT_IN_TOOL = {
    **dict.fromkeys(
        ("available_when", "availableWhen", "available", "when", "if", "condition"),
        "a gate is not a field; write `available when condition`, with no colon",
    ),
    **dict.fromkeys(("with", "set"), "`with` and `set` take no colon; write `with name=value`, one to a line"),
    "require_user_confirmation": "confirmation belongs to the action; move this to its definition under `actions`",
}


def target_of(entry: s.Entry) -> s.Value | None:
    """A tool's target, after its colon or alone on the next line."""
    return entry.value or (entry.body[0].value if entry.body and isinstance(entry.body[0], s.Bare) else None)


def unaliased(entry: s.Entry, tools: Mapping[str, s.Entry], actions: Collection[str], report: Report) -> s.Entry:
    """A tool that names another tool in place of an action takes that one's target. Salesforce lets it pass."""
    match named(written := target_of(entry)):
        case ("actions", name) if written and name not in actions and name != entry.key and name in tools:
            message = f"{quote(name)} is a tool, not an action, so its target is used; write that target instead"
            report.warn(name_position(written), "nonstandard", message)
            destinations = [line for line in tools[name].body if isinstance(line, s.To)][:1]
            body = entry.body if entry.value else entry.body[1:]
            return replace(entry, value=target_of(tools[name]), body=[*destinations, *body])
    return entry


def tool(entry: s.Entry, scope: Scope) -> Tool | None:
    report, target = scope.report, target_of(entry)
    body = entry.body if target is entry.value else entry.body[1:]
    settings = [line for line in body if isinstance(line, s.Entry)]
    fields = Fields(settings, f"tool {quote(entry.key)}", report, ("description",), ("label",), _NOT_IN_TOOL)
    clauses = [line for line in body if isinstance(line, s.With)]
    rest: list[s.Line] = [line for line in body if not isinstance(line, s.Entry | s.With | s.AvailableWhen)]
    gates = _gates([line for line in body if isinstance(line, s.AvailableWhen)], scope)

    does: UseAction | Transition | SetVariables | Delegate | Escalate | EndSession
    match named(target):
        case ("actions", _) if target:
            action = procedures.action_named(target, scope)
            bound, asked = procedures.bindings(clauses, action, scope, by_model=True)
            does = UseAction(action=action, bound=bound, asked=asked)
            then = _callbacks(rest, action, scope.parameters.get((action, "inputs"), ()), scope)
        case (prefix, name) if prefix in TOPIC_PREFIXES and name in scope.connected:
            inner = replace(scope, parameters={(name, "inputs"): scope.connected[name]})
            bound, asked = procedures.bindings(clauses, name, inner, by_model=True)
            does, then = Delegate(to=name, bound=bound, asked=asked), _callbacks(rest, "", scope.connected[name], scope)
        case (prefix, _) if prefix in TOPIC_PREFIXES and target:
            does = Delegate(to=procedures.destination(target, scope))
            then = _extras(clauses, rest, "a delegation", replace(scope, ran=""))
        case ("utils", "transition"):
            does, rest = _transition(entry, rest, scope)
            then = _extras(clauses, rest, "a transition", scope)
        case ("utils", "setVariables"):
            does, then = _set_variables(body, scope)
        case ("utils", "escalate"):
            does, then = Escalate(), _extras(clauses, rest, "an escalation", scope)
        case ("utils", "end_session"):
            does, then = EndSession(), _extras(clauses, rest, "`end_session`", scope)
        case ("utils", name) if target:
            report.unknown(name_position(target), "utility", name, _UTILITIES)
            return None
        case _:
            if not isinstance(target, s.Invalid):
                message = "a tool's target is `@actions.name`, `@utils.name` or `@subagent.name`"
                report.error((target or entry).at, "wrong-value", message)
            return None
    then = _last_wins(then, [does] if isinstance(does, Transition) else [], report)
    return Tool(at=entry.at, name=entry.key, does=does, description=fields.text("description"), gates=gates, then=then)


def _gates(lines: Sequence[s.AvailableWhen], scope: Scope) -> list[Gate]:
    if len(lines) > 1:
        message = "every `available when` must hold here, but Salesforce keeps only the last; join them with `and`"
        scope.report.warn(lines[1].at, "several-gates", message)
    gates = [Gate(condition=scope.expression(line.condition), text=line.text) for line in lines]
    for line, gate in zip(lines, gates, strict=True):
        if isinstance(gate.condition, Constant) and type(gate.condition.value) in (str, int, float):
            message = "this is a fixed value, not a condition; write a comparison, without quotes around it"
            scope.report.warn(line.condition.at, "type-mismatch", message)
    return gates


def _callbacks(lines: Sequence[s.Line], action: str, inputs: Collection[str], scope: Scope) -> list[Statement]:
    procedures.warn_dropped(filter(_is_move, lines), "directly under a tool", scope)
    return _sets_first(lines, replace(scope, ran=action, chained=set(), given=inputs, fills_runs=True))


def _last_wins(statements: list[Statement], earlier: list[Transition], report: Report) -> list[Statement]:
    """Mark each transition that can follow another. A tool with none such is stored as the first release stored it."""
    marked: list[Statement] = []
    beside: list[Transition] = []
    for statement in statements:
        before = [*earlier, *beside]
        match statement:
            case Transition():
                if beside and beside[-1].at:
                    message = f"the last transition of a tool wins, so the one on line {beside[-1].at[0]} never happens"
                    report.warn(statement.at, "unreachable-code", f"{message}; put this one first, or under an `else`")
                changes: Json = {"replaces": bool(before)}
            case Run():
                changes = {"then": _last_wins(statement.then, before, report)}
            case If():
                branches = [
                    branch.model_copy(update={"body": _last_wins(branch.body, before, report)})
                    for branch in statement.branches
                ]
                changes = {"branches": branches, "otherwise": _last_wins(statement.otherwise, before, report)}
            case _:
                changes = {}
        marked.append(statement.model_copy(update=changes) if changes else statement)
        beside = [*beside, *(each for each in walk([statement]) if each.kind == "transition")][-1:]
    return marked


def _is_move(line: s.Line) -> TypeGuard[s.Command]:
    return isinstance(line, s.Command) and line.verb == "transition"


def _extras(clauses: Sequence[s.With], lines: Sequence[s.Line], what: str, scope: Scope) -> list[Statement]:
    """The statements on a tool that runs no action."""
    for clause in clauses:
        scope.report.warn(clause.at, "ignored", f"{what} takes no parameters; pass values through variables")
    procedures.warn_dropped((line for line in lines if not isinstance(line, s.Bare)), f"on {what}", scope)
    return _sets_first(lines, scope)


def _sets_first(lines: Sequence[s.Line], scope: Scope) -> list[Statement]:
    return procedures.statements(sorted(lines, key=lambda line: not isinstance(line, s.Assignment)), scope, "tool")


def _transition(entry: s.Entry, lines: Sequence[s.Line], scope: Scope) -> tuple[Transition, list[s.Line]]:
    if not any(isinstance(line, s.To) for line in lines):
        lines = [s.To(line.at, line.target) if _is_move(line) else line for line in lines]
    targets = [line.target for line in lines if isinstance(line, s.To)]
    if len(targets) != 1:
        message = f"{quote(entry.key)} needs exactly one destination, as in `@utils.transition to @subagent.name`"
        scope.report.error(targets[1].at if targets else entry.at, "wrong-value", message)
    move = Transition(at=entry.at, to=procedures.destination(targets[0], scope) if targets else "")
    return move, [line for line in lines if not isinstance(line, s.To)]


def _set_variables(body: Sequence[s.Line], scope: Scope) -> tuple[SetVariables, list[Statement]]:
    clauses = procedures.last_of_each((line for line in body if isinstance(line, s.With)), scope)
    asked: dict[str, None] = {}
    rest: list[s.Line] = []
    for line in body:
        match line:
            case s.With() if clauses[line.name] is not line:
                pass
            case s.With(value=s.Slot()):
                procedures.check_writable(line.name, line.at, scope, by_model=True)
                asked[line.name] = None
            case s.With():
                variable = s.Member(line.at, s.Namespace(line.at, "variables"), line.name, line.at)
                rest.append(s.Assignment(line.at, variable, line.value))
            case s.Assignment(target=s.Member(container=s.Namespace(name="variables"), name=name), value=s.Slot()):
                scope.report.warn(line.at, "nonstandard", f"this is read as `with {name}=...`; write that instead")
                procedures.check_writable(name, name_position(line.target), scope, by_model=True)
                asked[name] = None
            case s.Command(verb="run" | "transition"):
                message = f"`@utils.setVariables` cannot `{line.verb}`; do that under an `if` in the instructions"
                scope.report.error(line.at, "misplaced", message)
            case s.Entry() | s.AvailableWhen():
                pass
            case _:
                rest.append(line)
    return SetVariables(asked=list(asked)), _sets_first(rest, replace(scope, given=asked))
