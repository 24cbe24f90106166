"""Opt in with `pytest --real-model`. The first run downloads the default local model."""

import pytest

from turnstep.app.local.stack import local_stack
from turnstep.schemas import SelectionRequest
from turnstep.steps.config.settings import Settings
from turnstep.steps.selection.activity import Selector

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(1800)]

ORDER_STATUS = {
    "module_id": "orders",
    "action_id": "get_order_status",
    "description": "Look up where an order is.",
    "parameters": {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]},
    "smart_chain_binding_name": "GetOrderStatus",
}


async def test_the_local_model_calls_an_action_with_the_users_id_and_replies_from_its_result(monkeypatch):
    async def select(*history):
        options = {"custom_actions": [ORDER_STATUS], "temperature": 0}
        request = {"history": history, "content_template": "You help with orders.", "options": options}
        return await selector.select(SelectionRequest.model_validate(request))

    async with local_stack(temporal=False) as environment:
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        selector = Selector(Settings())
        question = {"kind": "user_message", "text": "Where is order ord_48213?"}
        call = await select(question)
        assert (call.action_id, call.parameters) == ("get_order_status", {"order_id": "ord_48213"})

        ran = {"kind": "action", "module_id": "orders", "action_id": call.action_id, "parameters": call.parameters}
        ran["result"] = {"status": "in transit", "city": "Lisbon"}
        reply = await select(question, ran)
        assert "Lisbon" in reply.text
        await selector.aclose()
