"""How a command reaches Temporal and a model: by the user's settings, or through the local stack."""

import logging
import os
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from urllib.parse import quote

from temporalio.client import Client
from temporalio.worker import Worker

from turnstep.app import samples
from turnstep.app.local.stack import local_stack
from turnstep.app.project.hosted import Hosted
from turnstep.app.running import CommandError
from turnstep.schemas.config import Config
from turnstep.steps.config.settings import Settings, read_settings
from turnstep.steps.hosting.logs import forward_core_logs
from turnstep.steps.models.named import has_provider
from turnstep.steps.selection import Selector
from turnstep.worker import TurnstepPlugin, connect

# The SDK's core has no code for an activity whose workflow has gone, so a test pins these words.
ABANDONED = "not found on completion"


@dataclass(frozen=True)
class Connection:
    client: Client
    settings: Settings

    def link(self, conversation_id: str, run_id: str | None = None) -> str | None:
        """A conversation's page in the Temporal UI, if its address is known."""
        if not self.settings.ui_url:
            return None
        namespace, workflow_id = quote(self.client.namespace, safe=""), quote(conversation_id, safe="")
        run = f"/{run_id}/history" if run_id else ""
        return f"{self.settings.ui_url.rstrip('/')}/namespaces/{namespace}/workflows/{workflow_id}{run}"


@asynccontextmanager
async def hosting(plugin: TurnstepPlugin, task_queue: str) -> AsyncIterator[Connection]:
    """Run a worker of the command's own, which neither takes a deployment's tasks nor gives it any."""
    os.environ.pop("TURNSTEP_SELECTION_TASK_QUEUE", None)
    forward_core_logs()
    for name in ("temporalio", "temporalio.activity"):
        logging.getLogger(name).addFilter(_is_news)
    async with connected(plugin) as connection, Worker(connection.client, task_queue=task_queue):
        yield connection


@asynccontextmanager
async def connected(plugin: TurnstepPlugin | None = None) -> AsyncIterator[Connection]:
    """With a plugin, the command means to host a worker, and so needs a model too."""
    if plugin:
        _require_provider(plugin._config)
    async with local_stack(model=plugin is not None) as environment:
        os.environ.update(environment)
        try:
            client = await connect(plugin or TurnstepPlugin())
        except RuntimeError as error:
            raise CommandError(f"cannot reach Temporal; check TEMPORAL_ADDRESS ({error})") from None
        yield Connection(client, read_settings())


@asynccontextmanager
async def selecting(config: Config) -> AsyncIterator[Selector]:
    """The step alone, with no Temporal, and apart from a deployment's cache."""
    _require_provider(config)
    async with local_stack(temporal=False) as environment:
        os.environ.update(environment)
        async with aclosing(
            Selector(read_settings().model_copy(update={"cache_url": None}), config=config)
        ) as selector:
            yield selector


def _require_provider(config: Config) -> None:
    if (settings := read_settings()).model and not has_provider(settings, config):
        raise CommandError(
            "TURNSTEP_MODEL needs OPENAI_API_KEY or OPENAI_BASE_URL, or a table under [models]; "
            "unset it to use the local model"
        )


def plugin_for(hosted: Hosted, *, simulate: bool) -> TurnstepPlugin:
    for note in hosted.notes:
        print(note, file=sys.stderr)
    return TurnstepPlugin(agents=hosted.everyone, config=hosted.config, simulate=samples.simulate if simulate else None)


def report_unbound(plugin: TurnstepPlugin, agents: list[str], *, simulate: bool) -> None:
    if simulate and plugin._config.salesforce:
        print("The Salesforce org is not called: its targets get simulated answers.", file=sys.stderr)
    if unbound := [target for agent in agents for target in plugin.unbound_targets(agent)]:
        fate = "get simulated answers" if simulate else "will fail; bind them in turnstep.toml, or --simulate"
        lines = unbound if simulate else map(plugin._registry.catalog.with_reason, unbound)
        print(f"These targets have no binding, and {fate}:", *lines, sep="\n  ", file=sys.stderr)


def _is_news(record: logging.LogRecord) -> bool:
    """A turn reports its own failure, and Ctrl-C abandons what was running. The SDK's words would only bury that."""
    failed = getattr(record, "__temporal_error_identifier", None) == "ActivityFailure"
    return not failed and ABANDONED not in str(record.msg)
