"""One Temporal server, one Valkey and one model, and each contender's worker in a process of its own."""

import asyncio
import itertools
import os
import platform
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil
from temporalio.api.workflowservice.v1 import GetSystemInfoRequest
from temporalio.client import Client, WorkflowHandle
from temporalio.testing import WorkflowEnvironment

from benchmarks.cost import model
from benchmarks.cost.contenders import orders, topics
from turnstep.app.local.programs import program
from turnstep.app.local.temporal import DYNAMIC_CONFIG
from turnstep.schemas import Event
from turnstep.schemas.conversation import TurnResult
from turnstep.worker import Settings, TurnstepPlugin
from turnstep.workflows import ConversationClient

ROOT = Path(__file__).parents[2]
TURNSTEP = str(Path(sys.executable).with_name("turnstep"))
TURN_TIMEOUT_SECONDS = 180
MESSAGE = "Hello, could you please look into my order {} for me?"
# The last three let the router find its embedding model.
INHERITED = ("PATH", "HOME", "HF_", "SSL_")
_numbers = itertools.count(1)


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return float(times.user + times.system)


@dataclass(frozen=True, eq=False)
class Contender:
    """A running worker, and how to talk to it."""

    client: Client
    queue: str
    process: psutil.Process
    kind: str
    turns_kept: int | None = None
    """A peer's window. Unset, it carries its whole history."""
    has_topics: bool = False
    streams: bool = False

    def megabytes(self) -> float:
        return round(float(self.process.memory_info().rss) / 1e6, 1)


@dataclass
class Chat:
    """One conversation, which its first turn starts."""

    contender: Contender
    id: str = field(default_factory=lambda: f"chat-{next(_numbers)}")
    history: Sequence[Event] = ()
    """What a conversation of turnstep's starts from."""
    turns: int = 0
    first_word_at: float = 0
    """When the last reply began to reach its user."""
    _bytes_by_run: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        client, queue = self.contender.client, self.contender.queue
        self._ours = ConversationClient(client, self.id, agent=orders.AGENT, task_queue=queue, history=self.history)
        self._handle: WorkflowHandle[Any, Any] = client.get_workflow_handle(self.id)

    async def turn(self) -> float:
        """The seconds that a turn takes. A wrong reply is an error, so that failing is never a way to be quick."""
        self.turns += 1
        order = f"ord_{self.turns:08}"
        text = (topics.message_of(self.turns) if self.contender.has_topics else MESSAGE).format(order)
        began, self.first_word_at = time.perf_counter(), 0
        async with asyncio.timeout(TURN_TIMEOUT_SECONDS):
            reply = await self._send(text)
        seconds = time.perf_counter() - began
        self.first_word_at = self.first_word_at or began + seconds
        if reply != (text if self.contender.kind == "floor" else model.REPLY.format(order)):
            raise AssertionError(f"{self.contender.queue} answered turn {self.turns} with {reply!r}")
        return seconds

    async def take(self, turns: int) -> list[float]:
        return [await self.turn() for _ in range(turns)]

    async def history_bytes(self) -> int:
        """The server's own count, summed over all runs."""
        run_id = (await self._handle.describe()).run_id
        sizes = {}
        while run_id:
            run = self.contender.client.get_workflow_handle(self.id, run_id=run_id)
            sizes[run_id] = (await run.describe()).raw_description.workflow_execution_info.history_size_bytes
            if run_id in self._bytes_by_run:
                break
            first = await anext(run.fetch_history_events(page_size=1))
            run_id = first.workflow_execution_started_event_attributes.continued_execution_run_id
        self._bytes_by_run |= reversed(sizes.items())
        return sum(self._bytes_by_run.values())

    @property
    def runs(self) -> int:
        """As of the last `history_bytes`."""
        return len(self._bytes_by_run)

    async def _send(self, text: str) -> str:
        contender = self.contender
        if contender.streams:
            async for event in self._ours.stream(text):
                self.first_word_at = self.first_word_at or time.perf_counter()
                reply = event.reply if isinstance(event, TurnResult) else ""
            return reply
        if contender.kind == "turnstep":
            return (await self._ours.send(text)).reply
        if self.turns == 1:
            given = [contender.turns_kept, *[True] * contender.has_topics]
            await contender.client.start_workflow("Chat", args=given, id=self.id, task_queue=contender.queue)
        return str(await self._handle.execute_update("send", text))


