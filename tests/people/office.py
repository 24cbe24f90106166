"""An agent whose actions run until a test lets them end."""

import asyncio
import json
from contextlib import asynccontextmanager

from tests.hosting import hosting
from tests.polling import until
from tests.promises.test_stored import replay
from tests.scripting import loaded
from turnstep.schemas import Config, PythonBinding
from turnstep.steps import ActionFailed
from turnstep.testing import say

AGENT = loaded("""
config:
  developer_name: "office"
variables:
  link: mutable string = ""
  nightly: mutable boolean = False
  onward: mutable boolean = False
start_agent desk:
  description: "The desk"
  actions:
    export:
      target: "flow://Export"
      inputs:
        month: string
      outputs:
        link: string
    pay:
      target: "flow://Pay"
    share:
      target: "flow://Share"
  before_reasoning:
    if @variables.nightly:
      run @actions.export
        with month = "May"
        set @variables.link = @outputs.link
  reasoning:
    instructions: ->
      | The link is: {!@variables.link}
    actions:
      export: @actions.export
        set @variables.link = @outputs.link
        if @variables.onward:
          run @actions.pay
          transition to @subagent.done
      pay: @actions.pay
      share: @actions.share
      person: @utils.escalate
subagent done:
  description: "Afterwards"
""")


class Office:
    def __init__(self, address, queue):
        self.address, self.queue = address, queue
        self.begun, self.cancelled, self.paged, self.may_end = [], [], [], asyncio.Event()

    async def export(self, month: str) -> dict[str, str]:
        await self._work(month)
        if month == "Never":
            raise ActionFailed("ask_user", "There is no such month.")
        return {"link": f"{month}.csv"}

    async def pay(self) -> str:
        await self._work("pay")
        return "Paid."

    async def page(self, conversation_id: str, reason: str, text: str) -> None:
        self.paged.append((conversation_id, reason, text))
        await self.may_end.wait()
        raise ActionFailed("escalate", "The channel is gone.")

    async def _work(self, name):
        self.begun.append(name)
        try:
            await self.may_end.wait()
        except asyncio.CancelledError:
            self.cancelled.append(name)
            raise

    def bindings(self, export=None, pay=None):
        return {
            "Export": PythonBinding(function=self.export, background=True, **export or {}),
            "Pay": PythonBinding(function=self.pay, **pay or {}),
            "Share": PythonBinding(function=lambda: "Shared.", requires=["Export"], description="Share it."),
            "Page": PythonBinding(function=self.page),
        }

    @asynccontextmanager
    async def open(self, *answers, export=None, pay=None, variables=None, **settings):
        """Every run of the conversation is replayed afterwards."""
        config = Config(bindings=self.bindings(export, pay))
        async with hosting(self.address, self.queue, AGENT, lambda _: say("Right."), config=config, **settings) as host:
            host.model.script(*answers)
            self.host, self.chat = host, host.conversation(self.queue, variables=variables)
            try:
                yield self.chat
            finally:
                self.may_end.set()
            for history in await host.runs(self.chat):
                await replay(history, settings.get("converter"))

    async def own_turns(self, count=1):
        async def enough():
            turns = [turn for turn in (await self.chat.transcript()).turns if turn.origin == "background"]
            return len(turns) >= count and turns

        return await until(enough)

    @property
    def seen(self):
        """What the model was last sent."""
        return json.dumps(self.host.model.requests[-1])


def ran(turn):
    return [entry for entry in turn.trace if entry.kind == "ran"]
