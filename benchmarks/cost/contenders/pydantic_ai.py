"""The worker for Pydantic AI."""

import asyncio
import os

from pydantic_ai.durable_exec.temporal import PydanticAIPlugin
from temporalio.client import Client
from temporalio.worker import Worker

from benchmarks.cost.contenders.pydantic_ai_chat import Chat


async def main() -> None:
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], plugins=[PydanticAIPlugin()])
    await Worker(client, task_queue=os.environ["TASK_QUEUE"], workflows=[Chat]).run()


if __name__ == "__main__":
    asyncio.run(main())
