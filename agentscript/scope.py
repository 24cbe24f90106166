"""What names mean at one place in a script, and expressions and templates with their names resolved."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from turnstep.agentscript import grammar
from turnstep.agentscript import syntax as s
from turnstep.agentscript.cursor import Mistake
from turnstep.agentscript.diagnostics import Position, Report, quote
from turnstep.schemas import expressions as e
from turnstep.schemas.agent import Action, Variable

TOPIC_PREFIXES = ("subagent", "topic", "start_agent", "connected_subagent")
SOURCES = ("MessagingSession", "MessagingEndUser", "VoiceCall")
_SYSTEM_VARIABLES = ("user_input", "current_modality", "current_connection", "last_reply")
_LAST_REPLY = ("interrupted", "interrupted_heard_text")
_READABLE = ("variables", "outputs", "system_variables", "knowledge")
_NOT_VALUES = {
    "actions": "it goes after `run`, as a tool's target, or alone in `{! }`",
    "utils": "it can only be a tool's target",
    **dict.fromkeys(TOPIC_PREFIXES, "it goes after `transition to`, or as a tool's target"),
    **dict.fromkeys(SOURCES, "make it the `source` of a linked variable, and read that"),
    **dict.fromkeys(("response_formats", "response_actions"), "it exists only inside a `connection`"),
    "inputs": "it exists only inside a `connection`, and in a tool's own `set`; `set` a variable there, and read that",
}
_MISSPELT = {"true": "True", "false": "False", **dict.fromkeys(("none", "null", "nil", "undefined"), "None")}
# Stands in where there is an error, so that the rest can be checked. No agent is built from it.
_NOTHING = e.Constant()


@dataclass(frozen=True, slots=True)
class Scope:
    report: Report
    variables: Mapping[str, Variable] = field(default_factory=dict)
    knowledge: Mapping[str, Any] = field(default_factory=dict)
    topics: Collection[str] = ()
    connected: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The types of each connected agent's inputs, by name."""
    topic: str = ""
    actions: Mapping[str, Action] = field(default_factory=dict)
    tools: Mapping[str, s.Value | None] = field(default_factory=dict)
    """Each tool's target, as it is written."""
    parameters: Mapping[tuple[str, str], Mapping[str, str]] = field(default_factory=dict)
    """The types of an action's `inputs` or `outputs`, by name."""
    ran: str | None = None
    """The action whose callbacks these are."""
    chained: set[str] = field(default_factory=set)
    """The actions that these callbacks have `run` so far. Their outputs stay readable after their blocks."""
    given: Collection[str] | None = None
    """The inputs of the tool whose own statements these are, if it is of a kind that has any."""
    fills_runs: bool = False
    """The model fills the open inputs of a `run` here."""
    in_set: bool = False
    in_template: bool = False
    in_binding: bool = False
    """A binding's rule reads `@inputs`. It serves any agent, so what its names mean is not known yet."""
    depth: int = 3
    """How many blocks are open. They count towards the nesting of an expression in a template."""

    def expression(self, node: s.Value) -> e.Expression:
        match node:
            case s.Scalar():
                return e.Constant(value=node.value)
            case s.Member(container=s.Namespace() as namespace):
                return self._reference(namespace, node.name, node.name_at)
            case s.Index(container=s.Namespace() as namespace, key=s.Scalar(value=str() as name)):
                return self._reference(namespace, name, node.key.at)
            case s.Namespace():
                return self._reference(node, None, node.at)
            case s.Member(name="length"):
                return e.Builtin(function="len", arguments=[self.expression(node.container)])
            case s.Member():
                if named(node.container) == ("system_variables", "last_reply") and node.name not in _LAST_REPLY:
                    self.report.unknown(node.name_at, "system variable", node.name, _LAST_REPLY, " in `last_reply`")
                return e.Lookup(container=self.expression(node.container), key=e.Constant(value=node.name))
            case s.Index():
                return e.Lookup(container=self.expression(node.container), key=self.expression(node.key))
            case s.Prefix(operator="not" | "+" | "-" as operator):
                return e.Unary(operator=operator, operand=self.expression(node.operand))
            case s.Infix():
                return self._operation(node)
            case s.Choice():
                then, condition, otherwise = map(self.expression, s.parts(node))
                return e.Conditional(condition=condition, then=then, otherwise=otherwise)
            case s.Call():
                return self._call(node)
            case s.Items():
                return e.ListOf(items=[self._item(item) for item in node.items])
            case s.Pairs():
                return e.DictOf(entries={key.text: self.expression(value) for key, value in node.pairs})
            case s.Word():
                self.report.error(node.at, "unknown-name", f"no name {quote(node.text)}; {self._meant_by(node.text)}")
            case s.Prefix():
                self.report.error(node.at, "misplaced", "`*` spreads a list only in a call or in another list")
            case s.Date():
                message = f"a bare date can only be a default; here, write {quote(node.text)}"
                self.report.error(node.at, "misplaced", message)
            case s.Slot():
                self.report.error(node.at, "misplaced", "`...` stands only for a whole value, as in `with name=...`")
            case s.Text():
                self.report.error(node.at, "misplaced", "a template is not a value here; write a quoted string")
        return _NOTHING

    def template(self, node: s.Value | None, *, lenient: bool = False) -> e.Template:
        """Text for a model or a user. In a quoted string, or if `lenient`, a `{! }` that makes no sense stays text."""
        match node:
            case s.Text(lines=lines):
                pass
            case s.Scalar(value=str() as text):
                lines = [s.TextLine((node.at[0], node.at[1] + 1), line) for line in text.split("\n")]
                lenient = True
            case None | s.Invalid() | s.Scalar(value=None):
                return ""
            case _:
                self.report.error(node.at, "wrong-value", "expected text; put it in double quotes, or after a `|`")
                return ""
        parts: list[str | e.Expression] = []
        words: list[str] = []
        for number, line in enumerate(lines):
            words.append("\n" if number else "")
            for piece in grammar.pieces(line, self.depth):
                part = piece if isinstance(piece, str) else self._interpolate(*piece, lenient)
                if isinstance(part, str):
                    words.append(part)
                else:
                    parts += ["".join(words), part]
                    words = []
        return [part for part in (*parts, "".join(words)) if part != ""] if parts else "".join(words)

    def _interpolate(self, markup: str, value: s.Value | Mistake, lenient: bool) -> str | e.Expression:
        found = self.report.diagnostics
        before = len(found)
        result: str | e.Expression = markup
        if isinstance(value, Mistake):
            self.report.error(value.at, "syntax", value.message)
        else:
            result = replace(self, in_template=True).expression(value)
        if lenient and (errors := [problem for problem in found[before:] if problem.severity == "error"]):
            message = f"this `{{! }}` stays as plain text: {errors[0].message}"
            found[before:] = [replace(errors[0], severity="warning", code="unexpanded", message=message)]
            return markup
        return result.value if isinstance(result, e.Constant) and isinstance(result.value, str) else result

    def _reference(self, namespace: s.Namespace, name: str | None, at: Position) -> e.Expression:
        match namespace.name:
            case "inputs" | "variables" | "outputs" as read if self.in_binding:
                return e.Reference(namespace=read, name=name)
            case "variables":
                if name is not None and name not in self.variables:
                    self.report.unknown(at, "variable", name, self.variables)
                return e.Reference(namespace="variables", name=name)
            case "system_variables":
                if name is not None and name not in _SYSTEM_VARIABLES:
                    self.report.unknown(at, "system variable", name, _SYSTEM_VARIABLES)
                return e.Reference(namespace="system_variables", name=name)
            case "outputs":
                self._check_output(name, at)
                return e.Reference(namespace="outputs", name=name)
            case "inputs" if self.in_set and self.given is not None:
                if name is not None and name not in self.given:
                    self.report.unknown(at, "input", name, self.given, " of this tool")
                return e.Reference(namespace="inputs", name=name)
            case "knowledge":
                if name not in self.knowledge:
                    self.report.unknown(at, "knowledge field", name or "", self.knowledge)
                return e.Constant(value=self.knowledge.get(name or ""))
            case "actions" if self.in_template and name:
                # The global instructions serve every topic, so they can name any topic's action.
                if self.topic and name not in self.tools and name not in self.actions:
                    known = self.tools or self.actions
                    self.report.unknown(at, "action", name, known, f" in topic {quote(self.topic)}")
                return e.Constant(value=name)
            case other if other in _NOT_VALUES:
                self.report.error(namespace.at, "misplaced", f"`@{other}` is not a value; {_NOT_VALUES[other]}")
            case other:
                readable = ("inputs", *_READABLE) if self.in_binding else _READABLE
                self.report.unknown(namespace.at, "namespace", f"@{other}", [f"@{known}" for known in readable])
        return _NOTHING

    def _check_output(self, name: str | None, at: Position) -> None:
        if self.ran is None:
            message = "no action has just run here, so this is the latest result or None; `set` a variable from it"
            self.report.warn(at, "stray-outputs", message)
        elif name is not None and (known := self.parameters.get((self.ran, "outputs"))) and name not in known:
            others = (self.parameters.get((action, "outputs")) for action in self.chained)
            if all(outputs and name not in outputs for outputs in others):
                self.report.unknown(at, "output", name, known, f" of action {quote(self.ran)}")

    def _operation(self, node: s.Infix) -> e.Expression:
        operands = [self.expression(operand) for operand in node.operands]
        match node.operators[0]:
            case "and" | "or" as operator:
                return e.Logical(operator=operator, operands=operands)
            case "+" | "-" | "*" | "/":
                return e.Arithmetic.model_validate({"operands": operands, "operators": node.operators})
            case _:
                return e.Comparison.model_validate({"operands": operands, "operators": node.operators})

    def _call(self, node: s.Call) -> e.Expression:
        arguments = [self._item(argument) for argument in node.arguments]
        match node.function:
            case s.Word(text="len" | "min" | "max" as function):
                if not arguments or (function == "len" and len(arguments) > 1):
                    wanted = "one argument" if function == "len" else "a list, or several values"
                    self.report.error(node.at, "wrong-value", f"`{function}` takes {wanted}")
                return e.Builtin(function=function, arguments=arguments)
            case s.Word(text=name):
                self.report.unknown(node.at, "function", name, ("len", "min", "max"))
            case _:
                message = "only `len`, `min` and `max` can be called; there are no methods, so use an action"
                self.report.error(node.at, "unknown-function", message)
        return _NOTHING

    def _item(self, node: s.Value) -> e.Item:
        if isinstance(node, s.Prefix) and node.operator == "*":
            return e.Spread(operand=self.expression(node.operand))
        return self.expression(node)

    def _meant_by(self, word: str) -> str:
        if constant := _MISSPELT.get(word.lower()):
            return f"write `{constant}`"
        if word in _READABLE or word == "actions":
            return f"write `@{word}`"
        if word in self.variables:
            return f"write `@variables.{word}`"
        if self.in_binding:
            return f"write `@inputs.{word}` for an input, and put text in double quotes"
        return "text takes double quotes, and a variable starts with `@variables.`"


def named(node: s.Value | None) -> tuple[str, str] | None:
    """The two halves of `@namespace.name`, if that is all the expression is."""
    match node:
        case s.Member(container=s.Namespace(name=namespace), name=name):
            return namespace, name
        case s.Index(container=s.Namespace(name=namespace), key=s.Scalar(value=str() as name)):
            return namespace, name
    return None


def name_position(node: s.Value) -> Position:
    return node.name_at if isinstance(node, s.Member) else node.at
