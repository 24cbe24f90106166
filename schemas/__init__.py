"""The data that turnstep's parts exchange, as frozen pydantic models."""

from turnstep.schemas.agent import Action, Agent, Delegate, EndSession, Escalate, Tool, Topic, UseAction
from turnstep.schemas.bindings import (
    ActivityBinding,
    Binding,
    HttpBinding,
    McpBinding,
    OutputField,
    PromptBinding,
    PythonBinding,
    SalesforceBinding,
    WorkflowBinding,
)
from turnstep.schemas.calls import ActionResult, Call
from turnstep.schemas.config import AgentSettings, Config, ModelSettings, SalesforceSettings
from turnstep.schemas.consent import Confirmation
from turnstep.schemas.conversation import (
    ConversationStart,
    ConversationState,
    Intervention,
    Progress,
    Transcript,
    TurnResult,
)
from turnstep.schemas.drafts import DraftText, DraftWithdrawn
from turnstep.schemas.events import ActionEvent, AgentMessage, Attachment, Event, Failure, UserMessage
from turnstep.schemas.listing import ConversationPage, ListedConversation
from turnstep.schemas.openai_messages import events_from_openai
from turnstep.schemas.selection import CustomAction, Options, Pick, Selection, SelectionRequest, Usage
from turnstep.schemas.statements import Transition

__all__ = [
    "Action",
    "ActionEvent",
    "ActionResult",
    "ActivityBinding",
    "Agent",
    "AgentMessage",
    "AgentSettings",
    "Attachment",
    "Binding",
    "Call",
    "Config",
    "Confirmation",
    "ConversationPage",
    "ConversationStart",
    "ConversationState",
    "CustomAction",
    "Delegate",
    "DraftText",
    "DraftWithdrawn",
    "EndSession",
    "Escalate",
    "Event",
    "Failure",
    "HttpBinding",
    "Intervention",
    "ListedConversation",
    "McpBinding",
    "ModelSettings",
    "Options",
    "OutputField",
    "Pick",
    "Progress",
    "PromptBinding",
    "PythonBinding",
    "SalesforceBinding",
    "SalesforceSettings",
    "Selection",
    "SelectionRequest",
    "Tool",
    "Topic",
    "Transcript",
    "Transition",
    "TurnResult",
    "Usage",
    "UseAction",
    "UserMessage",
    "WorkflowBinding",
    "events_from_openai",
]
