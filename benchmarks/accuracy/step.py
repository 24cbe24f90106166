"""Score the step on the model that the environment names, with each case's tools as its custom actions."""

import asyncio
from dataclasses import replace

from cases import Call, Json, instructions
from scoring import arguments, score

from turnstep.schemas import SelectionRequest
from turnstep.steps.config.settings import Settings
from turnstep.steps.models.configured import configured_model
from turnstep.steps.models.model import ModelRequest, ModelResponse
from turnstep.steps.models.provider import Provider
from turnstep.steps.models.wrapper import Wrapper
from turnstep.steps.selection import Selector

KINDS = {"user": "user_message", "assistant": "agent_message"}


class UntilItReplies(Wrapper):
    """A reply's words are not marked, and on a CPU they would take most of the run."""

    async def respond(self, request: ModelRequest) -> ModelResponse:
        begun = ""

        def on_text(text: str) -> None:
            nonlocal begun
            if text.strip() and not begun:
                begun = text
                responding.cancel()

        responding = asyncio.create_task(self.model.respond(replace(request, on_text=on_text)))
        await asyncio.wait([responding])
        return ModelResponse(text=begun) if begun else responding.result()


def request_for(case: Json) -> SelectionRequest:
    actions = [
        {
            "module_id": "case",
            "action_id": tool["name"],
            "description": tool["description"],
            "parameters": tool["parameters"],
            "smart_chain_binding_name": "unused",
        }
        for tool in case["tools"]
    ]
    said = [message for message in case["messages"] if message["role"] in KINDS]
    return SelectionRequest.model_validate(
        {
            "history": [{"kind": KINDS[message["role"]], "text": message["content"]} for message in said],
            "content_template": "{{ system }}",
            "inputs": {"system": instructions(case)},
            "options": {"custom_actions": actions, "temperature": 0, "max_tokens": 256, "cache_variants": 0},
        }
    )


async def main() -> None:
    given, settings = arguments(__doc__), Settings()
    selector = Selector(settings, model=UntilItReplies(configured_model(Provider.default(settings), None)))

    async def answer(case: Json) -> Call | None:
        selection = await selector.select(request_for(case))
        return None if selection.action_id == "send_message" else (selection.action_id, selection.parameters)

    await score(given, answer)
    await selector.aclose()


if __name__ == "__main__":
    asyncio.run(main())