@dataclass
class Rig:
    client: Client
    server: psutil.Process
    model: model.Loopback
    folder: Path
    environment: dict[str, str]
    model_url: str
    valkey_url: str
    metrics_url: str
    _exits: ExitStack

    def turnstep(
        self, name: str, topics: orders.Topics | None = None, worker: dict[str, str] | None = None, **settings: Any
    ) -> Contender:
        """The worker that a deployment runs. Another of the same name joins its task queue."""
        config = orders.write_project(self.folder / name, topics, **settings)
        variables = {"TURNSTEP_CONFIG": str(config), "TURNSTEP_MODEL": "loopback", "TURNSTEP_TASK_QUEUE": name}
        variables |= worker or {}
        process, has_topics = self.start(name, [TURNSTEP, "worker"], variables), topics is orders.THREE_TOPICS
        return Contender(self.client, name, process, "turnstep", None, has_topics, "TURNSTEP_CACHE_URL" in variables)

    def other(self, name: str, python: str, module: str, *flags: str, turns_kept: int | None = None) -> Contender:
        command = [python, "-m", f"benchmarks.cost.contenders.{module}", *flags]
        process = self.start(name, command, {"TASK_QUEUE": name, "OPENAI_AGENTS_DISABLE_TRACING": "1"})
        return Contender(self.client, name, process, module, turns_kept, "--topics" in flags)

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def start(self, name: str, command: list[str], variables: dict[str, str]) -> psutil.Process:
        environment = self.environment | {"OPENAI_BASE_URL": f"{self.model_url}/{name}"} | variables
        with self.log(name).open("a") as log:
            process = subprocess.Popen(command, env=environment, cwd=self.folder, stdout=log, stderr=log)
        self._exits.enter_context(process)
        self._exits.callback(process.kill)
        return psutil.Process(process.pid)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


async def circumstances(rig: Rig) -> dict[str, Any]:
    """What a figure depends on."""
    server = await rig.client.workflow_service.get_system_info(GetSystemInfoRequest())
    return {
        "cores": psutil.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "load_average": round(psutil.getloadavg()[1], 1),
        "python": platform.python_version(),
        "temporalio": version("temporalio"),
        "server": server.server_version,
        "server_settings": DYNAMIC_CONFIG,
    }


@asynccontextmanager
async def open_rig() -> AsyncIterator[Rig]:
    """Workers get none of the caller's settings, so nothing can reach a real provider or collector."""
    loopback, valkey_port, metrics_port = model.Loopback(), free_port(), free_port()
    valkey_url = f"redis://127.0.0.1:{valkey_port}"
    options = [f"--metrics-port={metrics_port}", *(f"--dynamic-config-value={setting}" for setting in DYNAMIC_CONFIG)]
    async with (
        await asyncio.start_server(loopback.serve, "127.0.0.1", backlog=1000) as listener,
        await WorkflowEnvironment.start_local(
            plugins=[TurnstepPlugin(settings=Settings.model_construct(cache_url=valkey_url))],
            dev_server_existing_path=str(program("temporal")),
            dev_server_log_level="never",
            dev_server_extra_args=options,
        ) as temporal,
    ):
        [server] = [child for child in psutil.Process().children() if "start-dev" in child.cmdline()]
        environment = {name: value for name, value in os.environ.items() if name.startswith(INHERITED)} | {
            "PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")]),
            "TEMPORAL_ADDRESS": temporal.client.service_client.config.target_host,
            "OPENAI_API_KEY": "unused",
        }
        model_url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        urls = model_url, valkey_url, f"http://127.0.0.1:{metrics_port}/metrics"
        with tempfile.TemporaryDirectory() as folder, ExitStack() as exits:
            rig = Rig(temporal.client, server, loopback, Path(folder), environment, *urls, exits)
            valkey = [str(program("valkey-server")), "--bind", "127.0.0.1", "--port", str(valkey_port), "--save", ""]
            rig.start("valkey", valkey, {})
            try:
                yield rig
            except Exception as error:
                for log in Path(folder).glob("*.log"):  # noqa: ASYNC240
                    error.add_note(f"--- {log.name}\n{log.read_text()[-2000:]}")
                raise
