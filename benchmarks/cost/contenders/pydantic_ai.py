"""The worker for Pydantic AI. With `--topics`, it serves the agent with three topics."""

import asyncio
import os
import sys

from pydantic_ai.durable_exec.temporal import PydanticAIPlugin
from temporalio.client import Client
from temporalio.worker import Worker

from benchmarks.cost.contenders.pydantic_ai_chat import Chat
from benchmarks.cost.contenders.pydantic_ai_topics import TopicsChat


async def main() -> None:
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], plugins=[PydanticAIPlugin()])
    chat = TopicsChat if "--topics" in sys.argv else Chat
    await Worker(client, task_queue=os.environ["TASK_QUEUE"], workflows=[chat]).run()


if __name__ == "__main__":
    asyncio.run(main())
