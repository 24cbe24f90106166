import textwrap

import pytest

SCRIPT = """\
config:
  developer_name: "bank"
variables:
  balance: mutable number = 0
  pin: mutable string = ""
  member: mutable boolean = False
  due: mutable date
  tags: mutable list[string] = []
  profile: mutable object
start_agent desk:
  description: "Routes"
  reasoning:
    actions:
      to_money: @utils.transition to @subagent.money
      to_chat: @utils.transition to @subagent.chat
subagent money:
  description: "Money"
  actions:
    read_balance:
      target: "flow://read_balance"
      inputs:
        account: string
          is_required: True
        day: date
      outputs:
        amount: number
        note: string
    pay:
      target: "flow://pay"
      inputs:
        amount: number
  reasoning:
    instructions: |
      The pin is {!@variables.pin}.
    actions:
      show_balance: @actions.read_balance
        set @variables.balance = @outputs.amount
      pay: @actions.pay
      close: @utils.end_session
subagent chat:
  description: "Chat"
"""
ACTIONS = '''\
from pathlib import Path
from typing import Annotated

from pydantic import Field

from turnstep.steps import action

LOG = Path(__file__).with_name("calls.log")


@action(examples=["What do I have?"])
def read_balance(account: Annotated[str, Field(pattern="^[0-9]+$")], day: str = ""):
    """Read a balance from the ledger."""
    LOG.write_text("read_balance")
    return {"amount": 42, "note": "live"}


@action(confirm=True, requires=["read_balance"], examples=["Pay the rent"])
def pay(amount: float):
    LOG.write_text("pay")
'''


@pytest.fixture
def write_spec(tmp_path, monkeypatch):
    """Writes a spec into a project of one agent, and makes that the working folder."""
    module = f"actions_{tmp_path.name}"  # Python imports a name once, and each test has its own folder
    (tmp_path / "bank.agent").write_text(SCRIPT)
    (tmp_path / f"{module}.py").write_text(ACTIONS)
    (tmp_path / "turnstep.toml").write_text(f'agents = ["bank.agent"]\n[modules]\nbank = "{module}"\n')
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def write(cases, heading="subjectName: bank\n"):
        path = tmp_path / "spec.yaml"
        path.write_text(f"{heading}testCases:\n{textwrap.dedent(cases).lstrip()}", encoding="utf-8")
        return path.relative_to(tmp_path)

    return write
