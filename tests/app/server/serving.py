"""The HTTP server on a loopback port of the test's own process, and an agent for it to serve."""

import json
import socket
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx2

from tests.hosting import hosting
from turnstep import agentscript
from turnstep.app.connection import Connection
from turnstep.app.server.application import serving
from turnstep.app.server.bodies import Agents
from turnstep.app.server.gateway import Gateway
from turnstep.steps import action
from turnstep.steps.config.settings import Settings
from turnstep.testing import ScriptedModel, say

UI_URL = "http://127.0.0.1:8233"
SCRIPT = """
config:
  developer_name: "bank"
system:
  instructions: "You work at a bank."
  messages:
    welcome: "Hello."
    error: "That broke."
variables:
  receipt: mutable string = ""
  verified: mutable boolean = False
  notes: mutable object = {}
start_agent desk:
  description: "Payments"
  actions:
    pay:
      description: "Pay someone."
      target: "python://pay"
      require_user_confirmation: True
      inputs:
        payee: string
      outputs:
        receipt: string
  reasoning:
    instructions: |
      Help with payments. Last receipt: {!@variables.receipt}
    actions:
      pay: @actions.pay
        set @variables.receipt = @outputs.receipt
      close_account: @utils.end_session
        available when @variables.verified
      person: @utils.escalate
"""


@action
async def pay(payee: str) -> dict[str, str]:
    """Pay someone."""
    return {"receipt": f"paid {payee}"}


def echo(request):
    return say(f"re {request['messages'][-1]['content']}")


@dataclass
class Site:
    url: str
    http: httpx2.AsyncClient
    gateway: Gateway
    model: ScriptedModel | None = None


@asynccontextmanager
async def api_only(client, queue, *, token=None, visitors=None, agent_api=None, port=0, **options):
    """A server with no worker of its own. `options` are the gateway's."""
    connection = Connection(client, Settings(ui_url=UI_URL))
    gateway = Gateway(connection, queue, **{"agents": Agents(names=["bank"], default="bank")} | options)
    with socket.create_server(("127.0.0.1", port)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with (
            httpx2.AsyncClient(base_url=url, timeout=60, trust_env=False) as http,
            serving(gateway, listener, token, visitors, agent_api),
        ):
            yield Site(url, http, gateway)


@asynccontextmanager
async def served(address, queue, *, settings=None, **options):
    """A server and a worker, whose model echoes the user unless it is scripted. `settings` are the agent's."""
    agent = agentscript.parse(SCRIPT).agent
    async with (
        hosting(address, queue, agent, echo, actions=[pay], **settings or {}) as host,
        api_only(host.client, queue, **options) as site,
    ):
        site.model = host.model
        yield site


async def events(response):
    """A stream's events, as names with their data."""
    assert response.headers["content-type"].startswith("text/event-stream")
    async for line in response.aiter_lines():
        field, _, value = line.partition(": ")
        if field == "event":
            name = value
        elif field == "data":
            yield name, json.loads(value)


def problem(response):
    return response.status_code, response.json().get("kind")
