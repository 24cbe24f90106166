"""The one soft decision of a turn: gate a topic's tools, then ask the model."""

from dataclasses import dataclass

from turnstep.schemas import window
from turnstep.schemas.conversation import Memory
from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import SEND_MESSAGE, USER_INTERACTOR, Options, Selection, SelectionRequest
from turnstep.schemas.trace import Selected
from turnstep.workflows.turn import variables
from turnstep.workflows.turn.effects import Effects
from turnstep.workflows.turn.expressions import EvaluationError, evaluate, render
from turnstep.workflows.turn.program import Program, ReadyTool, ReadyTopic
from turnstep.workflows.turn.report import INSTRUCTIONS_BYTES, Report, clip, clip_each
from turnstep.workflows.turn.statements import located


@dataclass
class Chooser:
    program: Program
    memory: Memory
    report: Report
    effects: Effects

    async def choose(self, ready: ReadyTopic, prompt: str) -> tuple[Selection, ReadyTool | None]:
        """The model's selection and, unless it is a reply, the tool that it names."""
        topic = ready.topic
        with located(topic, f'system instructions in "{topic.name}"'):
            system = render(topic.system or self.program.agent.instructions, variables.scope(self.memory))
        instructions = "\n\n".join(filter(None, [system, prompt]))
        withheld = {offer.tool.name: reason for offer in ready.offers if (reason := self._closed_gate(offer))}
        offers = {offer.tool.name: offer for offer in ready.offers if offer.tool.name not in withheld}

        self.report.doing = f"Choosing in {topic.name}"
        label = f"{topic.name} · select" + (f" after {self.report.actions[-1].name}" if self.report.actions else "")
        began = self.effects.now()
        result: Json = {}
        try:
            selection = await self.effects.select(self._request(ready, instructions, list(offers.values())), label)
            withheld |= selection.withheld
            result = {
                "pick": selection.action_id,
                "parameters": {} if selection.is_reply else clip_each(selection.parameters),
                "repairs": selection.repairs,
                "cached": selection.cached,
                "usage": selection.usage,
            }
        finally:  # what the model was asked matters most when it gave no answer
            self.report.note(
                Selected(
                    topic=topic.name,
                    instructions=clip(instructions, INSTRUCTIONS_BYTES),
                    offered=[name for name in offers if name not in withheld],
                    withheld=withheld,
                    seconds=round(self.effects.now() - began, 3),
                    **result,
                )
            )
        return selection, None if selection.is_reply else offers[selection.action_id]

    def _closed_gate(self, offer: ReadyTool) -> str | None:
        for gate in offer.tool.gates:
            try:
                if not evaluate(gate.condition, variables.scope(self.memory)):
                    return f"available when {gate.text}"
            except EvaluationError as error:
                return f"available when {gate.text} ({error})"
        return None

    def _request(self, ready: ReadyTopic, instructions: str, offers: list[ReadyTool]) -> SelectionRequest:
        history, count = self.memory.history, ready.options["max_history_events"]
        # Without all of this turn's events, the model would repeat an action that it has already called.
        count = count and max(count, len(history) - window.turn_start(history))
        configured: Json = ready.options | {"max_history_events": count}
        options = Options(
            **configured,
            custom_actions=[offer.shown for offer in offers],
            enabled_module_ids=[USER_INTERACTOR],
            disabled_action_ids=[SEND_MESSAGE] if ready.topic.router else [],
            include_prompt=not self.program.settings.lean,
        )
        # The instructions hold users' text by now, so they go in as a value and are never read as a template.
        return SelectionRequest(
            history=history,
            content_template="{{ instructions }}",
            inputs={"instructions": instructions},
            options=options,
            ledger=self.memory.ledger,
        )
