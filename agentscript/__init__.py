"""Agent Script text to `schemas.Agent`, with diagnostics."""

from turnstep.agentscript.diagnostics import Diagnostic, ScriptError
from turnstep.agentscript.loading import Script, load, parse

__all__ = ["Diagnostic", "Script", "ScriptError", "load", "parse"]
