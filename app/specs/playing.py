"""Playing cases, each as a conversation of its own."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from temporalio.client import Client
from temporalio.service import RPCError

from turnstep.app.specs.calls import calls_in
from turnstep.app.specs.cases import Case, Exchange
from turnstep.app.specs.checks import checks
from turnstep.app.specs.judge import Judge
from turnstep.app.specs.plugin import SpecPlugin, Stubbing
from turnstep.app.specs.results import CaseResult, Check, Run, Trial, words_in
from turnstep.app.specs.subject import Subject
from turnstep.schemas.conversation import TurnResult
from turnstep.workflows import ConversationClient, ConversationError

ENDING_SECONDS = 10


@dataclass(frozen=True)
class Player:
    """Plays cases on one version of the agent."""

    client: Client
    queue: str
    plugin: SpecPlugin
    version: int
    subject: Subject
    judge: Judge | None

    async def play(self, cases: list[Case], repeat: int, jobs: int, tell: Callable[[Case, Trial], None]) -> Run:
        results = [CaseResult(case) for case in cases]
        waiting = ((number, each, n) for number, each in enumerate(results, 1) for n in range(1, repeat + 1))

        async def work() -> None:
            for number, result, n in waiting:
                trial = await self._trial(result.case, f"{self.queue}-{'ab'[self.version]}-{number}-{n}")
                result.trials.append(trial)
                tell(result.case, trial)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(jobs):
                    group.create_task(work())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        examples = (example for tool in self.subject.tools for example in tool.definition.examples)
        return Run(self.subject.source, results, frozenset(map(words_in, examples)))

    async def _trial(self, case: Case, conversation_id: str) -> Trial:
        if case.faults:
            return Trial("", [], [Check("not played", "error", fault) for fault in case.faults], 0)
        program, began = self.subject.program, time.monotonic()
        conversation = ConversationClient(
            self.client,
            conversation_id,
            agent=self.plugin.names[self.version],
            task_queue=self.queue,
            # Of two versions, one may lack a variable or a topic.
            variables={name: value for name, value in case.variables.items() if name in program.variables},
            history=case.history,
            topic=case.topic if case.topic in program.topics else None,
        )
        turns: list[TurnResult] = []
        found: list[Check] = []
        calls: dict[str, list[str]] = {}
        try:
            for exchange in case.exchanges:
                self.plugin.stubbings[conversation_id] = Stubbing(self.subject, exchange.stubs, calls)
                turns.append(await conversation.send(exchange.utterance))
                found += await self._checks(exchange, case, turns)
                if any(check.verdict in ("failed", "error") for check in found):
                    break
        except ConversationError as error:
            found.append(Check("conversation", "error", str(error), len(turns) + 1))
        finally:
            # Its queue dies with this run, so nothing could serve or end it afterwards.
            with suppress(ConversationError, RPCError, TimeoutError):
                await asyncio.wait_for(conversation.end(), ENDING_SECONDS)
        found += [Check(name, "not evaluated", case.reasons[name]) for name in case.unevaluated]
        return Trial(conversation_id, turns, found, round(time.monotonic() - began, 3))

    async def _checks(self, exchange: Exchange, case: Case, turns: list[TurnResult]) -> list[Check]:
        turn = turns[-1]
        if turn.error:
            return [Check("the turn failed", "error", turn.error, turn.number)]
        found = list(checks(exchange, turn, calls_in(turn, self.subject)))
        if exchange.outcome and self.judge:
            found.append(await self.judge.check(exchange.outcome, case, turns))
        elif exchange.outcome:
            found.append(
                Check("outcome", "not evaluated", "an outcome needs a judge, and --no-judge was given", turn.number)
            )
        return found
