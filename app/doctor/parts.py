"""Which parts there are to try, and the trials of those that are on this machine: settings, actions and agents."""

import asyncio
import os
import re
from contextlib import suppress

from turnstep.agentscript import ScriptError, fragments
from turnstep.app.doctor.embeddings import embedding_parts
from turnstep.app.doctor.findings import Finding, Part, Trial
from turnstep.app.doctor.models import model_parts
from turnstep.app.doctor.services import cache, mcp_server, salesforce, temporal
from turnstep.app.project.hosted import config_file, hosted_by_default
from turnstep.app.project.layout import Project, ProjectError
from turnstep.app.samples import simulate
from turnstep.schemas.agent import actions_of
from turnstep.schemas.bindings import McpBinding
from turnstep.schemas.config import Config
from turnstep.steps.actions.registry import Registry
from turnstep.steps.config.file import load_config
from turnstep.steps.config.references import ConfigError
from turnstep.steps.config.settings import Settings, read_settings
from turnstep.steps.hosting.agents import Agents, InvalidAgent
from turnstep.steps.hosting.codec import import_codec
from turnstep.steps.hosting.lifecycle import check_settings, temporal_connection
from turnstep.steps.models.named import has_provider
from turnstep.steps.models.provider import unknown_fallbacks
from turnstep.steps.selection import Selector
from turnstep.worker import read_agent

_SLOW_IMPORT = "Check what its modules do when they are imported, or raise --timeout."


def usable_settings() -> tuple[Settings, list[str]]:
    """The settings, and their faults. A faulty variable is unset, so that the rest can still be tried."""
    faults: list[str] = []
    while True:
        try:
            return read_settings(), faults
        except ConfigError as error:
            faults.append(str(error))
            faulty = re.findall(r"(?:^|; )((?:TURNSTEP|OPENAI)_[^\s:]+)", str(error).upper())
            # Without its address, the key would go to OpenAI.
            faulty += ["OPENAI_API_KEY"] * ("OPENAI_BASE_URL" in faulty)
            if not [os.environ.pop(name) for name in list(os.environ) if name.upper() in faulty]:
                raise


def parts_of(settings: Settings, faults: list[str]) -> list[Part]:
    try:
        config = load_config(config_file())
        project = _project(settings, config)
    except ConfigError as error:
        config, project = Config(), _unreadable(error)
    return [
        Part("settings", _settings(settings, config, faults), "Check the module that TURNSTEP_CODEC names."),
        Part("configuration", project, _SLOW_IMPORT),
        Part("Temporal", temporal(settings), "Check TEMPORAL_ADDRESS, and whether the server needs TEMPORAL_TLS."),
        Part("cache", cache(settings), "Check TURNSTEP_CACHE_URL."),
        *(
            Part(f"MCP {name}", mcp_server(name, binding, config), "Check its `command` or `url`, or raise --timeout.")
            for name, binding in config.bindings.items()
            if isinstance(binding, McpBinding)
        ),
        *([Part("Salesforce", salesforce(config.salesforce, config))] if config.salesforce else []),
        *model_parts(settings, config),
        *embedding_parts(settings, config),
    ]


async def _settings(settings: Settings, config: Config, faults: list[str]) -> Trial:
    for fault in faults:
        yield Finding("wrong", fault)
    if await asyncio.to_thread(import_codec, settings):
        yield Finding("ok", "the codec loads")
    # What is missing of these is told by its own part.
    if settings.model and has_provider(settings, config) and temporal_connection().get("target_host"):
        check_settings(settings, config)
    if not faults:
        yield Finding("ok", "the variables are valid")


async def _unreadable(error: ConfigError) -> Trial:
    for fault in str(error).splitlines():
        yield Finding("wrong", fault)
    yield Finding("note", "its agents, MCP servers and named models are not tried until it can be read")


async def _project(settings: Settings, config: Config) -> Trial:
    if not config.file:
        yield Finding("note", "there is no turnstep.toml here. TURNSTEP_CONFIG names another file.")
    else:
        yield Finding("ok", f"{config.file.name} is read")
    agents, in_project = [], Project.around(config.folder) is not None
    if not (config.file or in_project):
        return
    for reference in config.agents:
        try:
            agents.append(await asyncio.to_thread(read_agent, reference, config.folder))
        except (ConfigError, InvalidAgent, ScriptError) as error:
            yield Finding("wrong", str(error))
    all_load = len(agents) == len(config.agents)
    if in_project and all_load:
        with suppress(ConfigError):  # It is told below.
            try:
                hosted = await asyncio.to_thread(hosted_by_default, config)
                agents, config, notes = hosted.everyone, hosted.config, hosted.notes
            except ProjectError as error:
                notes = [str(error)]
            for note in notes:
                yield Finding("wrong", note)
    for fault in unknown_fallbacks(config, settings.model):
        yield Finding("wrong", str(fault))
    catalog = None
    try:
        idle = Selector(Settings.model_construct()).select  # A registry needs one, though nothing runs here.
        # With a simulation the org's secrets are not read, and they have a part of their own.
        catalog = (await asyncio.to_thread(Registry, config, fragments, select=idle, simulate=simulate)).catalog
    except ConfigError as error:
        yield Finding("wrong", str(error))
    for agent in agents:
        targets = dict.fromkeys(action.target for action in actions_of(agent))
        if catalog and (unbound := ", ".join(catalog.with_reason(t) for t in targets if not catalog.may_bind(t))):
            yield Finding("wrong", f"the agent {agent.name} has no binding for {unbound}. Add each under [bindings].")
        else:
            yield Finding("ok", f"the agent {agent.name} loads")
    if agents and all_load:
        Agents(agents, config.agent, lambda _: None)  # for the mistakes under [agent]
