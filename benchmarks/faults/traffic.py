"""The users. They retry nothing themselves, so any error that the client lets through is held against it."""

import asyncio
from dataclasses import dataclass, field

from temporalio.client import Client

from benchmarks.faults.ledger import Effect
from turnstep.schemas.conversation import TurnResult
from turnstep.workflows import ConversationClient, PendingTurn

ACTIONS = ("pay", "ship", "pay", "ship", "notify")


@dataclass
class User:
    account: str
    orders: str
    """Users with the same orders say the same things, and so meet in the cache."""
    turns: int
    in_flight: int
    accepted: dict[str, Effect] = field(default_factory=dict)
    """By message id, in the order accepted."""
    results: dict[str, TurnResult] = field(default_factory=dict)
    resent: dict[str, TurnResult] = field(default_factory=dict)
    gave_up: str | None = None

    @property
    def settled(self) -> int:
        return self.turns if self.gave_up else len(self.results)

    async def talk(self, client: Client, patience: float) -> None:
        """Give up on an error, or after `patience` seconds without a result."""
        conversation = ConversationClient(client, self.account, agent="teller", variables={"account": self.account})
        try:
            async with asyncio.timeout(patience) as deadline:
                await self._send_all(conversation, deadline, patience)
                for message_id in self.accepted.keys() & {"message-1", f"message-{self.turns}"}:
                    self.resent[message_id] = await conversation.send("pay order-again", message_id=message_id)
        except* Exception as errors:
            self.gave_up = f"no result for {patience:g} s" if deadline.expired() else repr(errors.exceptions[0])
            print(f"{self.account} gives up: {self.gave_up}", flush=True)

    async def _send_all(self, conversation: ConversationClient, deadline: asyncio.Timeout, patience: float) -> None:
        room = asyncio.Semaphore(self.in_flight)

        async def collect(pending: PendingTurn) -> None:
            self.results[pending.message_id] = await pending.result()
            deadline.reschedule(asyncio.get_running_loop().time() + patience)
            room.release()

        async with asyncio.TaskGroup() as waiting:
            for number in range(1, self.turns + 1):
                effect = Effect(self.account, ACTIONS[(number - 1) % len(ACTIONS)], f"order-{self.orders}-{number}")
                await room.acquire()
                pending = await conversation.submit(f"{effect.action} {effect.order}", message_id=f"message-{number}")
                self.accepted[pending.message_id] = effect
                waiting.create_task(collect(pending))
