"""The version of an agent that is put to the test."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from turnstep.agentscript import fragments
from turnstep.app.project.hosted import hosted_script
from turnstep.app.project.scripts import is_name, script_named
from turnstep.schemas.agent import Agent
from turnstep.schemas.bundle import Bundle
from turnstep.schemas.calls import Contract
from turnstep.schemas.config import AgentSettings, Config
from turnstep.steps.actions.catalog import Catalog
from turnstep.steps.hosting.agents import refuse_hosted, with_contracts
from turnstep.worker import read_agent
from turnstep.workflows.turn.program import CompiledTool, Program

# What the second edition of the language writes on a statement, by the statement's kind.
_SINCE_FIRST_EDITION = {"transition": "replaces", "run": "asked"}


class Candidate:
    """An agent with its configuration. Whatever that does not describe stays as each conversation recorded it."""

    def __init__(self, agent: Agent, config: Config, script: bytes = b"") -> None:
        refuse_hosted(agent)
        self.agent, self.config, self.catalog = agent, config, Catalog(config, fragments)
        self.as_recorded: set[str] = set()
        """The targets that were bound when they were recorded, and that the configuration does not describe."""
        self.in_place_of = lru_cache(maxsize=64)(self._in_place_of)
        self._lines = script.splitlines()

    @classmethod
    def load(cls, reference: str) -> "Candidate":
        """From a script's path, `module:attribute`, or the name of an agent in a Salesforce project."""
        source = str(script_named(Path(reference))) if is_name(reference) else reference
        hosted = hosted_script(path := Path(source), read_agent(source, Path()))
        return cls(hosted.agents[0], hosted.config, path.read_bytes() if path.is_file() else b"")

    def line_of_gate(self, tool: CompiledTool, index: int) -> int | None:
        """Only a tool has its place on record, and its gates follow it."""
        with suppress(IndexError):
            below = enumerate(self._lines[tool.at[0] :], tool.at[0] + 1) if tool.at else ()
            return [number for number, line in below if line.split()[:2] == [b"available", b"when"]][index]
        return tool.at[0] if tool.at else None

    def _in_place_of(self, recorded: Program) -> Program:
        was = recorded.bundle

        def contract(target: str) -> Contract | None:
            found, on_record = self.catalog.contract(target), was.contracts.get(target)
            if on_record and not found:
                self.as_recorded.add(target)
            return self._with_servers_part(found, on_record) if found and on_record else found or on_record

        tables, otherwise = self.config.agent, AgentSettings() if self.config.file else was.settings
        settings = tables.get(self.agent.name) or tables.get(was.agent.name) or otherwise
        bundle = with_contracts(Bundle(agent=self.agent, settings=settings), contract)
        if was.edition == 1:
            first = Agent.model_validate(_in_first_edition(self.agent.model_dump()))
            bundle = bundle.model_copy(update={"agent": first})
        return Program(bundle)

    def _with_servers_part(self, contract: Contract, on_record: Contract) -> Contract:
        """An MCP server describes its own tool, and none is started here."""
        if not (contract.plan and on_record.plan and contract.plan.kind == on_record.plan.kind == "mcp"):
            return contract
        terms = self.catalog.entries[contract.name].runner.terms
        unset = [name for name in ("description", "parameters", "read_only") if getattr(terms, name) is None]
        unplanned = [name for name in ("repeatable", "attempts") if getattr(terms, name) is None]
        plan = contract.plan.model_copy(update={name: getattr(on_record.plan, name) for name in unplanned})
        return contract.model_copy(update={name: getattr(on_record, name) for name in unset} | {"plan": plan})


def _in_first_edition(data: Any) -> Any:
    if isinstance(data, list):
        return list(map(_in_first_edition, data))
    if not isinstance(data, dict):
        return data
    later = ("may_escalate", _SINCE_FIRST_EDITION.get(str(data.get("kind"))))
    return {key: _in_first_edition(value) for key, value in data.items() if key not in later}
