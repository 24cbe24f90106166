"""`TurnstepPlugin`, and the worker's entry point."""

import asyncio
import dataclasses
import logging
import os
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, AsyncExitStack
from datetime import timedelta
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

from temporalio.client import Client
from temporalio.contrib.pydantic import PydanticPayloadConverter
from temporalio.converter import (
    DataConverter,
    DefaultFailureConverter,
    DefaultFailureConverterWithEncodedAttributes,
    DefaultPayloadConverter,
    PayloadCodec,
)
from temporalio.plugin import SimplePlugin
from temporalio.worker import ReplayerConfig, Worker, WorkerConfig, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from turnstep import agentscript
from turnstep.agentscript import fragments
from turnstep.schemas.agent import Agent
from turnstep.schemas.bindings import Binding
from turnstep.schemas.calls import Call
from turnstep.schemas.config import Config
from turnstep.schemas.drafts import Channel, Drafts
from turnstep.schemas.selection import Selection, SelectionRequest
from turnstep.steps.actions.catalog import Modules
from turnstep.steps.actions.registry import Registry
from turnstep.steps.config.file import load_config
from turnstep.steps.config.references import ConfigError
from turnstep.steps.config.settings import Settings, read_settings
from turnstep.steps.drafts.reader import Reader
from turnstep.steps.drafts.writer import ReadingSlots
from turnstep.steps.hosting import lifecycle, logs
from turnstep.steps.hosting.agents import Agents, InvalidAgent, import_agent, record_turn
from turnstep.steps.hosting.codec import import_codec
from turnstep.steps.models.model import Model
from turnstep.steps.models.named import Models
from turnstep.steps.selection import Selector
from turnstep.steps.telemetry.exporting import start_exporting
from turnstep.steps.telemetry.interceptors import ClientTracing, WorkerTracing
from turnstep.workflows import Conversation
from turnstep.workflows.conversation.background import BackgroundAction
from turnstep.workflows.conversation.envelope import OpeningEnvelopes
from turnstep.workflows.conversation.repeats import LeavingOutRepeats
from turnstep.workflows.conversation.slots import NamingSlots
from turnstep.workflows.heartbeat import HEARTBEAT, with_heartbeat
from turnstep.workflows.turn.program import compile_ahead, program_for

__all__ = ["Settings", "TurnstepPlugin"]

logger = logging.getLogger("turnstep.worker")

# Worker options, each with the SDK's default, which a quarter of the heartbeat time-out replaces.
_RECOVERY = {
    # After a crash, a workflow's next task waits this long for the dead worker before any other may take it.
    "sticky_queue_schedule_to_start_timeout": timedelta(seconds=10),
    # The SDK holds a heartbeat back for 80% of its time-out, so a worker that stalls for a second would seem dead.
    "max_heartbeat_throttle_interval": timedelta(seconds=60),
}
# After a crash, a worker replays every conversation that it takes over, on one core. If it takes the SDK's hundred at
# once, all can miss their 10 s together and start again. Those left waiting at the server are on no clock.
_WORKFLOW_TASKS = 10


