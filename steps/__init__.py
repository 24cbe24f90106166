"""Activities, and all I/O."""

from turnstep.steps.actions.declare import ActionContext, ActionFailed, Unanswered, action
from turnstep.steps.actions.runner import Runner
from turnstep.steps.config.file import load_config
from turnstep.steps.config.references import ConfigError
from turnstep.steps.models.model import Model, ModelError, ModelRequest, ModelResponse, ModelTool, ToolCall, ToolResult

__all__ = [
    "ActionContext",
    "ActionFailed",
    "ConfigError",
    "Model",
    "ModelError",
    "ModelRequest",
    "ModelResponse",
    "ModelTool",
    "Runner",
    "ToolCall",
    "ToolResult",
    "Unanswered",
    "action",
    "load_config",
]
