"""A worker's life: check its settings, wait for Temporal, serve until told to stop, then drain."""

import asyncio
import gc
import logging
import re
import signal
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Literal

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import VersioningBehavior, WorkerDeploymentVersion
from temporalio.envconfig import ClientConfig, ClientConnectConfig
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker, WorkerDeploymentConfig

from turnstep.schemas.config import Config
from turnstep.steps.config.references import ConfigError
from turnstep.steps.config.settings import Settings
from turnstep.steps.hosting.acceptance import accepted
from turnstep.steps.hosting.health import answering_probes
from turnstep.steps.hosting.logs import forward_core_logs
from turnstep.steps.models.named import has_provider

logger = logging.getLogger(__name__)

LONGEST_WAIT_SECONDS = 2
VERSION_BYTES = 255
# Each turn passes Python's first threshold, so collections would walk objects that are about to be freed anyway. The
# others shrink in step, since only a full collection frees a conversation that has left the cache.
GC_THRESHOLDS = (10_000, 2, 2)
ANSWER_TIMEOUT = timedelta(seconds=2)
REFUSALS = {
    RPCStatusCode.NOT_FOUND: "TEMPORAL_NAMESPACE",
    RPCStatusCode.PERMISSION_DENIED: "TEMPORAL_NAMESPACE and TEMPORAL_API_KEY",
    RPCStatusCode.UNAUTHENTICATED: "TEMPORAL_API_KEY",
}
# The SDK gives these failures no type or code, so tests pin its words.
# Failures to connect that no wait can mend:
_HOPELESS = re.compile(r"Unauthenticated|PermissionDenied|Invalid ?(URI|Certificate)|CertificateParse|PrivateKey")
# Temporal going away between a connection and the first poll:
_LOST_AT_START = "Worker validation failed"

Connect = Callable[[], Awaitable[Client]]


def check_settings(settings: Settings, config: Config) -> None:
    """A worker never falls back on a local server or model.

    Name all that is missing at once, since each try may cost a deployment.
    """
    needed = {
        "TEMPORAL_ADDRESS": temporal_connection().get("target_host"),
        "TURNSTEP_MODEL": settings.model,
        "OPENAI_API_KEY (or OPENAI_BASE_URL)": has_provider(settings, config),
    }
    if missing := [name for name, value in needed.items() if not value]:
        raise ConfigError(f"set {' and '.join(missing)}; `turnstep dev` prints the settings for a local stack")
    if not settings.task_queue:
        raise ConfigError("TURNSTEP_TASK_QUEUE is blank")
    if settings.role != "all" and settings.selection_task_queue in (None, settings.task_queue):
        raise ConfigError(
            f"TURNSTEP_ROLE={settings.role} needs a TURNSTEP_SELECTION_TASK_QUEUE other than TURNSTEP_TASK_QUEUE"
        )
    if settings.build_id:
        _check_version(settings.deployment_name, settings.build_id)


def _check_version(name: str, build_id: str) -> None:
    """Temporal would refuse every poll."""
    for variable, value in (("TURNSTEP_DEPLOYMENT_NAME", name), ("TURNSTEP_BUILD_ID", build_id)):
        if value.startswith("__") or len(value.encode()) > VERSION_BYTES:
            raise ConfigError(f"{variable} cannot begin with __, or take more than {VERSION_BYTES} bytes")
    if ":" in name:
        raise ConfigError("TURNSTEP_DEPLOYMENT_NAME cannot hold a colon")


def temporal_connection() -> ClientConnectConfig:
    """What `TEMPORAL_ADDRESS`, its siblings and the chosen profile say."""
    try:
        connection = ClientConfig.load_client_connect_config()
    except (OSError, RuntimeError, ValueError) as error:
        raise ConfigError(f"the TEMPORAL_* settings cannot be used: {error}") from None
    if key := connection.get("api_key"):
        connection["api_key"] = key.strip()  # A secret that was made from a file often ends in a newline.
    return connection


async def run(settings: Settings, connect: Connect, when_ready: Callable[[], None]) -> None:
    """Return once a signal has come and the drain is over."""
    forward_core_logs()
    process = _Process(settings, when_ready)
    async with answering_probes(settings.health_host, settings.health_port, process.why_not_ready):
        await process.live(connect)
    logger.info("Stopped")


