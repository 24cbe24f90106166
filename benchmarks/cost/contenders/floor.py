"""The floor: what Temporal itself costs for a turn of three activities that do nothing."""

import asyncio
import os
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker


@activity.defn
async def nothing() -> None:
    pass


@workflow.defn(sandboxed=False)
class Chat:
    @workflow.run
    async def run(self, turns_kept: int | None) -> None:
        await workflow.wait_condition(lambda: False)

    @workflow.update
    async def send(self, text: str) -> str:
        for _ in range(3):
            await workflow.execute_activity(nothing, start_to_close_timeout=timedelta(seconds=10))
        return text


async def main() -> None:
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"])
    await Worker(client, task_queue=os.environ["TASK_QUEUE"], workflows=[Chat], activities=[nothing]).run()


if __name__ == "__main__":
    asyncio.run(main())