class TurnstepPlugin(SimplePlugin):
    """Give this to `Client.connect`. Every worker on that client then runs the step, actions and conversations.

    Args:
        modules: `@action` functions, by module id. The step offers them unless a request says otherwise.
        bindings: What runs for a name, beside the configuration's bindings.
        agents: Agents, or paths of `.agent` files, beside the configuration's.
        config: The configuration file. Unset, it is `TURNSTEP_CONFIG`, or `turnstep.toml` if that exists.
        settings: Unset, they are read from the environment.
        simulate: Answers the calls of targets that have no binding, for trials and tests.
        model: Answers every selection, in place of the provider that the settings name.

    Only `TURNSTEP_CODEC` is read before a worker is built, so a process that only sends messages needs no model.
    """

    def __init__(
        self,
        *,
        modules: Modules | None = None,
        bindings: Mapping[str, Binding] | None = None,
        agents: Sequence[Agent | str | PathLike[str]] = (),
        config: Config | str | PathLike[str] | None = None,
        settings: Settings | None = None,
        simulate: Callable[[Call], Any] | None = None,
        model: Model | None = None,
    ) -> None:
        super().__init__(
            "turnstep",
            data_converter=self._converter,
            interceptors=[ClientTracing(), OpeningEnvelopes(), LeavingOutRepeats(), NamingSlots(), ReadingSlots()],
            workflow_runner=_pass_through,
        )
        self._modules, self._bindings, self._simulate, self._model = modules, bindings, simulate, model
        self._given_agents, self._given_config, self._given_settings = agents, config, settings
        self._workers = 0
        self._clients_codec: PayloadCodec | None = None

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        config = super().configure_worker(config)
        self._clients_codec = config["client"].data_converter.payload_codec
        heartbeat = timedelta(seconds=self._settings.heartbeat_seconds)
        for option, usual in _RECOVERY.items():
            if config.get(option) == usual:  # A value that the user chose is kept.
                config[option] = min(heartbeat / 4, usual)  # type: ignore[literal-required]
        if heartbeat != HEARTBEAT:
            config["interceptors"] = [*config.get("interceptors", []), with_heartbeat(heartbeat)]
        # It comes last, so that a turn's context wins over one that the user's own tracing interceptor sets.
        config["interceptors"] = [*config.get("interceptors", []), WorkerTracing(Conversation)]
        config["activities"] = [*config.get("activities", []), self._selector.activity]
        if config.get("task_queue") == self._settings.selection_task_queue != self._settings.task_queue:
            return config
        config["activities"] = [*config["activities"], *self._registry.activities, self._agents.load, record_turn]
        if not config.get("graceful_shutdown_timeout"):  # The SDK would cancel a write at once, and it would run twice.
            self._registry.grace_seconds[config["task_queue"]] = self._settings.drain_seconds
        if self._declared_agents:  # without agents, the name stays free for the user's own
            config["workflows"] = list(dict.fromkeys([*config.get("workflows", []), Conversation, BackgroundAction]))
        if self._workflow_tasks_are_ours_to_limit(config):
            config["max_concurrent_workflow_tasks"] = _WORKFLOW_TASKS
        return config

    def configure_replayer(self, config: ReplayerConfig) -> ReplayerConfig:
        config = super().configure_replayer(config)
        if Conversation in config.get("workflows", []):
            config["workflows"] = [*config["workflows"], BackgroundAction]
        return config

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:  # noqa: A002
        start_exporting()  # No sooner, so that the host has had its chance to set providers.
        self._workers += 1
        try:
            async with AsyncExitStack() as stack:
                try:
                    await stack.enter_async_context(self._registry)
                    if Conversation in worker.config(active_config=True).get("workflows", []):
                        await asyncio.to_thread(lambda: list(map(compile_ahead, self._agents.packed())))
                    await self._embed_ahead()
                except BaseException as error:
                    if _give_up(worker, error):
                        return
                    raise
                await next(worker)
        finally:
            self._workers -= 1
            if not self._workers:
                await self._selector.aclose()

    def unbound_targets(self, agent: str) -> list[str]:
        """An agent's targets that nothing is bound to. An MCP server's tools count once a worker runs."""
        return self._agents.unbound(agent)

    async def _embed_ahead(self) -> None:
        selects = self._settings.role != "conversations" or any(agent.lean for agent in self._config.agent.values())
        if not selects:
            return
        programs = await asyncio.to_thread(lambda: list(map(program_for, self._agents.packed_with_embeddings())))
        tools = [tool for program in programs for tool in await asyncio.to_thread(program.tools_to_embed)]
        if self._settings.embedding_model:
            await self._selector.embed_ahead([*tools, *self._registry.offered()])
        elif tools:
            await self._selector.embed_ahead(tools)

    def _watch_drafts(
        self, channel: Channel, codec: PayloadCodec | None, changed: Callable[[Drafts], None]
    ) -> AbstractContextManager[None]:
        return self._draft_reader.watching(channel, codec, changed)

    def _converter(self, converter: DataConverter | None) -> DataConverter:
        converter = converter or DataConverter.default
        if converter.payload_codec is None:
            converter = dataclasses.replace(converter, payload_codec=self._named_codec)
        return _amend_converter(converter)

    def _workflow_tasks_are_ours_to_limit(self, config: WorkerConfig) -> bool:
        """A local activity holds its workflow task while it waits: a lean selection does, and so may the user's own."""
        chosen = config.get("max_concurrent_workflow_tasks") or config.get("tuner")
        lean = any(agent.lean for agent in self._config.agent.values())
        return config.get("workflows") == [Conversation, BackgroundAction] and not (chosen or lean)

    @cached_property
    def _settings(self) -> Settings:
        return self._given_settings or read_settings()

    @cached_property
    def _named_codec(self) -> PayloadCodec | None:
        return import_codec(self._settings) if self._given_settings or os.environ.get("TURNSTEP_CODEC") else None

    @cached_property
    def _config(self) -> Config:
        given = self._given_config or self._settings.config
        return given if isinstance(given, Config) else load_config(Path(given) if given else None)

    @cached_property
    def _registry(self) -> Registry:
        return Registry(
            self._config,
            fragments,
            modules=self._modules,
            bindings=self._bindings,
            select=self._select,
            simulate=self._simulate,
        )

    @cached_property
    def _selector(self) -> Selector:
        return Selector(self._settings, self._registry, self._clients_codec, self._model, self._config)

    @cached_property
    def _draft_reader(self) -> Reader:
        return Reader(self._settings)

    @cached_property
    def _declared_agents(self) -> list[Agent]:
        configured = [read_agent(reference, self._config.folder) for reference in self._config.agents]
        given = [agent if isinstance(agent, Agent) else read_agent(agent, Path()) for agent in self._given_agents]
        return [*configured, *given]

    @cached_property
    def _agents(self) -> Agents:
        return Agents(
            self._declared_agents,
            self._config.agent,
            self._registry.contract,
            selection_task_queue=self._settings.selection_task_queue,
            search_attributes=self._settings.search_attributes,
        )

    async def _select(self, request: SelectionRequest) -> Selection:
        return await self._selector.select(request)


