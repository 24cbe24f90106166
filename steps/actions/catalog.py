"""Every binding of a worker, by name. Building it needs no secret, no connection and no Temporal."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any

from turnstep.schemas.bindings import Binding, PythonBinding, SalesforceBinding
from turnstep.schemas.calls import Contract
from turnstep.schemas.config import Config
from turnstep.schemas.consent import Rules
from turnstep.schemas.selection import USER_INTERACTOR, CustomAction
from turnstep.steps.actions.declare import declared_terms, name_of
from turnstep.steps.actions.kinds.salesforce import SalesforceRunner
from turnstep.steps.actions.outputs import check_fields
from turnstep.steps.actions.rules import Language, declared_inputs, read_rules, refuse_as_judge
from turnstep.steps.actions.runner import Context, Module, Runner, Select, plan_of, runner_type
from turnstep.steps.config.references import Place, Variables, import_reference
from turnstep.steps.salesforce.org import Org
from turnstep.steps.salesforce.targets import NotInOrg, route_of

Modules = Mapping[str, Sequence[Callable[..., Any]]]


@dataclass(frozen=True)
class Entry:
    """A binding's name, and what runs for it. An action of a module is named `module_id.action_id`."""

    name: str
    runner: Runner[Any]
    module_id: str | None = None

    @property
    def action_id(self) -> str:
        return self.name.removeprefix(f"{self.module_id}.") if self.module_id else self.name


