"""The binding through which one agent of a project calls another.

The called agent has a conversation of its own, with its own variables, history and settings, which lasts as long as
the caller's goes on using it. The call's key is the message's id, so a second attempt takes no second turn.
"""

import asyncio
import inspect
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta
from itertools import count
from typing import Annotated, Any

from pydantic import Field
from temporalio import activity

from turnstep.schemas import limits
from turnstep.schemas.agent import DEFAULT_ESCALATION, Agent
from turnstep.schemas.bindings import PythonBinding
from turnstep.schemas.connected import ESCALATED, USER_MESSAGE
from turnstep.schemas.consent import Confirmation
from turnstep.schemas.conversation import TurnResult
from turnstep.schemas.frozen import Json
from turnstep.steps.actions.declare import ActionContext, ActionFailed
from turnstep.workflows import ConversationClient, ConversationError

CALLERS = "turnstep_callers"
"""In a called conversation's context: the ids of those that led to it, the user's own first."""
# It is a whole turn, and on the local model one takes minutes. A dead worker is noticed by its heartbeat.
TURN_SECONDS = 3600
_ENDING_SECONDS = 10
_BEYOND_ME = "I cannot help with this myself."
_WORD_FOR_WORD = "Give the user this text word for word, or their answer will not count."


class Connector:
    """Calls one agent. Each input sets the variable of that name."""

    def __init__(self, agent: Agent, inputs: Iterable[str]) -> None:
        self.agent = agent
        self.opened: dict[str, ConversationClient] | None = None
        """Kept only within `ending`."""
        # A script's name for an input need not be one that Python allows.
        self._inputs = {f"input_{at}": name for at, name in enumerate(sorted({*inputs} - {USER_MESSAGE}))}
        keyword, parameter = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter
        self.__signature__ = inspect.Signature(
            [
                parameter("context", keyword, annotation=ActionContext),
                parameter(USER_MESSAGE, keyword, annotation=str, default=""),
                *(
                    parameter(key, keyword, annotation=Annotated[Any, Field(alias=name)], default=None)
                    for key, name in self._inputs.items()
                ),
            ]
        )

    def binding(self, *, untrusted: bool, guarded: bool) -> PythonBinding:
        rules: Json = {"untrusted": untrusted, "guarded": guarded and list(self._inputs.values())}
        return PythonBinding(function=self, description=self.agent.name, timeout=TURN_SECONDS, **rules)

    async def __call__(self, *, context: ActionContext, user_message: str = "", **inputs: Any) -> Json:
        name, callers = self.agent.name, [*context.values.get(CALLERS, []), context.conversation_id or ""]
        if len(callers) > limits.DELEGATION_DEPTH:
            raise ActionFailed("escalate", f"Agents have called each other {limits.DELEGATION_DEPTH} deep.")
        if not user_message.strip():
            raise ActionFailed("ask_user", f"{name} needs a message in words.")
        declared = {variable.name.casefold(): variable.name for variable in self.agent.variables}
        declared |= {variable.name: variable.name for variable in self.agent.variables}
        given = {self._inputs[key]: value for key, value in inputs.items() if value is not None}
        names = {each: declared.get(each) or declared.get(each.casefold()) for each in given}
        variables = {variable: given[each] for each, variable in names.items() if variable}
        try:
            conversation, turn = await self._send(user_message, variables, callers, context)
        except ConversationError as error:
            raise ActionFailed("escalate", f"{name} did not take the message: {error}") from None
        if turn.error:
            raise ActionFailed("escalate", f'The turn of {name} failed; see conversation "{conversation.id}".')
        result: Json = {"text": turn.reply, "conversation": conversation.id}
        if turn.status == "escalated":  # The caller escalates in its place, and says so itself.
            await conversation.end()
            result |= {ESCALATED: True, "text": turn.reply.removesuffix(DEFAULT_ESCALATION).strip() or _BEYOND_ME}
        if turn.confirmation and turn.confirmation.approver == "user":
            result["note"] = _WORD_FOR_WORD
        if unused := [each for each, variable in names.items() if not variable]:
            result["inputs_with_no_variable"] = unused
        return result

    async def _send(
        self, text: str, variables: Json, callers: list[str], context: ActionContext
    ) -> tuple[ConversationClient, TurnResult]:
        client, key = activity.client(), context.idempotency_key
        # An id can be used again once its history has expired, and the next user must not get this one's agent.
        origin = (await client.get_workflow_handle(callers[-1]).describe()).raw_info.first_run_id
        for number in count(1):
            conversation = ConversationClient(
                client,
                f"{self.agent.name[:80]}-{origin}-{number}",
                agent=self.agent.name,
                task_queue=activity.info().task_queue,
                variables=variables,
                context={**context.values, CALLERS: callers},
            )
            if self.opened is not None:
                self.opened[conversation.id] = conversation
            try:
                state = await conversation.set_variables(variables)
                question = state.confirmation
                answers = question.id if question and await _was_put_to_user(question, text, callers[0]) else ""
                return conversation, await conversation.send(text, message_id=key, answers=answers)
            except ConversationError as error:
                if error.kind != "ended":
                    raise
            except asyncio.CancelledError:
                if (why := activity.cancellation_details()) and why.cancel_requested:  # and not a worker's shutdown
                    with suppress(ConversationError):
                        await conversation.stop()
                raise
            for turn in (await conversation.transcript(last=1)).turns if context.attempt > 1 else []:
                if turn.message_id == key:  # An earlier attempt ended it.
                    return conversation, turn
        raise AssertionError


@asynccontextmanager
async def ending(connectors: Collection[Connector]) -> AsyncIterator[None]:
    """For a worker whose queue dies with it, so that nothing could end these conversations afterwards."""
    opened: dict[str, ConversationClient] = {}
    for connector in connectors:
        connector.opened = opened
    try:
        yield
    finally:
        with suppress(TimeoutError):
            async with asyncio.timeout(_ENDING_SECONDS):
                await asyncio.gather(*(each.end() for each in opened.values()), return_exceptions=True)


async def _was_put_to_user(question: Confirmation, text: str, users_own: str) -> bool:
    """Whether `text` is what the user wrote after reading this very question.

    A model stands between them, which may reword the question, ask one of its own, or pass one yes on twice.
    """
    conversation = ConversationClient(activity.client(), users_own)
    running, turns = await conversation.progress(), (await conversation.transcript(last=1)).turns
    if not (running and running.message == text and turns and turns[0].reply.strip().endswith(question.question)):
        return False
    began, asked = datetime.fromisoformat(turns[0].started_at), datetime.fromisoformat(question.asked_at)
    # A message that was already queued begins at the instant when the turn before it ends.
    ended = began + timedelta(seconds=turns[0].seconds, milliseconds=2)
    return began <= asked <= ended < datetime.fromisoformat(running.started_at)
