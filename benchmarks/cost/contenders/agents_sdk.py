"""The worker for the OpenAI Agents SDK. With `--local`, model calls are local activities."""

import asyncio
import os
import sys
from datetime import timedelta

from agents import OpenAIProvider, set_tracing_disabled
from openai import AsyncOpenAI
from temporalio import activity
from temporalio.client import Client
from temporalio.openai_agents import ModelActivityParameters, OpenAIAgentsPlugin
from temporalio.worker import Worker

from benchmarks.cost.contenders.agents_sdk_chat import Chat
from benchmarks.cost.contenders.tools import TOOLS


async def main() -> None:
    set_tracing_disabled(True)
    plugin = OpenAIAgentsPlugin(
        model_params=ModelActivityParameters(
            start_to_close_timeout=timedelta(seconds=30), use_local_activity="--local" in sys.argv
        ),
        model_provider=OpenAIProvider(openai_client=AsyncOpenAI(max_retries=0), use_responses=False),
        add_temporal_spans=False,
    )
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], plugins=[plugin])
    activities = [activity.defn(tool) for tool in TOOLS]
    await Worker(client, task_queue=os.environ["TASK_QUEUE"], workflows=[Chat], activities=activities).run()


if __name__ == "__main__":
    asyncio.run(main())
