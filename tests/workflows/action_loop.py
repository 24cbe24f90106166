"""A user's own workflow around the step. Run as a program, it is a worker that a test can kill."""

import asyncio
import sys

from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    from turnstep.schemas import ActionResult, Options, SelectionRequest, UserMessage
    from turnstep.worker import TurnstepPlugin
    from turnstep.workflows import run_action, select_tool


@workflow.defn
class Loop:
    @workflow.run
    async def run(self, options: Options) -> list[ActionResult]:
        results: list[ActionResult] = []
        while not results or results[-1].should_execute_another_action:
            history = [UserMessage(text="Please help."), *(result.event for result in results)]
            selection = await select_tool(SelectionRequest(history=history, content_template="Help.", options=options))
            results.append(await run_action(selection))
        return results


async def serve(address, queue):
    client = await Client.connect(address, plugins=[TurnstepPlugin()])
    await Worker(client, task_queue=queue, workflows=[Loop]).run()


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
