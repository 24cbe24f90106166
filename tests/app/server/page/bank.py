"""The agents behind the page's tests, on a real worker."""

import asyncio
from contextlib import asynccontextmanager

from temporalio.client import Client
from temporalio.worker import Worker

from tests.app.server.serving import echo, pay
from turnstep import agentscript
from turnstep.schemas import Config, PythonBinding
from turnstep.schemas.config import AgentSettings
from turnstep.steps import action
from turnstep.testing import ScriptedModel
from turnstep.worker import TurnstepPlugin

SCRIPT = """
config:
  developer_name: "NAME"
system:
  instructions: "You work at a bank."
  messages:
    welcome: "Hello."
    error: "That broke."
variables:
  receipt: mutable string = ""
  verified: mutable boolean = False
  account: mutable integer = 0
  rate: mutable number = 0
  due: mutable date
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
    lend:
      description: "Lend to an account."
      target: "python://lend"
      inputs:
        account: integer
    search:
      description: "Search the archive."
      target: "python://search"
    audit:
      description: "Audit the account."
      target: "python://audit"
  before_reasoning:
    if @system_variables.user_input == "Am I late?" and @variables.due < 1:
      set @variables.verified = False
  reasoning:
    instructions: |
      Help with payments. Last receipt: {!@variables.receipt}
    actions:
      pay: @actions.pay
        set @variables.receipt = @outputs.receipt
      lend: @actions.lend
      search: @actions.search
      audit: @actions.audit
      close_account: @utils.end_session
        available when @variables.verified
      person: @utils.escalate
"""
AGENTS = {"bank": {}, "kiosk": {"confirm_seconds": 0.5, "max_turns_per_run": 1}}
finish = asyncio.Event()
"""`search` and `audit` take until this is set."""


@action
async def lend(account: int) -> dict[str, int]:
    """Lend to an account."""
    return {"credited": account}


@action
async def search() -> dict[str, str]:
    """Search the archive."""
    await finish.wait()
    return {"found": "x" * 5000}


@action
async def audit() -> dict[str, int]:
    """Audit the account."""
    await finish.wait()
    return {"faults": 0}


@asynccontextmanager
async def working(address, queue, *, search_attributes=True):
    """A worker's client and its model, which echoes the user unless it is scripted."""
    bindings = {
        "lend": PythonBinding(function=lend, confirm=True, approver="staff", question="Lend to {!@inputs.account}?"),
        "audit": PythonBinding(function=audit, background=True),
    }
    tables = {name: AgentSettings(cache_variants=0, **settings) for name, settings in AGENTS.items()}
    with ScriptedModel(echo) as model:
        plugin = TurnstepPlugin(
            agents=[agentscript.parse(SCRIPT.replace("NAME", name)).agent for name in AGENTS],
            modules={"test": [pay, search]},
            config=Config(bindings=bindings, agent=tables),
            settings=model.settings.model_copy(update={"search_attributes": search_attributes}),
        )
        client = await Client.connect(address, plugins=[plugin])
        async with Worker(client, task_queue=queue):
            yield client, model
