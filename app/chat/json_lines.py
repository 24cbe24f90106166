"""A chat for programs: one JSON line out for each line in."""

import json
from typing import TextIO

from turnstep.app.chat.lines import piped_lines
from turnstep.schemas.conversation import ConversationState, TurnResult
from turnstep.workflows import ConversationClient, ConversationError

_FIELDS = {"topic", "status", "actions", "variables", "confirmation", "error"}


async def chat_in_json(conversation: ConversationClient, state: ConversationState, out: TextIO) -> None:
    async for line in piped_lines():
        try:
            turn = await conversation.send(line)
        except ConversationError as error:  # the line was no turn, so the conversation stands as it did
            unchanged = (await conversation.state()).model_dump(include=_FIELDS)
            turn = TurnResult(number=0, error=str(error), **unchanged)
        result = {"reply": turn.reply, **turn.model_dump(mode="json", include=_FIELDS)}
        print(json.dumps(result | {"welcome": state.welcome, "conversation_id": conversation.id}), file=out, flush=True)
