"""Temporal on a file, Valkey and the workers, each a process that can be killed and started again."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError

from turnstep.app.local.programs import program
from turnstep.app.local.temporal import DYNAMIC_CONFIG

HOST = "127.0.0.1"
CONFIG = Path(__file__).parent / "project" / "turnstep.toml"
DATABASE = "temporal.db"
START_SECONDS = 180


async def until(condition: Callable[[], object]) -> None:
    while not condition():  # noqa: ASYNC110 - these are files, processes and other threads
        await asyncio.sleep(0.02)


@dataclass
class Process:
    popen: subprocess.Popen[bytes]
    log: Path
    sent: signal.Signals | None = None

    def send(self, number: signal.Signals) -> None:
        self.sent = number
        self.popen.send_signal(number)

    def has_exited(self) -> bool:
        return self.popen.poll() is not None

    def has_crashed(self) -> bool:
        """It exited unasked, or failed to drain."""
        expected = {None: None, signal.SIGTERM: 0, signal.SIGKILL: -signal.SIGKILL}[self.sent]
        return self.popen.poll() not in (None, expected)


class Cluster:
    client: Client

    def __init__(self, folder: Path, environment: Mapping[str, str]) -> None:
        self.folder = folder
        self.processes: list[Process] = []
        self.workers: list[Process] = []
        self._temporal_port, self._valkey_port, self._metrics_port, self._server_port = _free_ports(4)
        self.metrics_url = f"http://{HOST}:{self._metrics_port}/metrics"
        # None of the caller's settings are passed on, so nothing can reach a real provider or collector.
        self._environment = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            "HOME": str(folder),
            "TEMPORAL_ADDRESS": f"{HOST}:{self._temporal_port}",
            "TURNSTEP_CACHE_URL": f"redis://{HOST}:{self._valkey_port}",
            "TURNSTEP_CONFIG": str(CONFIG),
            **environment,
        }

    async def start_temporal(self) -> None:
        self.temporal = self._start(
            "temporal",
            [
                *(program("temporal"), "server", "start-dev", "--headless", f"--db-filename={DATABASE}"),
                # A commit then outlives the process, which is all that dies here, without waiting for the disk.
                *("--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=NORMAL"),
                *(f"--ip={HOST}", f"--port={self._temporal_port}", f"--metrics-port={self._metrics_port}"),
                *(f"--dynamic-config-value={setting}" for setting in DYNAMIC_CONFIG),
            ],
        )
        async with asyncio.timeout(START_SECONDS):
            while not self.temporal.has_exited():
                with suppress(RuntimeError, RPCError):
                    probe = await self._connect()
                    await probe.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace="default"))
                    return
                await asyncio.sleep(0.1)
        raise RuntimeError(f"Temporal did not start; see {self.temporal.log}")

    def start_valkey(self) -> None:
        options = ["--bind", HOST, "--port", str(self._valkey_port), "--save", ""]
        self.valkey = self._start("valkey", [program("valkey-server"), *options])

    def start_worker(self) -> None:
        self.workers.append(self._start("worker", [sys.executable, "-m", "turnstep.worker"]))

    async def start_server(self) -> str:
        """Return its address."""
        command = [Path(sys.executable).with_name("turnstep"), "serve", f"--port={self._server_port}"]
        self.server = self._start("server", command)
        async with asyncio.timeout(START_SECONDS):
            await until(lambda: b"Chat at" in self.server.log.read_bytes())
        return f"http://{HOST}:{self._server_port}"

    def stop(self, worker: Process, number: signal.Signals) -> None:
        worker.send(number)
        self.workers.remove(worker)

    def replace(self, worker: Process, number: signal.Signals) -> None:
        """As in Kubernetes, the new worker starts while the old one drains."""
        self.replace_all([worker], number)

    def replace_all(self, workers: Sequence[Process], number: signal.Signals) -> None:
        """All get the signal at once, before any new one starts."""
        for worker in workers:
            self.stop(worker, number)
        for _ in workers:
            self.start_worker()

    async def ready_workers(self, at_least: int) -> list[Process]:
        def ready() -> list[Process]:
            return [worker for worker in self.workers if b"Ready on" in worker.log.read_bytes()]

        async with asyncio.timeout(START_SECONDS):
            await until(lambda: len(ready()) >= at_least or any(map(Process.has_exited, self.workers)))
        for worker in filter(Process.has_exited, self.workers):
            raise RuntimeError(f"a worker exited unasked; see {worker.log}")
        return ready()

    async def _connect(self) -> Client:
        return await Client.connect(f"{HOST}:{self._temporal_port}", data_converter=pydantic_data_converter)

    def _start(self, name: str, command: Sequence[str | Path]) -> Process:
        log = self.folder / f"{len(self.processes):03}-{name}.log"
        with log.open("wb") as output:
            popen = subprocess.Popen(command, cwd=self.folder, env=self._environment, stdout=output, stderr=output)
        self.processes.append(Process(popen, log))
        return self.processes[-1]


@asynccontextmanager
async def open_cluster(folder: Path, environment: Mapping[str, str], workers: int = 2) -> AsyncIterator[Cluster]:
    """`folder` gets the database and the logs, and `environment` goes to the workers."""
    cluster = Cluster(folder, environment)
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=None)))  # or the SDK prints each of its retries
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # so that no process is left behind
    try:
        cluster.start_valkey()
        await cluster.start_temporal()
        for _ in range(workers):
            cluster.start_worker()
        cluster.client = await cluster._connect()
        await cluster.ready_workers(workers)
        yield cluster
    finally:
        for process in cluster.processes:
            process.popen.kill()
            process.popen.wait()


def _free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]
