"""A selector wired to a scripted model, and the actions and answers that the step's tests share."""

from contextlib import asynccontextmanager

from turnstep.steps.selection import Selector
from turnstep.testing import ScriptedModel, call, raw

APIS = ["chat", "responses", "json"]


def custom(action_id, module_id="parcels", properties=None, required=(), **more):
    schema = properties and {"type": "object", "properties": properties, "required": list(required)}
    names = {"module_id": module_id, "action_id": action_id, "smart_chain_binding_name": action_id.title()}
    return {**names, "description": f"Does {action_id}.", "parameters": schema, **more}


def user(text):
    return {"kind": "user_message", "text": text}


def agent(text):
    return {"kind": "agent_message", "text": text}


def acted(action_id, result="done", module_id="parcels", **more):
    return {"kind": "action", "module_id": module_id, "action_id": action_id, "result": result, **more}


TRACK = custom(
    "track",
    properties={"code": {"type": "string", "pattern": r"^P\d{3}$"}, "units": {"type": "string", "default": "km"}},
    required=["code"],
)
HOLD = custom("hold", "depot", properties={"days": {"type": "integer"}})
TRACKED = call("track", code="P123")


def request(history=None, template="You track parcels.", inputs=None, options_template=None, ledger=None, **options):
    return {
        "history": [user("Where is P123?")] if history is None else history,
        "content_template": template,
        "inputs": inputs or {},
        "options": {"custom_actions": [TRACK, HOLD], **options},
        "options_template": options_template or {},
        "ledger": ledger,
    }


def completion(finish_reason="stop", usage=None, **message):
    return raw(200, {"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage})


def tool_call(name, arguments, **more):
    return {"type": "function", "function": {"name": name, "arguments": arguments}, **more}


def error(status, message="no", headers=None, **fields):
    return raw(status, {"error": {"message": message, **fields}}, headers)


class Step:
    def __init__(self, model, selector):
        self.model, self.selector, self.requests = model, selector, model.requests

    async def __call__(self, *answers, **details):
        self.model.script(*answers)
        return await self.selector.activity(request(**details))

    @property
    def sent(self):
        return self.requests[-1]


@asynccontextmanager
async def stepping(api="chat", answers=(), registry=None, **settings):
    with ScriptedModel(answers, api=api) as model:
        selector = Selector(model.settings.model_copy(update=settings), registry)
        try:
            yield Step(model, selector)
        finally:
            await selector.aclose()
