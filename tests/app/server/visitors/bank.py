"""An agent with a marked secret in every place that a visitor must not see, and a server before it."""

import uuid
from contextlib import asynccontextmanager
from dataclasses import dataclass

from tests.app.server.serving import Site, api_only, echo
from tests.hosting import hosting
from turnstep import agentscript
from turnstep.app.server.application import AgentApi, Visitors
from turnstep.app.server.bodies import Agents
from turnstep.steps import action

TOKEN = "s3cret"
SHOP = "https://shop.example"
SCRIPT = """
config:
  developer_name: "secret_agent"
system:
  instructions: "SECRET system instruction"
  messages:
    welcome: "Hello."
    error: "That broke."
variables:
  receipt: mutable string = "SECRET default"
start_agent secret_topic:
  description: "SECRET description"
  actions:
    secret_pay:
      description: "Pay."
      target: "python://secret_pay"
      inputs:
        payee: string
      outputs:
        receipt: string
    secret_refund:
      description: "Refund."
      target: "python://secret_refund"
      inputs:
        payee: string
  reasoning:
    instructions: |
      SECRET instruction {!@variables.receipt}
    actions:
      secret_pay: @actions.secret_pay
        set @variables.receipt = @outputs.receipt
      secret_refund: @actions.secret_refund
      secret_person: @utils.escalate
"""


@action(confirm=True, question="Pay it?")
async def secret_pay(payee: str) -> dict[str, str]:
    """Pay."""
    return {"receipt": f"SECRET output for {payee}"}


@action(confirm=True, approver="staff", question="SECRET question about {!@inputs.payee}")
async def secret_refund(payee: str) -> dict[str, str]:
    """Refund."""
    return {}


def bearing(token):
    return {"Authorization": f"Bearer {token}"}


@dataclass
class Visit:
    """One conversation. `site.http` is the staff's."""

    site: Site
    id: str
    token: str = ""

    @property
    def path(self):
        return f"/v1/conversations/{self.id}"

    def request(self, method, route="", headers=None, **options):
        headers = bearing(self.token) | (headers or {})
        return self.site.http.request(method, self.path + route, headers=headers, **options)

    def send(self, text="hi", key=None, wait=True, **body):
        headers = {"Idempotency-Key": key} if key else {}
        return self.request("POST", "/messages", headers, params={"wait": wait}, json={"text": text, **body})

    def stream(self, route="/events"):
        return self.site.http.stream("GET", self.path + route, headers=bearing(self.token))

    async def as_staff(self, route=""):
        return (await self.site.http.get(self.path + route)).json()


async def visit(site, conversation_id=None, **lifetime):
    made = Visit(site, conversation_id or f"test-{uuid.uuid4()}")
    made.token = (await site.http.post(f"{made.path}/visitor-token", json=lifetime)).json()["token"]
    return made


@asynccontextmanager
async def replica(client, queue, *, token=TOKEN, messages_per_minute=1000, **options):
    visitors = Visitors(frozenset([SHOP]), messages_per_minute)
    options = {"agents": Agents(names=["secret_agent"], default="secret_agent"), "agent_api": AgentApi()} | options
    async with api_only(client, queue, token=token, visitors=visitors, **options) as site:
        site.http.headers.update(bearing(token) if token else {})
        yield site


@asynccontextmanager
async def bank(address, **settings):
    agent, queue = agentscript.parse(SCRIPT).agent, f"secret-queue-{uuid.uuid4()}"
    async with (
        hosting(
            address,
            queue,
            agent,
            echo,
            actions=[secret_pay, secret_refund],
            worker_settings={"drafts": True},
            **settings,
        ) as host,
        replica(host.client, queue) as site,
    ):
        site.model = host.model
        yield site


def beside(site, **options):
    """Another replica on the same task queue."""
    return replica(site.gateway.connection.client, site.gateway.task_queue, **options)
