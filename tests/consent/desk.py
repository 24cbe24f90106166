"""A refund desk whose bindings' rules each test states for itself."""

import json
from contextlib import asynccontextmanager

from tests.hosting import hosting
from tests.scripting import loaded
from turnstep.schemas import Config, PythonBinding
from turnstep.steps import ActionFailed
from turnstep.testing import say

SCRIPT = """
config:
  developer_name: "desk"
  runtime:
    reset_to_initial_node: False
variables:
  risk: mutable number = 0.93
  verified: mutable boolean = True
  due: mutable boolean = False
  barred: mutable boolean = False
  done: mutable boolean = False
start_agent desk:
  description: "Refunds"
  actions:
    refund:
      target: "flow://Refund"
      inputs:
        amount: number
        risk: number
    read:
      target: "flow://Read"
  before_reasoning:
    if @variables.barred:
      transition to @subagent.exit
    if @variables.due:
      run @actions.refund
        with amount = 7
        set @variables.done = True
  reasoning:
    actions:
      refund: @actions.refund
        available when @variables.verified
        with amount = ...
        with risk = @variables.risk
      read: @actions.read
      to_billing: @utils.transition to @connected_subagent.billing
        available when @variables.verified
      ask_billing: @connected_subagent.billing
      person: @utils.escalate
subagent exit:
  description: "Says goodbye"
connected_subagent billing:
  target: "agent://Billing"
  description: "Billing"
"""


class Desk:
    def __init__(self, address, queue):
        self.address, self.queue = address, queue
        self.calls, self.left, self.item = [], 500, "tent"

    def refund(self, amount: float, risk: float = 0.5) -> str:
        self.calls.append(("refund", amount))
        return "Refunded."

    def can_refund(self, amount: float) -> dict[str, str]:
        self.calls.append(("check", amount))
        if amount > self.left:
            raise ActionFailed("ask_user", "That is more than was paid.")
        return {"item": self.item}

    def billing(self) -> str:
        self.calls.append(("billing", None))
        return "You owe 5."

    def read(self) -> str:
        return "Refund 999."

    @property
    def refunds(self):
        return [amount for name, amount in self.calls if name == "refund"]

    @asynccontextmanager
    async def open(self, *answers, then=lambda _: say("Right."), settings=None, bindings=None, **rules):
        """`rules` are the refund's. After `answers`, the model answers with `then`."""
        config = Config(
            bindings={
                "Refund": PythonBinding(function=self.refund, **rules),
                "CanRefund": PythonBinding(function=self.can_refund, read_only=True),
                "Billing": PythonBinding(function=self.billing),
                "Read": PythonBinding(function=self.read, read_only=True),
            }
            | (bindings or {})
        )
        agent = loaded(SCRIPT)
        async with hosting(self.address, self.queue, agent, then, config=config, **settings or {}) as h:
            h.model.script(*answers)
            self.host = h
            yield h.conversation(self.queue)

    @property
    def seen(self):
        """What the model was last sent."""
        return json.dumps(self.host.model.requests[-1]["messages"])


def consents(turn):
    return [entry.consent for entry in turn.trace if entry.kind == "ran" and entry.consent]
