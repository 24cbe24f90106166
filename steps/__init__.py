"""Activities, and all I/O."""

from turnstep.steps.actions.declare import ActionContext, action
from turnstep.steps.actions.failures import ActionFailed
from turnstep.steps.config import ConfigError, load_config

__all__ = ["ActionContext", "ActionFailed", "ConfigError", "action", "load_config"]
