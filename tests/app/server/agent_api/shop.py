"""An agent as an org would have it, a server before it, and a client's side of a session."""

import itertools
import uuid
from contextlib import asynccontextmanager

from tests.app.server.serving import api_only, echo, events
from tests.app.server.visitors.bank import TOKEN, bearing
from tests.hosting import hosting
from turnstep import agentscript
from turnstep.app.server.agent_api.addresses import PREFIX, TOKEN_PATH
from turnstep.app.server.application import AgentApi
from turnstep.app.server.bodies import Agents
from turnstep.steps import action

SCRIPT = """
config:
  developer_name: "Shop"
system:
  instructions: "SECRET instruction"
  messages:
    welcome: "Hello {!@variables.customer}."
    error: "That broke."
variables:
  customer: linked string
    source: @MessagingEndUser.Name
  RoutableId: linked string
    source: @MessagingSession.Id
  CallId: linked string
    source: @VoiceCall.Id
  language: linked string
    source: @MessagingSession.EndUserLanguage
  verified: mutable boolean = False
  receipt: mutable string = ""
    visibility: "External"
  day: mutable date
    visibility: "External"
  budget: mutable currency
    visibility: "External"
  gift: mutable boolean
    visibility: "External"
  address: mutable object
    visibility: "External"
  sizes: mutable list[number]
    visibility: "External"
  extra: mutable object
    visibility: "External"
start_agent desk:
  description: "Orders"
  actions:
    pay:
      description: "Pay."
      target: "python://pay"
      inputs:
        payee: string
      outputs:
        receipt: string
    refund:
      description: "Refund."
      target: "python://refund"
    look:
      description: "Look."
      target: "python://look"
      include_in_progress_indicator: True
      progress_indicator_message: "Running to the shelf"
      outputs:
        receipt: string
  reasoning:
    instructions: |
      Help.
    actions:
      pay: @actions.pay
        set @variables.receipt = @outputs.receipt
      refund: @actions.refund
      look: @actions.look
        set @variables.receipt = @outputs.receipt
      person: @utils.escalate
      goodbye: @utils.end_session
      survey: @utils.transition to @topic.survey
topic survey:
  description: "A survey"
  reasoning:
    instructions: |
      Thank them.
  after_reasoning:
    transition to @topic.offer
topic offer:
  description: "An offer"
  reasoning:
    instructions: |
      Offer something.
"""
RAN = []
SHELF = {}
"""With an event under "open", a look waits for it."""


@action(confirm=True, question="Pay it?")
async def pay(payee: str) -> dict[str, str]:
    """Pay."""
    RAN.append(payee)
    return {"receipt": "SECRET receipt"}


@action(confirm=True, approver="staff", question="SECRET question")
async def refund() -> dict[str, str]:
    """Refund."""
    RAN.append("refund")
    return {}


@action
async def look() -> dict[str, str]:
    """Look."""
    RAN.append("look")
    if "open" in SHELF:
        await SHELF["open"].wait()
    return {"receipt": "looked"}


@asynccontextmanager
async def replica(client, queue, *, token=TOKEN, **options):
    options = {"agents": Agents(names=["Shop"], default="Shop"), "agent_api": AgentApi()} | options
    async with api_only(client, queue, token=token, **options) as site:
        yield site


def beside(site, **options):
    return replica(site.gateway.connection.client, site.gateway.task_queue, **options)


@asynccontextmanager
async def shop(address):
    agent, queue = agentscript.parse(SCRIPT).agent, f"shop-{uuid.uuid4()}"
    options = {"actions": [pay, refund, look], "worker_settings": {"drafts": True}, "max_turns_per_run": 3}
    async with hosting(address, queue, agent, echo, **options) as host, replica(host.client, queue) as site:
        site.model = host.model
        yield site


def sign_in(site, secret=TOKEN, **options):
    form = {"grant_type": "client_credentials", "client_id": "any", "client_secret": secret}
    return site.http.post(TOKEN_PATH, **{"data": form} | options)


def variables(values):
    return [{"name": name, "type": "Text", "value": value} for name, value in values.items()]


def said(response):
    assert response.status_code == 200, response.text
    return [(each["type"], each["message"]) for each in response.json()["messages"]]


def refused(response):
    return response.status_code, response.json()["message"]


class Session:
    def __init__(self, site, token):
        self.site, self.token, self.id, self.numbers = site, token, None, itertools.count(1)

    def request(self, method, path, site=None, **options):
        return (site or self.site).http.request(method, PREFIX + path, headers=bearing(self.token), **options)

    async def start(self, agent="Shop", site=None, **body):
        body = {"externalSessionKey": str(uuid.uuid4()), "bypassUser": True} | body
        response = await self.request("POST", f"/agents/{agent}/sessions", site, json=body)
        self.id = response.json().get("sessionId", self.id)
        return response

    def body(self, text="hi", variables=None, **message):
        message = {"sequenceId": next(self.numbers), "type": "Text", "text": text} | message
        return {"message": message, "variables": variables}

    def send(self, text="hi", site=None, **message):
        return self.request("POST", f"/sessions/{self.id}/messages", site, json=self.body(text, **message))

    async def ask(self, text="pay"):
        """The Reply that would approve the question which this text leads to."""
        [asked] = (await self.send(text)).json()["messages"]
        return {"text": None, "type": "Reply", "inReplyToMessageId": asked["id"], "reply": asked["confirm"]}

    async def stream(self, text="hi", **message):
        path, body = f"{PREFIX}/sessions/{self.id}/messages/stream", self.body(text, **message)
        async with self.site.http.stream("POST", path, headers=bearing(self.token), json=body) as response:
            async for name, data in events(response):
                yield name, data["message"]

    async def staff(self, method="GET", route="", **body):
        path = f"/v1/conversations/{self.id}{route}"
        response = await self.site.http.request(method, path, headers=bearing(TOKEN), json=body or None)
        assert response.is_success, response.text
        return response.json() if response.content else None
