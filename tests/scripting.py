"""Small scripts for the loader's and the checker's tests."""

from textwrap import dedent, indent

from turnstep.agentscript import parse

SHOP = """\
config:
  developer_name: "shop"
system:
  instructions: "Serve {!@variables.customer}. 你好 👋"
  messages:
    welcome: "Hello"
    error: "Sorry"
variables:
  customer: linked string
    source: @MessagingSession.ContactId
  total: mutable number = -1.5
  paid: mutable boolean = False
start_agent desk:
  description: "Works out what the customer wants"
  reasoning:
    actions:
      to_orders: @utils.transition to @subagent.orders
subagent orders:
  description: "Tracks parcels and takes payments"
  actions:
    get_order:
      description: "Finds what is owed on one purchase"
      target: "flow://GetOrder"
      inputs:
        order_id: string
          description: "As printed on the receipt"
      outputs:
        total: number
  reasoning:
    instructions: ->
      # The balance comes first.
      if @variables.total > 0 and not @variables.paid:
        | They owe {!max(@variables.total, 0)}.
          Offer to take payment.

          Be brief.
      else:
        | Look the order up with {!@actions.look_up}.
    actions:
      look_up: @actions.get_order
        available when not @variables.paid
        with order_id = ...
        set @variables.total = @outputs.total
        set @variables.paid = @outputs.total == 0
"""

DECLARATIONS = """\
variables:
  a: mutable object
  b: mutable object
  length: mutable number
  fixed: string = "x"
  host: linked string
    source: @MessagingSession.Id
knowledge:
  citations_url: "https://docs.example"
subagent other:
  description: "Another topic"
connected_subagent remote:
  target: "agent://Remote"
  inputs:
    query: string
start_agent main:
  actions:
    fetch:
      target: "flow://Fetch"
      inputs:
        key: string
        "Input:page": number = 1
      outputs:
        found: object
    log:
      target: "flow://Log"
      outputs:
        entry: string
"""


def under(heading, body):
    """A script with the usual declarations, whose start topic has `body` under `heading`."""
    margin = " " * (len(heading.split("\n")[-1]) - len(heading.split("\n")[-1].lstrip()) + 2)
    return f"{DECLARATIONS}{heading}\n{indent(dedent(body).strip(chr(10)), margin)}\n"


def with_instructions(body):
    return under("  reasoning:\n    instructions: ->", body)


def with_tools(body):
    return under("  reasoning:\n    actions:", body)


def loaded(text):
    script = parse(dedent(text))
    assert script.agent, "\n".join(map(str, script.diagnostics))
    return script.agent


def main_topic(text):
    return loaded(text).topics[-1]


def codes(text, severity):
    return [found.code for found in parse(dedent(text)).diagnostics if found.severity == severity]


def unplaced(value):
    """A model, or a list of them, as data with no positions."""
    if hasattr(value, "model_dump"):
        value = value.model_dump()
    if isinstance(value, dict):
        return {key: unplaced(inner) for key, inner in value.items() if key != "at"}
    return [unplaced(inner) for inner in value] if isinstance(value, list) else value
