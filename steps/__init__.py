"""Activities, and all I/O."""

from turnstep.steps.actions.declare import ActionContext, action
from turnstep.steps.actions.failures import ActionFailed
from turnstep.steps.config.file import load_config
from turnstep.steps.config.references import ConfigError

__all__ = ["ActionContext", "ActionFailed", "ConfigError", "action", "load_config"]
