"""Conversations as Temporal's visibility store knows them."""

from typing import Literal

from turnstep.schemas.conversation import Status
from turnstep.schemas.frozen import Record

WaitedFor = Literal["person", "staff", "user"]
WAIT_MEMO, STARTED_MEMO = "TurnstepWait", "TurnstepStartedAt"


class Wait(Record):
    """What a conversation's memo says of its wait."""

    waiting_for: WaitedFor | None = None
    """`person` to answer an escalated conversation, `staff` to approve a call, or the `user` to answer either a
    question or a person."""
    waiting_since: str | None = None


class ListedConversation(Wait):
    """One that is not indexed has no agent or topic, and is `open` until it has ended."""

    id: str
    agent: str | None = None
    topic: str | None = None
    status: Status
    started_at: str


class ConversationPage(Record):
    conversations: list[ListedConversation]
    next_page: str | None = None
    """Pass it as `page`, with the same filters."""
    unindexed: bool = False
    """There are open conversations that the workers do not index, so a filter may miss some."""
