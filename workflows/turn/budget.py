"""The tokens that a turn and a conversation may spend. An answer that passes a budget is paid for, but not used."""

from turnstep.schemas.calls import Outcome
from turnstep.schemas.config import AgentSettings
from turnstep.schemas.conversation import Memory
from turnstep.schemas.selection import Selection, SelectionRequest, Usage, is_routed
from turnstep.schemas.window import tokens_in
from turnstep.workflows.turn.effects import TurnFailed
from turnstep.workflows.turn.invocation import Invocation
from turnstep.workflows.turn.state import Turn


def is_set(settings: AgentSettings) -> bool:
    return bool(settings.max_turn_tokens or settings.max_conversation_tokens)


def _tokens_of(usage: Usage) -> int:
    return max(usage.input_tokens, 0) + max(usage.output_tokens, 0)


def spent_on(request: SelectionRequest, selection: Selection) -> int:
    """A server that reports no usage must not lift the budget, so then it is an estimate."""
    if selection.cached or is_routed(selection):
        return 0
    answer = {"text": selection.text} if selection.is_reply else selection.parameters
    return _tokens_of(selection.usage) or tokens_in([request, answer])


async def allows(turn: Turn, call: Invocation) -> None:
    """The rule for calls. Only a prompt binding spends tokens."""
    if call.contract.plan and call.contract.plan.kind == "prompt":
        check(turn)


def pay_for_call(turn: Turn, outcome: Outcome) -> None:
    _spend(turn, _tokens_of(outcome.usage) if outcome.usage else 0)


def pay_for_selection(turn: Turn, request: SelectionRequest, selection: Selection) -> None:
    """Raises `TurnFailed` if that passes a budget."""
    if is_set(turn.program.settings):
        _spend(turn, spent_on(request, selection))
        check(turn)


def pay_for_no_answer(turn: Turn, request: SelectionRequest) -> None:
    """A failed selection reports no usage. It made a call and two repairs."""
    _spend(turn, 3 * tokens_in(request))


def _spend(turn: Turn, tokens: int) -> None:
    turn.counts["tokens"] += tokens
    spend_in_conversation(turn.program.settings, turn.memory, tokens)


def spend_in_conversation(settings: AgentSettings, memory: Memory, tokens: int) -> None:
    memory.tokens += tokens if settings.max_conversation_tokens else 0


def is_spent(settings: AgentSettings, memory: Memory) -> bool:
    return memory.tokens > (settings.max_conversation_tokens or memory.tokens)


def check(turn: Turn) -> None:
    settings, spent = turn.program.settings, turn.counts["tokens"]
    if is_spent(settings, turn.memory):
        limit = settings.max_conversation_tokens
        raise TurnFailed(f"the conversation passed its limit of {limit} (max_conversation_tokens)")
    if spent > (limit := settings.max_turn_tokens or spent):
        raise TurnFailed(f'the turn passed its limit of {limit} (max_turn_tokens) in topic "{turn.memory.topic}"')
