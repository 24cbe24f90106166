"""Temporal's development server, with its UI and its data in a file."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from datetime import timedelta

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, UpdateNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError

from turnstep.app.local.background import in_background
from turnstep.app.local.folder import cache_folder
from turnstep.app.local.programs import program
from turnstep.app.local.shared_server import HOST, Launch, SharedServer

NAMESPACE = "default"
RETENTION = timedelta(days=30)
PATIENCE = timedelta(seconds=5)
SEARCH_ATTRIBUTES = ("TurnstepAgent", "TurnstepTopic", "TurnstepStatus")
DYNAMIC_CONFIG = (
    # At the stock rate the server adds about 50 ms to every task.
    "history.transferProcessorMaxPollRPS=10000",
    "system.enableActivityEagerExecution=true",
)


@contextlib.asynccontextmanager
async def local_temporal(port: int, ui_port: int) -> AsyncIterator[tuple[str, str]]:
    """The server's address and the URL of its UI."""
    temporal = await asyncio.wrap_future(in_background(lambda: program("temporal")))

    def launch(ports: list[int]) -> Launch:
        return Launch(
            [
                *(temporal, "server", "start-dev", f"--ip={HOST}", f"--port={ports[0]}", f"--ui-port={ports[1]}"),
                f"--db-filename={cache_folder('temporal') / 'temporal.db'}",
                *(f"--search-attribute={name}=Keyword" for name in SEARCH_ATTRIBUTES),
                *(f"--dynamic-config-value={setting}" for setting in DYNAMIC_CONFIG),
            ],
            {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")},
        )

    async with SharedServer("temporal", [port, ui_port], launch, _is_ready).use() as ports:
        yield f"{HOST}:{ports[0]}", f"http://{HOST}:{ports[1]}"


async def _is_ready(ports: list[int]) -> bool:
    """Ready means that both ports answer and the namespace keeps closed runs, for which there is no flag."""
    try:
        for port in ports:
            _, writer = await asyncio.open_connection(HOST, port)
            writer.close()
        service = (await Client.connect(f"{HOST}:{ports[0]}")).workflow_service
        namespace = await service.describe_namespace(DescribeNamespaceRequest(namespace=NAMESPACE), timeout=PATIENCE)
        if namespace.config.workflow_execution_retention_ttl.ToTimedelta() < RETENTION:
            update = UpdateNamespaceRequest(namespace=NAMESPACE)
            update.config.workflow_execution_retention_ttl.FromTimedelta(RETENTION)
            await service.update_namespace(update, timeout=PATIENCE)
    except (OSError, RuntimeError, RPCError):
        return False
    return True
