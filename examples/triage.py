"""Ticket triage: one soft decision inside an ordinary workflow. Run it with `python triage.py "TICKET TEXT"`."""

import asyncio
import sys
import uuid
from typing import Literal

from temporalio import workflow
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.worker import Worker

from turnstep.schemas import Options, SelectionRequest, UserMessage
from turnstep.steps import action
from turnstep.worker import TurnstepPlugin
from turnstep.workflows import run_action, select_tool


@action(examples=["Nobody can log in"])
def page_on_call(severity: Literal["high", "critical"]) -> str:
    """Wake the engineer on call, for an outage or a loss of data."""
    return f"Paged the engineer on call ({severity})."


@action(examples=["I was charged twice"])
def assign_to_team(team: Literal["billing", "accounts", "product"]) -> str:
    """Queue a ticket that can wait for the team that owns its subject."""
    return f"Assigned to {team}."


@workflow.defn
class Triage:
    @workflow.run
    async def run(self, ticket: str) -> str:
        request = SelectionRequest(
            history=[UserMessage(text=ticket)],
            content_template="Triage this support ticket. Today is {{ day }}.",
            inputs={"day": f"{workflow.now():%A}"},
            options=Options(disabled_action_ids=["send_message"]),  # no chat: the model must pick an action
        )
        result = await run_action(await select_tool(request))
        return f"Needs a person: {result.text}" if result.failure else result.text


PLUGIN = TurnstepPlugin(modules={"triage": [page_on_call, assign_to_team]})


async def main(ticket: str) -> None:
    client = await Client.connect(**ClientConfig.load_client_connect_config(), plugins=[PLUGIN])
    async with Worker(client, task_queue="triage", workflows=[Triage]):
        print(await client.execute_workflow(Triage.run, ticket, id=f"triage-{uuid.uuid4()}", task_queue="triage"))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
