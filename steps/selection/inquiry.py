"""A request, checked and resolved: all that is needed to put it to a model."""

from dataclasses import dataclass, replace
from typing import Self

from turnstep.schemas import window
from turnstep.schemas.events import ActionEvent, AgentMessage, Event, UserMessage
from turnstep.schemas.frozen import Json
from turnstep.schemas.ledger import Ledger
from turnstep.schemas.selection import Options, SelectionRequest
from turnstep.steps.config.settings import Api, Settings
from turnstep.steps.models.question import (
    Correction,
    Message,
    ModelCalled,
    ModelSaid,
    Question,
    UserSaid,
    text_of,
)
from turnstep.steps.selection.errors import InvalidRequest
from turnstep.steps.selection.offer import Offer, Registry, offer_for
from turnstep.steps.selection.request import instructions_of, options_of, window_of


@dataclass(frozen=True)
class Inquiry:
    api: Api
    model_name: str
    options: Options
    instructions: str
    history: list[Event]
    offer: Offer
    min_fit: float | None
    corrections: tuple[Correction, ...] = ()
    sends_opaque: bool = True

    @classmethod
    def of(cls, request: SelectionRequest, settings: Settings, registry: Registry | None) -> Self:
        options = options_of(request)
        if not (model_name := options.model_name or settings.model):
            raise InvalidRequest("no model is named; set the option model_name, or TURNSTEP_MODEL on the worker")
        history = window_of(request, options)
        ledger = _with_own_names(request.ledger or Ledger.of(request.history), registry)
        offer = offer_for(options, history, ledger, registry)
        return cls(settings.api, model_name, options, instructions_of(request), history, offer, settings.min_fit)

    def question(self) -> Question:
        rules = [f"{action_id} is not available now: {reason}." for action_id, reason in self.offer.withheld.items()]
        return Question(
            model_name=self.model_name,
            options=self.options,
            system="\n\n".join(filter(None, (self.instructions, "\n".join(rules)))),
            messages=[*map(self._message, self.history), *self.corrections],
            tools=[choice.tool for choice in self.offer.choices.values()],
            may_reply=self.offer.may_reply,
            min_fit=self.min_fit,
        )

    def corrected(self, correction: Correction) -> Self:
        return replace(self, corrections=(*self.corrections, correction))

    def halved(self) -> Self | None:
        history = window.halved(self.history)
        return None if history is None else replace(self, history=history)

    def without_opaque(self) -> Self | None:
        """None if it sends no opaque fields as it is."""
        corrections = [replace(each, answer=each.answer.model_copy(update={"opaque": {}})) for each in self.corrections]
        plain = replace(self, sends_opaque=False, corrections=tuple(corrections))
        return None if plain.question() == self.question() else plain

    def _message(self, event: Event) -> Message:
        match event:
            case UserMessage():
                return UserSaid(event.text)
            case AgentMessage():
                return ModelSaid(event.text)
            case ActionEvent():
                name = self.offer.wire_name(event.module_id, event.action_id)
                arguments = {key: value for key, value in event.parameters.items() if key not in self.offer.bound}
                return ModelCalled(name, arguments, _result(event), self._opaque(event))

    def _opaque(self, event: ActionEvent) -> Json:
        opaque = event.opaque if self.sends_opaque else None
        return opaque.fields if opaque and (opaque.model_name, opaque.api) == (self.model_name, self.api) else {}


def _result(event: ActionEvent) -> str:
    if event.failure:
        return text_of({"failure": event.failure.kind, "message": event.failure.message})
    return event.result if isinstance(event.result, str) and event.result else text_of(event.result)


def _with_own_names(ledger: Ledger, registry: Registry | None) -> Ledger:
    """A contract's `requires` holds bindings' own names, where an event may hold a target such as `flow://Verify`."""

    def widened(names: list[str]) -> list[str]:
        return names + [contract.name for name in names if registry and (contract := registry.contract(name))]

    return Ledger(succeeded=widened(ledger.succeeded), unsettled=widened(ledger.unsettled))
