"""A message's turn as the Agent API's server-sent events."""

import itertools
import logging
import re
import time
import uuid
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

from fastapi.sse import ServerSentEvent

from turnstep.app.server import following
from turnstep.app.server.agent_api import errors
from turnstep.app.server.agent_api.exchange import Exchange, missed
from turnstep.app.server.agent_api.messages import BETWEEN_REPLIES
from turnstep.app.server.problems import EXPECTED
from turnstep.schemas.conversation import Progress, TurnResult
from turnstep.schemas.drafts import DraftText, DraftWithdrawn
from turnstep.schemas.frozen import Json

logger = logging.getLogger(__name__)

WORKING = "Working on it"
# What a turn says that it is doing, unless an action has a progress message. That is for the operator.
_STEP = re.compile(r"((Choosing in|Running) \S+)?")


class Chunks:
    """The text that a client has on show. It can only be added to, or be voided whole."""

    def __init__(self) -> None:
        self._shown, self._offsets = "", itertools.count(1)

    def become(self, text: str) -> Iterator[Json]:
        if not text.startswith(self._shown):
            self._shown = ""
            yield _part("ValidationFailureChunk", offset=next(self._offsets))
        if delta := text[len(self._shown) :]:
            self._shown = text
            yield _part("TextChunk", offset=next(self._offsets), message=delta, formatType="Text")


async def events(exchange: Exchange, answered: list[Json] | None, path: str) -> following.Events:
    """`answered` is given for a repeat. Whatever happens, the last event is the end of the turn."""
    origin, trace, offsets = str(uuid.uuid4()), uuid.uuid4().hex, itertools.count()
    async with aclosing(_messages(exchange, answered, path)) as parts:
        async for part in parts:
            offset, name = next(offsets), re.sub(r"(?<=.)(?=[A-Z])", "_", part["type"]).upper()
            stamp = {"timestamp": int(time.time() * 1000), "originEventId": f"{origin}-REQ", "traceId": trace}
            yield ServerSentEvent(event=name, id=f"{origin}-{offset}", data=stamp | {"offset": offset, "message": part})


async def _messages(exchange: Exchange, answered: list[Json] | None, path: str) -> AsyncGenerator[Json]:
    chunks, earlier, told = Chunks(), missed(exchange.past), None
    drafts: dict[str, str] = {}
    changes = following.follow_message(exchange.gateway, exchange.session, exchange.message_id, text=True)
    try:
        async with aclosing(changes):
            while not answered:
                match change := await anext(changes):
                    case TurnResult():
                        answered = await exchange.answer(change)
                    case Progress() if (doing := WORKING if _STEP.fullmatch(change.doing) else change.doing) != told:
                        yield _part("ProgressIndicator", indicatorType="ACTION", message=(told := doing))
                    case DraftText():
                        drafts[change.draft] = drafts.get(change.draft, "") + change.delta
                    case DraftWithdrawn():
                        del drafts[change.draft]
                if isinstance(change, DraftText | DraftWithdrawn):
                    for part in chunks.become(BETWEEN_REPLIES.join([*earlier, *drafts.values()])):
                        yield part
        parts = [*chunks.become(answered[0]["message"]), *answered]
    except Exception as error:  # The status line has gone by now.
        if not isinstance(error, EXPECTED):
            logger.exception("A streamed message of the Agent API failed")
        body = errors.body_of(errors.told(error), path)
        parts = [*chunks.become(""), _part("Error", httpStatus=body.pop("status"), **body)]
    for part in [*parts, _part("EndOfTurn")]:
        yield part


def _part(kind: str, **fields: object) -> Json:
    return {"type": kind, "id": str(uuid.uuid4()), **fields}
