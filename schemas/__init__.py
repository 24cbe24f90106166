"""The data that turnstep's parts exchange, as frozen pydantic models."""

from turnstep.schemas.agent import Action, Agent, Topic
from turnstep.schemas.bindings import (
    ActivityBinding,
    HttpBinding,
    McpBinding,
    OutputField,
    PromptBinding,
    PythonBinding,
    WorkflowBinding,
)
from turnstep.schemas.calls import ActionResult
from turnstep.schemas.events import ActionEvent, AgentMessage, Event, UserMessage
from turnstep.schemas.failures import Failure
from turnstep.schemas.openai_messages import events_from_openai
from turnstep.schemas.selection import CustomAction, Options, Selection, SelectionRequest

__all__ = [
    "Action",
    "ActionEvent",
    "ActionResult",
    "ActivityBinding",
    "Agent",
    "AgentMessage",
    "CustomAction",
    "Event",
    "Failure",
    "HttpBinding",
    "McpBinding",
    "Options",
    "OutputField",
    "PromptBinding",
    "PythonBinding",
    "Selection",
    "SelectionRequest",
    "Topic",
    "UserMessage",
    "WorkflowBinding",
    "events_from_openai",
]
