"""Setting up a chat: the script, a worker for it, and the conversation."""

import contextlib
import json
import logging
import sys
import uuid
from pathlib import Path
from typing import Any

from turnstep import agentscript
from turnstep.app.chat.json_lines import JsonChat
from turnstep.app.chat.staff import Staff
from turnstep.app.chat.terminal import TerminalChat
from turnstep.app.connection import hosting, plugin_for, report_unbound
from turnstep.app.project.hosted import hosted_script
from turnstep.app.project.scripts import script_named
from turnstep.app.running import CommandError
from turnstep.schemas.agent import Agent
from turnstep.schemas.frozen import Json
from turnstep.schemas.names import suggestion
from turnstep.schemas.value_types import schema_of, why_not_json, why_not_type
from turnstep.steps.hosting.agents import refuse_hosted
from turnstep.workflows import ConversationClient


async def host_chat(
    file: Path | None, assignments: list[str], context: list[str], *, as_json: bool, simulate: bool, resume: str | None
) -> None:
    if context and resume:
        raise CommandError("a conversation keeps the context that it began with, so leave --context out")
    agent = agentscript.load(file := script_named(file))
    refuse_hosted(agent)
    variables = {name: _from_text(agent, name, text) for name, text in _pairs("--var", assignments).items()}
    values = _pairs("--context", context)
    conversation_id = resume or f"chat-{uuid.uuid4().hex[:12]}"
    queue = f"turnstep-{conversation_id}"
    out = sys.stdout
    logging.getLogger("turnstep.turns").setLevel(logging.ERROR)  # The chat itself shows why a turn failed.
    # Whatever an action prints must not land among the JSON lines.
    with contextlib.redirect_stdout(sys.stderr if as_json else out):
        hosted = hosted_script(file, agent)
        plugin = plugin_for(hosted, simulate=simulate)
        async with hosting(plugin, queue) as connection:
            conversation = ConversationClient(
                connection.client,
                conversation_id,
                agent=None if resume else agent.name,
                task_queue=queue,
                variables=variables,
                context=values,
            )
            state = await (conversation.set_variables(variables) if resume else conversation.open())
            if state.agent != agent.name:
                raise CommandError(f'conversation "{conversation_id}" is with "{state.agent}", not "{agent.name}"')
            report_unbound(plugin, [each.name for each in hosted.everyone], simulate=simulate)
            print(f"Conversation {conversation_id}", *filter(None, [connection.link(conversation_id)]), file=sys.stderr)
            staff = Staff(conversation, connection.client, [queue, connection.settings.task_queue])
            await (JsonChat(staff, state, out) if as_json else TerminalChat(staff, state)).run()


def _pairs(flag: str, assignments: list[str]) -> Json:
    values = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise CommandError(f'{flag} takes NAME=VALUE, not "{assignment}"')
        values[name] = text
    return values


def _from_text(agent: Agent, name: str, text: str) -> Any:
    """The value that `text` spells in the variable's declared type: itself for a string, and otherwise as JSON."""
    types = {variable.name: variable.type for variable in agent.variables}
    if name not in types:
        raise CommandError(f'no variable "{name}" in agent "{agent.name}"{suggestion(name, types)}')
    kind = schema_of(types[name]).get("type")
    try:
        value = text if kind == "string" else json.loads(text.lower() if kind == "boolean" else text)
    except (ValueError, RecursionError):
        reason = why_not_json(name, text) or why_not_type(name, text, types[name])
        raise CommandError(f"""{reason or f'variable "{name}" takes any value'}; write it as JSON""") from None
    if reason := why_not_json(name, value) or why_not_type(name, value, types[name]):
        raise CommandError(reason)
    return value
