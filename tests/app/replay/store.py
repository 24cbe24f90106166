"""A shop, and conversations with it that really took place."""

import json
from pathlib import Path

from tests.hosting import hosting
from tests.scripting import loaded
from turnstep.steps import load_config
from turnstep.testing import call, say

SCRIPT = """\
config:
  developer_name: "store"
system:
  messages:
    welcome: "Hello."
variables:
  total: mutable number = 0
  member: mutable boolean = False
  currency: mutable string = "EUR"
start_agent desk:
  description: "The desk"
  reasoning:
    actions:
      to_orders: @utils.transition to @subagent.orders
subagent orders:
  description: "Orders"
  actions:
    look_up:
      description: "Finds an order"
      target: "flow://LookUp"
      inputs:
        order: string
      outputs:
        total: number
        note: string
    refund:
      target: "flow://Refund"
      inputs:
        amount: number
        reason: string
    cancel:
      target: "flow://Cancel"
  reasoning:
    instructions: ->
      | Help with orders.
    actions:
      look_up: @actions.look_up
        set @variables.total = @outputs.total
      refund: @actions.refund
        available when @variables.total > 0
        with amount = @variables.total
        with reason = ...
        transition to @subagent.thanks
      cancel: @actions.cancel
      person: @utils.escalate
subagent thanks:
  description: "Thanks"
subagent survey:
  description: "Survey"
"""
CONFIG = """\
[bindings.LookUp]
kind = "python"
function = "tests.app.replay.store:look_up"
read_only = true

[bindings.Refund]
kind = "python"
function = "tests.app.replay.store:refund"
confirm = "@inputs.amount > 100"

[bindings.Cancel]
kind = "python"
function = "tests.app.replay.store:cancel"
"""
ODD = 'Order #7, "1e5"\n\tno: true ' + "é👋" * 900
ran = []


def look_up(order: str) -> dict:
    ran.append(order)
    return {"total": int(order), "note": ODD}


def refund(amount: float, reason: str = "") -> str:
    ran.append(amount)
    return "Refunded."


def cancel() -> None:
    ran.append("cancel")


def write_project(folder, script=SCRIPT, config=CONFIG):
    (folder / "store.agent").write_text(script)
    (folder / "turnstep.toml").write_text(config)


def shop(address, queue, folder, script=SCRIPT, config=CONFIG, **settings):
    write_project(folder, script, config)
    return hosting(address, queue, loaded(script), config=load_config(folder / "turnstep.toml"), **settings)


async def buy(host, order, conversation_id=None):
    """Two turns, or three if the refund needs a yes."""
    chat = host.conversation(conversation_id)
    host.model.script(call("to_orders"), call("look_up", order=str(order)), say("Found."))
    await chat.send(f"Find {order}")
    host.model.script(call("to_orders"), call("refund", reason="late"), say("Thanks."))
    if (await chat.send("Refund it")).confirmation:
        await chat.send("Yes")
    return chat


def export(runs, folder):
    Path(folder).mkdir(exist_ok=True)
    for run in runs:
        Path(folder, f"{run.run_id}.json").write_text(json.dumps(run.to_json_dict()))