def _give_up(worker: Worker, error: BaseException) -> bool:
    """Mark a worker that will never run as shut down, and say whether its owner has been given the error.

    The SDK has no public way, and its `shutdown`, which ends `async with`, would wait for ever. It passes an error on
    by cancelling the block, so one that has already ended would get a bare cancellation.
    """
    done = worker._shutdown_complete_event
    block_has_ended = worker._async_context_run_task is not None and worker._shutdown_event.is_set()
    waiting = [each for each in vars(done)["_waiters"] if not each.done()] if isinstance(error, Exception) else []
    for waiter in waiting if block_has_ended else ():
        waiter.set_exception(error)
    done.set()
    return block_has_ended and bool(waiting)


def _amend_converter(converter: DataConverter) -> DataConverter:
    """Change only what is still at its default, so that the user's codec, storage and converters stay in force."""
    if converter.payload_converter_class is DefaultPayloadConverter:
        converter = dataclasses.replace(converter, payload_converter_class=PydanticPayloadConverter)
    if converter.payload_codec and converter.failure_converter_class is DefaultFailureConverter:
        # Otherwise failure messages, which can quote a user or a model, would bypass the codec.
        converter = dataclasses.replace(converter, failure_converter_class=DefaultFailureConverterWithEncodedAttributes)
    return converter


def _pass_through(runner: WorkflowRunner | None) -> WorkflowRunner:
    runner = runner or SandboxedWorkflowRunner()
    if isinstance(runner, SandboxedWorkflowRunner):
        return dataclasses.replace(runner, restrictions=runner.restrictions.with_passthrough_modules("turnstep"))
    return runner


def read_agent(reference: str | PathLike[str], folder: Path) -> Agent:
    """An agent from the path of a script, or from `module:attribute`."""
    if not isinstance(reference, str) or reference.endswith(".agent") or ":" not in reference:
        return agentscript.load(folder / reference)
    return import_agent(reference, folder)


async def connect(plugin: TurnstepPlugin) -> Client:
    """A client by Temporal's standard settings, with the codec that `TURNSTEP_CODEC` names."""
    connection = lifecycle.temporal_connection()
    connection["plugins"] = [plugin]
    return await Client.connect(**connection)


def main(plugin_for: Callable[..., TurnstepPlugin] = TurnstepPlugin) -> None:
    """Run a worker until SIGTERM or Ctrl-C. A mistake in what it is given exits with status 1."""
    logs.configure(Settings.model_construct())  # until the real ones are known to be sound
    try:
        settings = read_settings()
        logs.configure(settings)
        plugin = plugin_for(settings=settings)
        lifecycle.check_settings(settings, plugin._config)
        Models(settings, plugin._config, None)  # for the mistakes in `[models]`
        agents = plugin._agents  # A bad script is reported now, not once Temporal is up.
        names = [agent.name for agent in plugin._declared_agents]
        start_exporting()
        asyncio.run(
            lifecycle.run(settings, partial(connect, plugin), partial(_report, agents, names, plugin._registry))
        )
    except (ConfigError, InvalidAgent, agentscript.ScriptError) as error:
        logger.error("%s", error)
        sys.exit(1)
    except Exception:
        logger.exception("The worker failed")
        sys.exit(1)


def _report(agents: Agents, names: list[str], registry: Registry) -> None:
    """This waits until the worker runs, since only then are an MCP server's tools known."""
    for name in names:
        logger.info("Serving the agent %s", name)
        if unbound := [*map(registry.catalog.with_reason, agents.unbound(name))]:
            logger.warning("%s has no binding for %s, so those calls will fail", name, ", ".join(unbound))


if __name__ == "__main__":
    main()
