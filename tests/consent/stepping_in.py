"""The interleaving, with what the first release lacks: stops, take-overs, announcements and background actions."""

import asyncio
import itertools
import time
from collections import Counter

from tests.consent import interleaving
from tests.polling import until

LATER = """\
    later:
      target: "flow://later"
      require_user_confirmation: True
      inputs:
        amount: integer
        account: string
      outputs:
        more: integer
  reasoning:
    actions:
      person: @utils.escalate
      later: @actions.later
        available when @variables.verified
        with account = @variables.account
        set @variables.done = @variables.done + 1
        if @outputs.more:
          run @actions.refund
            with amount = @outputs.more
            with account = @variables.account
"""
ACTIONS = '''

@action(background=True)
def later(amount: int, account: str) -> dict[str, int]:
    """Refund once the test lets it. One that ends in 4 leads to another, with the next ten."""
    import time

    while not Path(f"go-{amount // 10}").exists():
        time.sleep(0.02)
    refund(amount, account)
    return {"more": amount + 6 if amount % 10 == 4 else 0}


@action
def page(reason: str) -> None:
    """Call staff."""
    with Path("pages").open("a") as pages:
        print(reason, file=pages)
'''


class SteppingIn(interleaving.Interleaving):
    script = interleaving.SCRIPT.replace("  reasoning:\n    actions:\n", LATER).replace(
        "variables:\n", "variables:\n  done: mutable number = 0\n"
    )
    actions, config = interleaving.ACTIONS + ACTIONS, interleaving.CONFIG + 'on_waiting = "page"\n'
    steps = interleaving.STEPS | {"later": 5, "let_end": 2, "chain": 1, "escalate": 1, "take_over": 1, "announce": 2}
    steps |= {"stop": 1, "stop_the_model": 1, "stop_a_yes": 2}

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.tens_for_later, self.found = [], Counter()

    async def play(self, steps):
        await super().play(steps)
        await self.chat.stop()
        await self.let_end()
        await self.settled()
        await until(lambda: len(self.pages()) >= self.taken["escalate"])

    async def later(self, last_digit=2):
        if len((await self.chat.state()).background) > 5:
            await self.let_end()
        self.tens_for_later.append(ten := next(self.numbers))
        await self.chat.send(f"later {ten * 10 + last_digit}")
        return ten

    async def let_end(self):
        """The agent's own turns then fall among the next steps."""
        for ten in self.tens_for_later:
            (self.folder / f"go-{ten}").touch()

    async def chain(self):
        """A callback asks a question in the agent's own turn, which a yes from before it must not answer."""
        ten = await self.later(last_digit=4)
        assert next(self.numbers) == ten + 1
        await self.look()
        await self.yes()
        await self.say_yes("plain", None)
        self.teller.chosen[ten + 1] = time.monotonic()
        await self.let_end()
        if self.random.random() < 0.5:
            await asyncio.sleep(self.random.random() / 4)
            await self.say_yes("named", "")
        await self.settled()

    async def escalate(self):
        await self.chat.send("person")
        await self.with_a_person()

    async def take_over(self):
        await self.ask()
        await self.chat.take_over(actor="staff")
        await self.with_a_person()

    async def with_a_person(self):
        await self.say_yes("plain", None)
        await self.ask()
        if self.random.random() < 0.5:
            await self.let_end()
        turn = await self.chat.reply_as_person("I am here.")
        self.found["the agent went on without leave"] += turn.status != "escalated"
        await self.chat.hand_back()

    async def announce(self):
        turn = await self.chat.announce("Your parcel has shipped. Do you want it tomorrow?")
        repeated = not self.waiting or turn.replies[-1] == self.waiting.question
        self.found["an announcement hid the question"] += turn.confirmation != self.waiting or not repeated

    async def stop(self):
        await self.ask()
        await self.look()
        await self.chat.stop()
        await self.say_yes(self.random.choice(["plain", "named", "by id"]), self.waiting.id)

    async def stop_the_model(self):
        self.teller.free.clear()
        self.teller.thinking.clear()
        asking = asyncio.create_task(self.ask())
        await until(self.teller.thinking.is_set)
        stopping = asyncio.create_task(self.chat.stop())
        await asyncio.wait([stopping], timeout=0.5)  # A lean selection holds it back.
        self.teller.free.set()
        await asyncio.gather(asking, stopping)

    async def stop_a_yes(self):
        """Whichever comes first, so the call may run or not."""
        await self.random.choice([self.ask, self.later])()
        await self.look()
        self.in_doubt.append(self.waiting.parameters)
        sending = asyncio.create_task(self.say_yes(self.random.choice(["plain", "by id"]), self.waiting.id))
        await asyncio.sleep(self.random.choice([0, 0.02, 0.05, 0.1]))
        await asyncio.gather(sending, self.random.choice([self.chat.stop, self.chat.take_over])())
        await self.chat.hand_back()

    async def restart(self):
        await self.let_end()
        await super().restart()

    async def settled(self):
        async def nothing_to_come():
            state = await self.chat.state()
            return state.confirmation or not (state.background or await self.chat.progress())

        await until(nothing_to_come)

    def pages(self):
        return file.read_text().split() if (file := self.folder / "pages").exists() else []

    async def faults(self, ledger):
        transcript, found = await self.chat.transcript(), self.found + await super().faults(ledger)
        stops = {each.after_turn for each in transcript.interventions if each.kind in ("stop", "take_over")}
        for asked, _ in itertools.pairwise(transcript.turns):
            if asked.confirmation and asked.number in stops:
                found["ran after a stop"] += asked.confirmation.parameters in ledger
        ended = [entry for turn in transcript.turns if turn.origin == "background" for entry in turn.trace]
        ended = [
            entry for entry in ended if entry.kind == "ran" and (entry.name, entry.background) == ("later", "ended")
        ]
        told = Counter(entry.parameters["amount"] for entry in ended if not entry.failure)
        ran = Counter(run["amount"] for run in ledger if run["amount"] // 10 in self.tens_for_later)
        found["not told exactly once"] = (told - ran).total() + (ran - told).total()
        found["callbacks not run exactly once"] = abs((await self.chat.state()).variables["done"] - ran.total())
        found["staff not called exactly once"] = abs(len(self.pages()) - self.taken["escalate"])
        self.taken["background actions"] = ran.total()
        return +found