class Catalog:
    """Raises `ConfigError`. Bindings given in Python win over the file's.

    With `[salesforce]`, a target that has no binding is the org's.
    """

    def __init__(
        self,
        config: Config,
        language: Language,
        *,
        modules: Modules | None = None,
        bindings: Mapping[str, Binding] | None = None,
        select: Select | None = None,
    ) -> None:
        self.entries: dict[str, Entry] = {}
        self.runners: list[Runner[Any]] = []
        """One for each binding that was declared."""
        in_file, in_python, variables = Place(config.file), Place(None), Variables()
        org = Org(config.salesforce, in_file / "salesforce", config.folder, variables) if config.salesforce else None
        self.context = Context(config.folder, variables, select, org)
        self._rest = SalesforceRunner(SalesforceBinding(), org.place, self.context) if org else None
        self._in_org: dict[tuple[str, str], Entry] = {}
        self._language, self.config = language, config
        self._modules: dict[str, Module] = {}
        self._contracts: dict[Entry, Contract] = {}
        for module_id, references in config.modules.items():
            place = in_file / "modules" / module_id
            self._add_module(module_id, [f for each in references for f in self._functions(each, place)], place)
        for module_id, functions in (modules or {}).items():
            self._add_module(module_id, functions, in_python / "modules" / module_id)
        for name, binding in {**config.bindings, **(bindings or {})}.items():
            self._add_binding(name, binding, (in_python if name in (bindings or {}) else in_file) / "bindings" / name)
        self._check_order()
        self._check_rules()

    @property
    def names(self) -> list[str]:
        """Every binding's name. A module that is not connected stands for its actions."""
        return [*self.entries, *(name for name, module in self._modules.items() if module.actions is None)]

    def find(self, target: str, module_id: str | None = None) -> Entry | None:
        """What runs for a target: its binding, or else the org."""
        entry = self._bound(target, module_id)
        runner, name = (entry.runner, entry.name) if entry else (self._rest, target)
        if not isinstance(runner, SalesforceRunner) or runner.route or "://" not in target:
            return entry
        if (name, target) not in self._in_org and not _why_not_in_org(target):
            self._in_org[name, target] = Entry(name, runner.for_target(target), entry.module_id if entry else None)
        return self._in_org.get((name, target))

    def why_unbound(self, target: str) -> str | None:
        """Why the org, if there is one, cannot run a target that nothing is bound to; and the way out."""
        return _why_not_in_org(target) if self.context.org else None

    def with_reason(self, target: str) -> str:
        """An unbound target, as the lists at start-up give it."""
        return f"{target} (not for the org: {reason})" if (reason := self.why_unbound(target)) else target

    def _bound(self, target: str, module_id: str | None) -> Entry | None:
        """Look a target up whole, then without its scheme, then as an action id that only one module has."""
        bare = target.partition("://")[2] or target
        for name in (f"{module_id}.{bare}" if module_id else target, target, bare):
            if name in self.entries:
                return self.entries[name]
        matches = [entry for entry in self.entries.values() if entry.action_id == bare]
        return matches[0] if len(matches) == 1 else None

    def may_bind(self, target: str) -> bool:
        """Whether a target is bound, or could be an action of a module that is not connected."""
        module_id, _, action_id = (target.partition("://")[2] or target).rpartition(".")
        return self.find(target) is not None or any(
            module_id in ("", name) and (module.only is None or action_id in module.only)
            for name, module in self._modules.items()
            if module.actions is None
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
        if entry not in self._contracts:  # Every selection asks for the contract of each of its actions.
            self._contracts[entry] = self._contract(entry)
        return self._contracts[entry]

    def _contract(self, entry: Entry) -> Contract:
        terms, rules = entry.runner.terms, self._rules(entry)
        return Contract(
            name=entry.name,
            description=terms.description or "",
            parameters=terms.parameters,
            examples=terms.examples,
            requires=self._requirements(entry),
            confirm=rules.confirm is True,
            read_only=bool(terms.read_only),
            plan=plan_of(entry.runner).model_copy(update={"rules": rules if rules.are_new else None}),
        )

    def _rules(self, entry: Entry) -> Rules:
        terms = entry.runner.terms
        rules = read_rules(terms, self._language, entry.runner.place)
        if terms.check and (check := self.find(terms.check, entry.module_id)):
            takes = declared_inputs(check.runner.terms.parameters)
            theirs = check.runner.input_types
            alike = [name for name, kind in entry.runner.input_types.items() if theirs.get(name) == kind]
            return rules.model_copy(update={"check": check.name, "check_takes": takes, "check_settles": alike})
        return rules

    def _check_guards(self) -> None:
        for agent, settings in self.config.agent.items():
            for key in ("input_guard", "output_guard", "on_waiting"):
                if (guard := getattr(settings, key)) is not None:
                    self._check_judge(guard, Place(self.config.file) / "agent" / agent / key)

    def _check_judge(self, name: str, place: Place, module_id: str | None = None) -> None:
        """Refuse a name that cannot serve as a check or a guard."""
        if judge := self.find(name, module_id):
            refuse_as_judge(judge.name, judge.runner.terms, place)
            if isinstance(judge.runner, SalesforceRunner) and not judge.runner.route:
                raise place.error(f'"{name}" names nothing in the org; give it a `target`, such as "flow://{name}"')
        elif not self.may_bind(name):
            raise place.error(f'nothing is bound to "{name}"{self.suggestion(name)}')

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

    def refresh(self) -> None:
        """Take in what the runners found when they connected."""
        self.entries = {name: entry for name, entry in self.entries.items() if entry.module_id not in self._modules}
        for module_id, module in self._modules.items():
            for action_id, runner in (module.actions or {}).items():
                self._add(Entry(f"{module_id}.{action_id}", runner, module_id))
        self._contracts.clear()
        self._check_order()
        self._check_rules()

    def _functions(self, reference: str, place: Place) -> Iterator[Callable[..., Any]]:
        found = import_reference(reference, self.context.folder, place)
        if inspect.isroutine(found) or isinstance(found, partial) or declared_terms(found):
            yield found
            return
        members = (
            vars(found).values() if inspect.ismodule(found) else (member for _, member in inspect.getmembers(found))
        )
        actions = [member for member in members if declared_terms(member)]
        if callable(found) and not inspect.isclass(found) and actions in ([], [found.__call__]):
            actions = [found]
        if not actions:
            raise place.error(f'"{reference}" has no function marked with @action')
        yield from actions

    def _add_module(self, module_id: str, functions: Sequence[Callable[..., Any]], place: Place) -> None:
        if module_id in ("", USER_INTERACTOR):
            raise place.error("this module id is reserved; choose another")
        # A callable object need not be hashable, and a bound method is a new object each time that it is named.
        for function in {each if inspect.ismethod(each) else id(each): each for each in functions}.values():
            runner = self._runner(PythonBinding.model_construct(function=function), place)
            name = f"{module_id}.{name_of(function)}"
            if name in self.entries:
                raise place.error(f'two actions are called "{name_of(function)}"; rename one, or set its __name__')
            self._add(Entry(name, runner, module_id))

    def _add_binding(self, name: str, binding: Binding, place: Place) -> None:
        if not isinstance(binding, Binding):
            raise place.error(f"is a {type(binding).__name__}, not a binding such as HttpBinding or PythonBinding")
        runner = self._runner(binding, place)
        if runner.module is None:
            # Under the name of a module's action, a binding takes its place there.
            self._add(Entry(name, runner, self.entries[name].module_id if name in self.entries else None))
        elif name == USER_INTERACTOR or any(entry.module_id == name for entry in self.entries.values()):
            raise place.error("its tools become a module of this name, and there is one already")
        else:
            self._modules[name] = runner.module

    def _runner(self, binding: Binding, place: Place) -> Runner[Any]:
        kind = runner_type(binding.kind, place / "kind")
        if not isinstance(binding, kind.binding_type):
            raise place.error(f"is a {type(binding).__name__}, but its kind takes a {kind.binding_type.__name__}")
        self.runners.append(runner := kind(binding, place, self.context))
        return runner

    def _add(self, entry: Entry) -> None:
        check_fields(entry.runner.terms.outputs, entry.runner.place / "outputs")
        self.entries[entry.name] = entry

    def _requirements(self, entry: Entry) -> list[str]:
        return [
            required.name if (required := self.find(name, entry.module_id)) else name
            for name in entry.runner.terms.requires
        ]

    def _check_rules(self) -> None:
        self._check_guards()
        for entry in self.entries.values():
            self._rules(entry)
            if check := entry.runner.terms.check:
                self._check_judge(check, entry.runner.place / "check", entry.module_id)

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


def _why_not_in_org(target: str) -> str | None:
    try:
        route_of(target)
    except NotInOrg as error:
        return str(error)
    return None
