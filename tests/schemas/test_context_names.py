import base64
import json
import zlib

import pytest

from turnstep import agentscript
from turnstep.schemas.agent import named_in_context
from turnstep.schemas.bundle import Bundle

AGENT = agentscript.parse("""
variables:
  RoutableId: linked string
    source: @MessagingSession.Id
  key: linked string
    source: @MessagingSession.Conversation_Key__c
  note: mutable string
start_agent desk:
  description: "All."
""").agent


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("$Context.RoutableId", ["RoutableId"]),
        ("$Context.Id", ["RoutableId"]),
        ("$Context.MessagingSession.Id", ["RoutableId"]),
        ("$Context.Conversation_Key", ["key"]),
        ("$Context.Key", []),
        ("$Context.", []),
    ],
)
def test_a_context_name_is_a_variables_own_or_its_sources(name, meant):
    assert [each.name for each in named_in_context(AGENT.variables, name)] == meant


def test_a_source_is_stored_where_a_worker_of_the_first_release_skips_it():
    packed = Bundle(agent=AGENT).pack()
    stored = json.loads(zlib.decompress(base64.b64decode(packed)))
    assert [each for each in stored["agent"]["variables"] if "source" in each] == []
    assert Bundle.unpack(packed).agent.variables == Bundle.outline(packed)[0].agent.variables == AGENT.variables
