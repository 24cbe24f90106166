"""Deterministic code: the calls that workflows embed, and the conversation with its client."""

from turnstep.workflows.act import run_action
from turnstep.workflows.conversation.client import ConversationClient, PendingTurn
from turnstep.workflows.conversation.errors import ConversationError
from turnstep.workflows.conversation.workflow import Conversation
from turnstep.workflows.drafts import follow_draft
from turnstep.workflows.select import select_tool

__all__ = [
    "Conversation",
    "ConversationClient",
    "ConversationError",
    "PendingTurn",
    "follow_draft",
    "run_action",
    "select_tool",
]
