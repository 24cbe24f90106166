"""Test workflows and agents with no model provider and no Salesforce org."""

from turnstep.testing.answers import Answer, call, cut, delayed, raw, say, slowly, together
from turnstep.testing.scripted_model import ScriptedModel
from turnstep.testing.scripted_org import ScriptedOrg

__all__ = ["Answer", "ScriptedModel", "ScriptedOrg", "call", "cut", "delayed", "raw", "say", "slowly", "together"]
