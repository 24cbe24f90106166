"""Checking what is declared in Python or in the configuration. This imports the user's modules."""

import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from turnstep.agentscript import fragments
from turnstep.agentscript.diagnostics import Diagnostic
from turnstep.app.check import bindings, models
from turnstep.app.check.checker import Checked, diagnostics, failed, findings
from turnstep.app.check.collisions import Compare
from turnstep.app.check.findings import RULES
from turnstep.schemas.agent import Agent
from turnstep.schemas.config import Config
from turnstep.schemas.names import suggestion
from turnstep.steps.actions.catalog import Catalog
from turnstep.steps.actions.declare import declared_terms, name_of
from turnstep.steps.config.file import load_config
from turnstep.steps.config.references import ConfigError, import_reference


@contextmanager
def own_imports() -> Iterator[None]:
    """Forget a project's modules once it is checked, since the next one may have others of the same names."""
    path, modules = list(sys.path), set(sys.modules)
    try:
        yield
    finally:
        folders = [Path(folder) for folder in sys.path if folder not in path]
        for name in sys.modules.keys() - modules:
            top = name.partition(".")[0]
            if top not in modules and any((at / top).is_dir() or (at / f"{top}.py").is_file() for at in folders):
                del sys.modules[name]
        sys.path[:] = path


def check_configuration(
    file: Path, compare: Compare, *, whole: bool
) -> tuple[Config, Catalog | None, list[Diagnostic]]:
    """What can be read of a configuration, and its faults: if `whole`, those of its actions too."""
    config, catalog, faults, results = Config(), None, [], []
    try:
        config = load_config(file)
        catalog = Catalog(config, fragments)
    except ConfigError as error:
        faults = str(error).splitlines()
    for fault in (*faults, *map(str, models.faults(config))):
        message = fault.removeprefix(f"{file}: ").removeprefix(f"{file.absolute()}: ")
        results += failed(str(file), "configuration", message).diagnostics
    for code in config.check.disable:
        if code not in RULES:
            message = f'check.disable: no rule "{code}"{suggestion(code, RULES)}'
            results += failed(str(file), "configuration", message).diagnostics
    if catalog and whole:
        results += diagnostics([*bindings.check(catalog, compare), *models.missing_extras(config)], str(file))
    return config, catalog, results


def check_python(reference: str, folder: Path, catalog: Catalog | None, compare: Compare) -> list[Checked]:
    """The agents and `@action` functions of a Python file, or the one that `module:attribute` names."""
    with own_imports():
        return list(_declared_in(reference, folder, catalog, compare))


def _declared_in(reference: str, folder: Path, catalog: Catalog | None, compare: Compare) -> Iterator[Checked]:
    module, colon, attribute = reference.partition(":")
    if Path(module).is_absolute() or ".." in Path(module).parts:
        folder, module = (folder / module).parent, Path(module).name
    try:
        found = import_reference(module + colon + attribute, folder.absolute())
        members = vars(found) if inspect.ismodule(found) else {"": found}
        functions = [member for member in members.values() if declared_terms(member)]
        own = Catalog(Config(), fragments, modules={Path(module).stem: functions})
        agents = {name: member for name, member in members.items() if isinstance(member, Agent)}
        for_agents = _with_actions_of(import_reference(module, folder.absolute()), catalog) if agents else None
    except ConfigError as error:
        yield failed(reference, "unreadable", str(error))
        return
    if functions:
        yield Checked(reference, diagnostics(bindings.check(own, compare), reference))
    for name, agent in agents.items():
        file = f"{reference}:{name}" if name else reference
        yield Checked(file, diagnostics(findings(agent, for_agents, compare), file), agent, catalog)
    if not functions and not agents:
        yield failed(reference, "unreadable", "this holds no Agent, and no function marked with @action")


def _with_actions_of(module: ModuleType, catalog: Catalog | None) -> Catalog | None:
    """A program hands its plugin the actions beside its agent, but a worker has only those of its configuration."""
    config, name = catalog.config if catalog else Config(), module.__name__.rpartition(".")[2]
    if any(re.search(rf"(^|[./]){re.escape(name)}(\.py)?:", each) for each in config.agents):
        return catalog
    actions = [each for each in vars(module).values() if declared_terms(each)]
    unbound = [each for each in actions if not (catalog and catalog.find(name_of(each)))]
    return Catalog(config, fragments, modules={name: unbound}) if unbound else catalog
