"""Test workflows and agents with no model provider."""

from turnstep.testing.answers import Answer, call, cut, delayed, raw, say, slowly, together
from turnstep.testing.scripted_model import ScriptedModel

__all__ = ["Answer", "ScriptedModel", "call", "cut", "delayed", "raw", "say", "slowly", "together"]
