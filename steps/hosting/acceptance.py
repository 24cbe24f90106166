"""When a worker has been accepted.

The SDK says that a worker is running before it has checked anything, and for a minute it hides that Temporal refuses
the worker's polls. So Temporal is asked whether it has taken one.
"""

import asyncio
from contextlib import suppress

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from turnstep.steps.config.references import ConfigError

# A worker that lasts this long is accepted even if Temporal does not list it, since the SDK would have given up.
PROOF_SECONDS = 90
LONGEST_WAIT_SECONDS = 1


async def accepted(worker: Worker) -> None:
    while not worker.is_running:  # noqa: ASYNC110 - the SDK has no event for it
        await asyncio.sleep(0.01)
    with suppress(TimeoutError):
        async with asyncio.timeout(PROOF_SECONDS):
            wait = 0.02
            while not await _is_polling(worker):
                await asyncio.sleep(wait)
                wait = min(2 * wait, LONGEST_WAIT_SECONDS)


async def pollers(client: Client, queue: str) -> list[str]:
    """The identities that have polled for activities lately, as every worker of ours does, whatever its role."""
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    )
    return [poller.identity for poller in (await client.workflow_service.describe_task_queue(request)).pollers]


async def _is_polling(worker: Worker) -> bool:
    try:
        return worker.client.identity in await pollers(worker.client, worker.task_queue)
    except RPCError as error:
        if error.status == RPCStatusCode.INVALID_ARGUMENT:
            raise ConfigError(f"Temporal refuses the name of a task queue: {error.message}") from None
        return False
