"""Which conversations are sessions. A session's id is its conversation's, and shows by itself that it was made here."""

import hashlib
import json
import uuid

from turnstep.app.server.agent_api.bodies import SessionStart
from turnstep.app.server.bodies import Conversation, Start
from turnstep.app.server.gateway import Gateway
from turnstep.app.server.problems import Refused
from turnstep.schemas.conversation import FROM_APPLICATION, ConversationStart
from turnstep.schemas.frozen import Json
from turnstep.workflows import ConversationClient, ConversationError
from turnstep.workflows.turn.variables import why_not_values

_OWN_BYTES = 12


async def start(gateway: Gateway, agent: str, asked: SessionStart) -> Conversation:
    """The variables are part of the id, so that a key which is used again never gives one customer another's."""
    key, variables = asked.external_session_key or str(uuid.uuid4()), from_application(asked.values)
    session_id = _marked(digest([gateway.task_queue, agent, key, variables]))
    beginning = Start.model_construct(agent=agent, variables=variables)
    conversation, is_new = await gateway.find_or_start(session_id, beginning)
    if not is_new and (await gateway.state(conversation)).status == "ended":
        raise Refused("invalid", "the session of this externalSessionKey has ended; use a new key", public=True)
    try:  # Also for a repeat: the first try may not have loaded the agent yet, and a query would then show no welcome.
        return gateway.view(conversation, await gateway.change(conversation.open()))
    except ConversationError as error:
        if error.kind != "invalid" or agent in (names := gateway.agents.names) or not names:
            raise
        raise Refused("invalid", f"{error}; an agent's id here is its name ({', '.join(names)})", public=True) from None


async def find(gateway: Gateway, session_id: str) -> ConversationClient:
    try:
        is_session = session_id == _marked(uuid.UUID(session_id).bytes)
    except ValueError:
        is_session = False
    if not is_session:
        raise Refused("not_found", "this is not the id of a session")
    return await gateway.find(session_id)


async def agent_of(gateway: Gateway, session: ConversationClient) -> str:
    """From the first event, which unlike a query needs no worker and is not billed."""
    client = gateway.connection.client
    events = client.get_workflow_handle(session.id).fetch_history_events(page_size=1)
    started = (await gateway.read(anext(events), needs_worker=False)).workflow_execution_started_event_attributes
    begun: ConversationStart = (await client.data_converter.decode(started.input.payloads, [ConversationStart]))[0]
    return begun.agent


def from_application(values: Json) -> Json:
    """Only the conversation knows its agent's variables, so it decides which of these may be written."""
    if reason := why_not_values(values):
        raise Refused("invalid", reason, public=True)
    return {FROM_APPLICATION: values} if values else {}


def digest(value: object) -> bytes:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()


def _marked(seed: bytes) -> str:
    """A UUID that ends with a hash of its beginning, as no id that a host has chosen does."""
    own = uuid.UUID(bytes=seed[:16], version=5).bytes[:_OWN_BYTES]
    return str(uuid.UUID(bytes=own + hashlib.sha256(b"turnstep agent api" + own).digest()[: 16 - _OWN_BYTES]))
