"""What `turnstep serve` does: choose the agents and the queue, host a worker if need be, and listen."""

import asyncio
import hashlib
import logging
import os
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from turnstep import agentscript
from turnstep.app.connection import connected, hosting, plugin_for, report_unbound
from turnstep.app.local.stack import has_temporal_address
from turnstep.app.project.hosted import Hosted, config_file, hosted_by_default, hosted_script
from turnstep.app.project.layout import Project
from turnstep.app.project.scripts import Scripts, script_named
from turnstep.app.running import CommandError
from turnstep.app.server.agent_api.addresses import base_url
from turnstep.app.server.agent_api.routes import ratings
from turnstep.app.server.application import AgentApi, Visitors, serving
from turnstep.app.server.bodies import Agents
from turnstep.app.server.gateway import Gateway
from turnstep.app.server.origins import is_loopback, origin_of
from turnstep.app.server.visitors.limits import MESSAGES_PER_MINUTE
from turnstep.schemas.names import suggestion
from turnstep.steps.config.file import load_config
from turnstep.steps.config.settings import read_settings
from turnstep.steps.telemetry.exporting import start_exporting
from turnstep.worker import TurnstepPlugin


async def launch(
    file: Path | None,
    agent: str | None,
    simulate: bool,
    host: str,
    port: int,
    timeout: float,
    origins: Sequence[str] = (),
    visitor_messages: int = MESSAGES_PER_MINUTE,
    agent_api: bool = False,
    public_url: str | None = None,
) -> None:
    terms = _agent_api(agent_api, public_url)
    visitors = Visitors(frozenset(map(_origin, origins)), visitor_messages)
    token = os.environ.get("TURNSTEP_SERVE_TOKEN", "").strip() or None
    if not token and not is_loopback(host):
        raise CommandError(f'--host "{host}" can be reached from other machines; set TURNSTEP_SERVE_TOKEN to a secret')
    if file or not has_temporal_address():
        os.environ.setdefault("TURNSTEP_DRAFTS", "true")  # A reader may come in the middle of a turn.
        plugin, agents, queue = _hosted(file, agent, simulate)
    elif simulate:
        raise CommandError("--simulate needs a FILE, since a deployment's workers run their own actions")
    else:
        names = [agent] if agent else [found.name for found in _configured().agents]
        plugin, agents, queue = None, _agents(names, agent), read_settings().task_queue

    start_exporting()
    with _listen(host, port) as listener, suppress(asyncio.CancelledError):
        async with (
            hosting(plugin, queue) if plugin else connected() as connection,
            serving(Gateway(connection, queue, agents, timeout), listener, token, visitors, terms),
        ):
            if plugin:
                report_unbound(plugin, [each.name for each in plugin._declared_agents], simulate=simulate)
            url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
            print(f'Serving {", ".join(agents.names) or "agents"} from task queue "{queue}".', file=sys.stderr)
            if terms:
                print(f"The Agent API is at {terms.public_url or url}, and an agent's id is its name.", file=sys.stderr)
            print(f"Chat at {url}/ or read the API at {url}/openapi.json. Ctrl-C stops.", file=sys.stderr)
            await asyncio.Event().wait()


def _hosted(file: Path | None, default: str | None, simulate: bool) -> tuple[TurnstepPlugin, Agents, str]:
    """A worker's plugin, its agents, and a queue that no deployment or other project polls."""
    if file:
        file = script_named(file)
        hosted, folder = hosted_script(file, agentscript.load(file)), file.parent
    else:
        hosted = _configured()
        folder = hosted.config.folder
    plugin = plugin_for(hosted, simulate=simulate)
    if not (names := [agent.name for agent in hosted.agents]):
        raise CommandError(
            "there is no agent to serve; give a FILE, run `turnstep init`, or set TEMPORAL_ADDRESS to use a deployment"
        )
    if default and default not in names and (project := Project.around(folder)):
        default = Scripts(project).find(default).name
    if default and default not in names:
        raise CommandError(f'--agent: there is no agent "{default}"{suggestion(default, names)}')
    place = hashlib.sha256(bytes(folder.resolve())).hexdigest()[:8]
    return plugin, _agents(names, default), f"turnstep-serve-{names[0][:80]}-{place}"


def _configured() -> Hosted:
    return hosted_by_default(load_config(config_file()))


def _agents(names: list[str], default: str | None) -> Agents:
    return Agents(names=names, default=default or (names[0] if len(names) == 1 else None))


def _agent_api(wanted: bool, public_url: str | None) -> AgentApi | None:
    if not wanted:
        if public_url:
            raise CommandError("--public-url is the address that the Agent API gives its clients; add --agent-api")
        return None
    try:
        terms = AgentApi(base_url(public_url) if public_url else None)
    except ValueError as error:
        raise CommandError(f'--public-url "{public_url}" {error}') from None
    ratings.setLevel(logging.INFO)
    if not ratings.hasHandlers():  # Python would then print only warnings.
        ratings.addHandler(logging.StreamHandler())
    return terms


def _origin(typed: str) -> str:
    try:
        return origin_of(typed)
    except ValueError as error:
        raise CommandError(f'--allow-origin "{typed}" {error}') from None


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise CommandError(f"cannot listen: {error.strerror}; choose another --host or --port") from None
