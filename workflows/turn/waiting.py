"""Telling the team, through the agent's `on_waiting`, that a conversation has begun to wait for them."""

from turnstep.schemas.agent import Action
from turnstep.schemas.consent import Confirmation
from turnstep.schemas.events import ActionEvent
from turnstep.schemas.frozen import Json
from turnstep.workflows.turn.expressions import clip
from turnstep.workflows.turn.invocation import Invocation
from turnstep.workflows.turn.invoke import invoke
from turnstep.workflows.turn.state import Turn

TEXT_BYTES = 2000


async def call_staff(turn: Turn, conversation_id: str, question: Confirmation | None = None) -> None:
    """It runs in the background, so a slow or broken channel keeps no customer waiting."""
    if not (name := turn.program.settings.on_waiting):
        return
    action = Action(name=name)
    facts: Json = {
        "conversation_id": conversation_id,
        "agent": turn.program.agent.name,
        "topic": turn.memory.topic or "",
        "reason": "approval" if question else "escalation",
        "text": clip(question.question if question else turn.memory.user_input or "", TEXT_BYTES),
        "confirmation_id": question.id if question else "",
    }
    declared = (turn.program.contract(action).parameters or {}).get("properties", facts)
    event = ActionEvent(
        module_id="on_waiting", action_id=name, parameters={key: facts[key] for key in facts if key in declared}
    )
    await invoke(turn, Invocation(action, "hook", event, {}, {}, then=[]))