class _Process:
    def __init__(self, settings: Settings, when_ready: Callable[[], None]) -> None:
        self._settings, self._when_ready = settings, when_ready
        self._stopping = asyncio.Event()
        self._workers: list[Worker] = []
        self._accepted = False

    async def live(self, connect: Connect) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._stop)
        stopped = asyncio.create_task(self._stopping.wait())
        while not self._stopping.is_set():
            try:
                await self._serve(connect, stopped)
                return
            except RuntimeError as error:
                if not str(error).startswith(_LOST_AT_START):
                    raise
                logger.warning("Waiting for Temporal: %s", error)
                self._workers, self._accepted = [], False

    async def why_not_ready(self) -> str | None:
        if self._stopping.is_set():
            return "draining"
        if not self._workers:
            return "waiting for Temporal"
        if not (self._accepted and all(worker.is_running for worker in self._workers)):
            return "starting"
        try:
            await _describe_namespace(self._workers[0].client)
        except RPCError:
            return "Temporal does not answer"
        return None

    async def _serve(self, connect: Connect, stopped: asyncio.Task[Literal[True]]) -> None:
        connecting = asyncio.create_task(_once_temporal_is_up(connect))
        await asyncio.wait([stopped, connecting], return_when=asyncio.FIRST_COMPLETED)
        if stopped.done():
            connecting.cancel()
            return

        self._workers = [_worker(connecting.result(), queue, self._settings) for queue in _queues(self._settings)]
        running = [asyncio.create_task(worker.run()) for worker in self._workers]
        announcing = asyncio.create_task(self._announce())
        await asyncio.wait([stopped, announcing, *running], return_when=asyncio.FIRST_COMPLETED)
        announcing.cancel()

        if stopped.done():
            logger.info("Draining: running model calls and actions get %g s", self._settings.drain_seconds)
        await asyncio.gather(*map(_drain, self._workers, running))
        await asyncio.wait([announcing])
        for task in (*running, announcing):
            if not task.cancelled():
                task.result()

    def _stop(self) -> None:
        self._stopping.set()
        # A second Ctrl-C ends the process at once. A second SIGTERM does not: supervisors often pass one on twice.
        asyncio.get_running_loop().remove_signal_handler(signal.SIGINT)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    async def _announce(self) -> None:
        """This ends only if a worker is refused."""
        for worker in self._workers:
            await accepted(worker)
        self._accepted = True
        self._when_ready()
        gc.freeze()  # What is loaded by now stays for good. A full collection that walked it would stall turns.
        gc.set_threshold(*GC_THRESHOLDS)
        logger.info("Ready on %s", " and ".join(worker.task_queue for worker in self._workers))
        await asyncio.Future()


async def _once_temporal_is_up(connect: Connect) -> Client:
    wait = 0.1
    while True:
        try:
            client = await connect()
            await _describe_namespace(client)
        except RPCError as error:
            if error.status in REFUSALS:
                raise ConfigError(f"Temporal refused: {error.message} Check {REFUSALS[error.status]}.") from None
            cause = error.message
        except (RuntimeError, ValueError) as error:
            if isinstance(error, ValueError) or _HOPELESS.search(str(error)):
                raise ConfigError(f"cannot connect to Temporal; check the TEMPORAL_* settings: {error}") from None
            cause = str(error)
        else:
            return client
        logger.warning("Waiting for Temporal: %s", cause)
        await asyncio.sleep(wait)
        wait = min(2 * wait, LONGEST_WAIT_SECONDS)


async def _describe_namespace(client: Client) -> None:
    """Unlike gRPC's health check, this needs the credentials and the namespace to be right."""
    request = DescribeNamespaceRequest(namespace=client.namespace)
    await client.workflow_service.describe_namespace(request, timeout=ANSWER_TIMEOUT)


def _queues(settings: Settings) -> list[str]:
    main, selections = settings.task_queue, settings.selection_task_queue or settings.task_queue
    return {"conversations": [main], "selections": [selections], "all": sorted({main, selections})}[settings.role]


def _worker(client: Client, queue: str, settings: Settings) -> Worker:
    deployment = None
    if settings.build_id:
        deployment = WorkerDeploymentConfig(
            WorkerDeploymentVersion(settings.deployment_name, settings.build_id),
            use_worker_versioning=True,
            default_versioning_behavior=VersioningBehavior[settings.versioning.upper()],
        )
    return Worker(
        client,
        task_queue=queue,
        max_concurrent_activities=settings.max_activities,
        max_concurrent_local_activities=settings.max_activities,
        max_concurrent_workflow_tasks=settings.max_workflow_tasks,
        max_cached_workflows=settings.max_cached_workflows,
        graceful_shutdown_timeout=timedelta(seconds=settings.drain_seconds),
        deployment_config=deployment,
    )


async def _drain(worker: Worker, running: asyncio.Task[None]) -> None:
    if worker.is_running:
        await worker.shutdown()
    elif not worker.is_shutdown:  # It is still connecting to MCP servers, and `shutdown` would wait for that.
        running.cancel()
    await asyncio.wait([running])
