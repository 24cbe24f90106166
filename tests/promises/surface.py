"""Everything that a program can depend on, one line each. `python -m tests.promises.surface` records it."""

import ast
import importlib
import inspect
import json
import re
import textwrap
from pathlib import Path
from typing import get_args, get_type_hints

import typer.main
from pydantic import BaseModel
from temporalio import workflow

from turnstep.app.check.findings import RULES
from turnstep.app.cli import cli
from turnstep.app.server.application import AgentApi, agent_api_application, application
from turnstep.schemas import Selection, SelectionRequest, background, bundle, calls, selection
from turnstep.steps.selection import errors
from turnstep.workflows import Conversation
from turnstep.workflows.conversation import display

HERE = Path(__file__).parent
FIELD = re.compile(r"python (?P<name>[\w.]+): (?P<type>.+?)(?P<default> = .*)?")
MODULES = ["agentscript", "schemas", "steps", "testing", "worker", "workflows"]


def python_lines():
    seen = set()
    for module in (importlib.import_module(f"turnstep.{name}") for name in MODULES):
        for name in module.__all__:
            yield f"export {module.__name__}.{name}"
            yield from described(getattr(module, name), seen)


def described(thing, seen):
    if inspect.isfunction(thing):
        yield f"python {signature(definition(thing))}"
    elif inspect.isclass(thing):
        for node in definition(thing).body:
            is_method = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
            if is_method and (node.name == "__init__" or not node.name.startswith("_")):
                yield f"python {thing.__name__}.{signature(node)}"
        yield from fields(thing, seen)


def fields(kind, seen):
    """A class's fields, and those of each model that they hold."""
    seen.add(kind)
    owners = [owner for owner in reversed(kind.__mro__) if owner.__module__.startswith("turnstep.")]
    nodes = {node.target.id: node for owner in owners for node in definition(owner).body if type(node) is ast.AnnAssign}
    nodes = {name: node for name, node in nodes.items() if not name.startswith("_")}
    yield from (f"python {kind.__name__}.{ast.unparse(node)}" for node in nodes.values())
    held = list(get_type_hints(kind).values()) if issubclass(kind, BaseModel) else []
    while held:
        held += get_args(annotation := held.pop())
        if isinstance(annotation, type(BaseModel)) and annotation not in seen:
            yield from fields(annotation, seen)


def definition(thing):
    """The source is read, since the text of an evaluated annotation differs between Pythons."""
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def signature(node):
    awaited = "awaitable " if isinstance(node, ast.AsyncFunctionDef) else ""
    return f"{node.name}({ast.unparse(node.args)}) -> {awaited}{ast.unparse(node.returns)}"


def command_lines():
    for name, command in typer.main.get_command(cli).commands.items():
        yield f"command {name}"
        for each in command.params:
            spellings = " ".join([*each.opts, *each.secondary_opts])
            yield f"command {name} {spellings}" + (" (required)" if each.required else f" = {each.default}")
    yield from (f"rule {code}" for code in RULES)


def route_lines():
    for app in (application(gateway=None), agent_api_application(None, AgentApi(), None)):
        yield from document_lines(app.openapi())


def document_lines(document):
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield (route := f"route {method.upper()} {path}")
            yield from (f"{route} {each['in']} {each['name']}" for each in operation.get("parameters", []))
            yield from (f"{route} answers {status}" for status in operation["responses"])
    for name, schema in document["components"]["schemas"].items():
        for key in schema.get("properties", {}):
            yield f"body {name}.{key}" + (" (required)" if key in schema.get("required", []) else "")


def temporal_lines():
    yield from (f"activity {name}" for name in (selection.STEP, bundle.LOAD_AGENT, background.RECORD_TURN))
    yield from (f"activity {name}" for name in (calls.PLAN, calls.PREPARE, calls.ATTEMPT, calls.READ_RESULT))
    ours = [each for each in vars(errors).values() if inspect.isclass(each) and each.__module__ == errors.__name__]
    yield from (f"error {each.__name__}" for each in ours if not each.__name__.startswith("_"))
    declared = workflow._Definition.must_from_class(Conversation)
    yield from (f"workflow {name}" for name in (declared.name, background.WORKFLOW))
    for kind, names in [("update", declared.updates), ("query", declared.queries), ("signal", declared.signals)]:
        yield from (f"{kind} {name}" for name in names)
    yield from (f"attribute {key.name}" for key in (display.AGENT, display.TOPIC, display.STATUS))


def lines():
    """A recorded signature stays beside its successor for as long as every call that it allowed still works."""
    current = {*python_lines(), *command_lines(), *route_lines(), *temporal_lines()}
    recorded = set((HERE / "surface.txt").read_text("utf-8").splitlines())
    return sorted(current | {old for old in recorded - current if any(extends(new, old) for new in current)})


def extends(new, old):
    """Whether `new` is the signature `old` with further optional parameters at its end, or a field that takes more."""
    if old.startswith("command ") and old.endswith(" (required)"):  # An argument may become optional.
        return new.startswith(f"{old.removesuffix(' (required)')} = ")
    if (before := FIELD.fullmatch(old)) and (after := FIELD.fullmatch(new)):
        same = before.group("name", "default") == after.group("name", "default")
        more_values = before["type"].startswith("Literal[") and after["type"].startswith(f"{before['type'][:-1]}, ")
        clamped = after["type"].replace("Duration", "float").replace("Slots", "int") == before["type"]
        return same and (more_values or clamped or after["type"].startswith(f"{before['type']} | "))
    # Its first parameter, or each item of that, takes one more type.
    if (first := re.match(r"[^(]*\(\w+: (Iterable\[\w+\[[^]]*\]|\w+)", old)) and new.startswith(f"{first[0]} | "):
        new = first[0] + re.sub(r"^ \| \w+", "", new[first.end() :])
        if new == old:
            return True
    head, arrow, result = old.rpartition(") -> ")
    head += "" if head.endswith("(") else ", "
    if not (arrow and new.startswith(head) and new.endswith(arrow + result)):
        return False
    more = ast.parse(f"def f({new[len(head) : -len(arrow + result)]}): ...").body[0].args
    return len(more.defaults) == len(more.args) and None not in more.kw_defaults


def step_schemas():
    return {"input": SelectionRequest.model_json_schema(), "output": Selection.model_json_schema(mode="serialization")}


if __name__ == "__main__":
    (HERE / "surface.txt").write_text("\n".join(lines()) + "\n", encoding="utf-8")
    for side, schema in step_schemas().items():
        (HERE / f"step-{side}.schema.json").write_text(json.dumps(schema, indent=1) + "\n", encoding="utf-8")
