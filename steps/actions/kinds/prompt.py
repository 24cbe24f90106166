"""`kind = "prompt"`: a template over the inputs, answered by the model."""

from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, TemplateSyntaxError, meta

from turnstep.schemas.bindings import PromptBinding
from turnstep.schemas.calls import Call
from turnstep.schemas.events import UserMessage
from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import (
    SEND_MESSAGE,
    USER_INTERACTOR,
    CustomAction,
    Options,
    Selection,
    SelectionRequest,
)
from turnstep.schemas.value_types import schema_of
from turnstep.steps.actions.declare import ActionFailed
from turnstep.steps.actions.runner import Runner, usual_timeout
from turnstep.steps.templates import InvalidTemplate, render

INSTRUCTIONS = "Do what the message asks. Give the result alone, with no introduction."
ALL_INPUTS = "inputs"  # for names that Jinja cannot spell, such as a script's "Input:query"
LARGEST_OPTION = 2**31 - 1  # Providers read these into 32 bits.


@dataclass(frozen=True)
class Generated:
    """A result, with the selection whose tokens the caller is to be told of."""

    result: Any
    selection: Selection


class PromptRunner(Runner[PromptBinding]):
    binding_type = PromptBinding

    def defaults(self) -> Json:
        try:
            names = meta.find_undeclared_variables(Environment().parse(self.binding.template)) - {ALL_INPUTS}
        except TemplateSyntaxError as error:
            raise self.error("template", f"line {error.lineno}: {error.message}") from None
        for option, value in self.binding.options:
            if isinstance(value, int) and value > LARGEST_OPTION:
                raise (self.place / "options" / option).error(f"must be at most {LARGEST_OPTION}")
        schema = {"type": "object", "properties": {name: {} for name in sorted(names)}, "additionalProperties": True}
        timeout = usual_timeout(background=self.binding.background, otherwise=120)
        return {"parameters": schema, "attempts": 3, "timeout": timeout, "read_only": True}

    def check(self, inputs: Json) -> None:
        self._render(inputs)

    async def run(self, call: Call, attempt: int) -> Any:
        from temporalio.exceptions import ApplicationError

        assert self.context.select, "a catalog that is only read has no model"
        outputs = {name: field.type for name, field in self.terms.outputs.items()} or call.outputs
        wants_text = not self.terms.outputs and list(outputs.values()) in ([], ["string"])
        request = SelectionRequest(
            # The rendered text goes as a message, which is never read as a template again.
            history=[UserMessage(text=self._render(call.parameters))],
            content_template=INSTRUCTIONS,
            options=Options(
                **self.binding.options.model_dump(exclude_unset=True),
                enabled_module_ids=[USER_INTERACTOR],
                custom_actions=[] if wants_text else [_answer_with(outputs)],
                disabled_action_ids=[] if wants_text else [SEND_MESSAGE],
                include_prompt=False,
            ),
            conversation_id=call.conversation_id,
        )
        try:
            selection = await self.context.select(request)
        except ApplicationError as error:
            if error.non_retryable:
                raise ActionFailed("escalate", f"{call.action_id} got no usable answer from the model.") from error
            wait = error.next_retry_delay.total_seconds() if error.next_retry_delay else None
            raise ActionFailed("retry_later", f"{call.action_id} is unavailable.", retry_after=wait) from error
        result = selection.text if wants_text else selection.parameters
        return Generated(result, selection) if call.metered or selection.answered_by else result

    def _render(self, parameters: Json) -> str:
        try:
            return render(self.binding.template, {ALL_INPUTS: parameters, **parameters})
        except InvalidTemplate as error:
            raise ActionFailed("ask_user", f"Invalid inputs: {error}") from None


def _answer_with(outputs: dict[str, str]) -> CustomAction:
    """Typed outputs are asked for as a tool's parameters, so that the step checks and repairs them."""
    properties = {name: schema_of(type_name) for name, type_name in outputs.items()}
    return CustomAction(
        module_id="prompt",
        action_id="answer",
        description="Give the result.",
        smart_chain_binding_name="answer",
        parameters={"type": "object", "properties": properties, "required": list(outputs)},
    )
