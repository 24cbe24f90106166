"""Every binding of a worker, by name. Building it needs no secret, no connection and no Temporal."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from typing import Any

from turnstep.schemas import bindings as kinds
from turnstep.schemas.bindings import Binding, Terms
from turnstep.schemas.calls import Contract
from turnstep.schemas.config import Config
from turnstep.schemas.selection import USER_INTERACTOR, CustomAction
from turnstep.steps.actions.declare import declared_terms
from turnstep.steps.actions.kinds.http import HttpRunner
from turnstep.steps.actions.kinds.mcp import McpServer
from turnstep.steps.actions.kinds.python import PythonRunner
from turnstep.steps.actions.kinds.temporal import ActivityRunner, WorkflowRunner
from turnstep.steps.actions.outputs import check_fields
from turnstep.steps.actions.runner import Runner, Select
from turnstep.steps.config.references import Place, import_reference

Modules = Mapping[str, Sequence[Callable[..., Any]]]


@dataclass(frozen=True)
class Entry:
    """A binding's name, and what runs for it. An action of a module is named `module_id.action_id`."""

    name: str
    runner: Runner
    module_id: str | None = None

    @property
    def action_id(self) -> str:
        return self.name.removeprefix(f"{self.module_id}.") if self.module_id else self.name


class Catalog:
    """Raises `ConfigError`. Bindings given in Python win over the file's."""

    def __init__(
        self,
        config: Config,
        *,
        modules: Modules | None = None,
        bindings: Mapping[str, Binding] | None = None,
        select: Select | None = None,
    ) -> None:
        self.entries: dict[str, Entry] = {}
        self.servers: dict[str, McpServer] = {}
        self._connected: set[str] = set()
        self._contracts: dict[str, Contract] = {}
        self._folder = config.folder
        self._select = select
        in_file, in_python = Place(config.file), Place(None)
        for module_id, references in config.modules.items():
            place = in_file / "modules" / module_id
            self._add_module(module_id, [f for each in references for f in self._functions(each, place)], place)
        for module_id, functions in (modules or {}).items():
            self._add_module(module_id, functions, in_python / "modules" / module_id)
        for name, binding in {**config.bindings, **(bindings or {})}.items():
            self._add_binding(name, binding, (in_python if name in (bindings or {}) else in_file) / "bindings" / name)
        self._check_order()

    @property
    def names(self) -> list[str]:
        """Every binding's name. An MCP server that is not connected stands for its tools."""
        return [*self.entries, *(name for name in self.servers if name not in self._connected | self.entries.keys())]

    def find(self, target: str, module_id: str | None = None) -> Entry | None:
        """Look a target up whole, then without its scheme, then as an action id that only one module has."""
        bare = target.partition("://")[2] or target
        for name in (f"{module_id}.{bare}" if module_id else target, target, bare):
            if name in self.entries:
                return self.entries[name]
        matches = [entry for entry in self.entries.values() if entry.action_id == bare]
        return matches[0] if len(matches) == 1 else None

    def may_bind(self, target: str) -> bool:
        """Whether a target is bound, or could be a tool of an MCP server that is not connected."""
        bare = target.partition("://")[2] or target
        module_id, _, tool = bare.rpartition(".")
        return self.find(target) is not None or any(
            module_id in ("", name) and (server.binding.only is None or tool in server.binding.only)
            for name, server in self.servers.items()
            if name not in self._connected and not server.binding.tool
        )

    def suggestion(self, target: str) -> str:
        """The end of a message about a target that is not bound."""
        bare = target.partition("://")[2] or target
        names = (name for name, entry in self.entries.items() if entry.action_id == bare)
        known = {name.casefold(): name for entry in self.entries.values() for name in (entry.name, entry.action_id)}
        nearest = list(names) or [known[name] for name in get_close_matches(bare.casefold(), known)]
        listed = " or ".join(f'"{name}"' for name in nearest)
        return f"; did you mean {listed}?" if nearest else ""

    def contract(self, target: str) -> Contract | None:
        if (entry := self.find(target)) is None:
            return None
        if entry.name not in self._contracts:  # Every selection asks for the contract of each of its actions.
            self._contracts[entry.name] = self._contract(entry)
        return self._contracts[entry.name]

    def _contract(self, entry: Entry) -> Contract:
        terms = entry.runner.terms
        return Contract(
            name=entry.name,
            description=terms.description or "",
            parameters=terms.parameters,
            examples=terms.examples,
            requires=self._requirements(entry),
            confirm=terms.confirm,
            plan=entry.runner.plan,
        )

    def offered(self) -> list[CustomAction]:
        """The actions of every module."""
        return [
            CustomAction(
                module_id=entry.module_id,
                action_id=entry.action_id,
                description=entry.runner.terms.description or entry.action_id.replace("_", " "),
                smart_chain_binding_name=entry.name,
                parameters=entry.runner.terms.parameters,
                examples=entry.runner.terms.examples,
                requires=self._requirements(entry),
            )
            for entry in self.entries.values()
            if entry.module_id
        ]

    def add_tools(self, tools: Mapping[str, Mapping[str, Runner]]) -> None:
        """Take in what the MCP servers, by binding name, turned out to have."""
        for name, runners in tools.items():
            if name in self._connected:
                self.entries = {key: entry for key, entry in self.entries.items() if entry.module_id != name}
            for tool, runner in runners.items():
                alone = self.servers[name].binding.tool
                self._add(Entry(name, runner) if alone else Entry(f"{name}.{tool}", runner, name))
            self._connected.add(name)
        self._contracts.clear()
        self._check_order()

    def _functions(self, reference: str, place: Place) -> Iterator[Callable[..., Any]]:
        found = import_reference(reference, self._folder, place)
        if inspect.isroutine(found):
            yield found
            return
        members = (
            vars(found).values() if inspect.ismodule(found) else (member for _, member in inspect.getmembers(found))
        )
        if not (actions := [member for member in members if declared_terms(member)]):
            raise place.error(f'"{reference}" has no function marked with @action')
        yield from actions

    def _add_module(self, module_id: str, functions: Sequence[Callable[..., Any]], place: Place) -> None:
        if module_id in ("", USER_INTERACTOR):
            raise place.error("this module id is reserved; choose another")
        for function in dict.fromkeys(functions):
            runner = PythonRunner(function, Terms(), place)
            name = f"{module_id}.{function.__name__}"
            if name in self.entries:
                raise place.error(f'two actions are called "{function.__name__}"; rename one')
            self._add(Entry(name, runner, module_id))

    def _add_binding(self, name: str, binding: Binding, place: Place) -> None:
        runner: Runner
        match binding:
            case kinds.PythonBinding(function=function):
                found = (
                    import_reference(function, self._folder, place / "function")
                    if isinstance(function, str)
                    else function
                )
                runner = PythonRunner(found, binding, place)
            case kinds.HttpBinding():
                runner = HttpRunner(binding, place)
            case kinds.WorkflowBinding():
                runner = WorkflowRunner(binding, place)
            case kinds.ActivityBinding():
                runner = ActivityRunner(binding, place)
            case kinds.PromptBinding():
                from turnstep.steps.actions.kinds.prompt import PromptRunner

                runner = PromptRunner(binding, place, self._select)
            case kinds.McpBinding():
                self._add_server(name, McpServer(binding, place, self._folder))
                return
            case _:
                raise place.error(f"is a {type(binding).__name__}, not a binding such as HttpBinding or PythonBinding")
        # Under the name of a module's action, a binding takes its place there.
        self._add(Entry(name, runner, self.entries[name].module_id if name in self.entries else None))

    def _add_server(self, name: str, server: McpServer) -> None:
        binding = server.binding
        if not binding.tool and (name == USER_INTERACTOR or any(e.module_id == name for e in self.entries.values())):
            raise server.place.error("its tools become a module of this name, and there is one already")
        self.servers[name] = server
        check_fields(binding.outputs, server.place / "outputs")
        for tool, terms in binding.tools.items():
            check_fields(terms.outputs, server.place / "tools" / tool / "outputs")
        if binding.tool:
            self._add(Entry(name, Runner(server.stated_terms(binding.tool), server.place)))

    def _add(self, entry: Entry) -> None:
        check_fields(entry.runner.terms.outputs, entry.runner.place / "outputs")
        self.entries[entry.name] = entry

    def _requirements(self, entry: Entry) -> list[str]:
        return [
            required.name if (required := self.find(name, entry.module_id)) else name
            for name in entry.runner.terms.requires
        ]

    def _check_order(self) -> None:
        graph = {name: self._requirements(entry) for name, entry in self.entries.items()}
        for name, requirements in graph.items():
            for required in requirements:
                if not self.may_bind(required):
                    place = self.entries[name].runner.place
                    raise place.error(f'{name} requires "{required}", which is not bound{self.suggestion(required)}')
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            raise self.entries[cycle[0]].runner.place.error(f"{' requires '.join(cycle)}, so none can run") from None
