"""What the Temporal UI and the list of conversations show of one."""

import re
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue, SearchAttributeKey

from turnstep.schemas.conversation import ConversationState, TurnResult
from turnstep.schemas.listing import STARTED_MEMO, WAIT_MEMO, Wait, WaitedFor
from turnstep.workflows.revision import revised
from turnstep.workflows.turn.expressions import clip, show

AGENT, TOPIC, STATUS = (SearchAttributeKey.for_keyword(f"Turnstep{name}") for name in ("Agent", "Topic", "Status"))
KEYWORD_CHARACTERS = 255
VARIABLES_SHOWN = 25
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")


def details(state: ConversationState, last: TurnResult | None) -> str:
    """Markdown for the workflow's current details, within the UI's 20 KB."""
    lines = [f"**Topic** {_text(state.topic or 'none yet')} · **Status** {state.status} · **Turns** {state.turns}"]
    if last:
        parts = {
            "User": last.message,
            "Tools": " → ".join(use.name for use in last.actions),
            "Person" if last.by_person else "Agent": last.reply,
            "Error": last.error,
        }
        lines += ["", f"#### Turn {last.number}", ""]
        lines += [f"- **{label}** {_text(text, 600)}" for label, text in parts.items() if text]
    if state.variables:
        shown = list(state.variables.items())[:VARIABLES_SHOWN]
        lines += ["", "#### Variables", ""]
        lines += [f"- **{_text(name, 80)}** {_text(value)}" for name, value in shown]
        if hidden := len(state.variables) - len(shown):
            lines.append(f"- and {hidden} more")
    return "\n".join(lines)


class Index:
    """Keeps the search attributes and the memo up to date. Each is upserted only when it changes."""

    def __init__(self) -> None:
        self._wait = self._written = Wait.model_validate(workflow.memo_value(WAIT_MEMO, {}))
        self._last: TurnResult | None = None
        self._asking = False

    def update(self, state: ConversationState, last: TurnResult | None) -> None:
        current = workflow.info().typed_search_attributes
        whole = {AGENT: state.agent, TOPIC: state.topic, STATUS: state.status}
        wanted = {key: value[:KEYWORD_CHARACTERS] for key, value in whole.items() if value}
        if changed := [key.value_set(value) for key, value in wanted.items() if current.get(key) != value]:
            workflow.upsert_search_attributes(changed)
        self._wait, self._last = self._wait_in(state, None if last is self._last else last), last
        if self._wait != self._written and state.status != "ended" and revised():
            workflow.upsert_memo({WAIT_MEMO: self._wait.model_dump()})
            self._written = self._wait

    def carried(self) -> dict[str, Any]:
        """The next run's memo. Left to itself, the SDK would give it the one that this run began with."""
        run = workflow.info()
        kept = {key: RawValue(payload) for key, payload in run.raw_memo.items()}
        return {STARTED_MEMO: run.workflow_start_time.isoformat(), **kept, WAIT_MEMO: self._wait.model_dump()}

    def _wait_in(self, state: ConversationState, new_turn: TurnResult | None) -> Wait:
        was_asking, self._asking = self._asking, state.confirmation is not None
        if question := state.confirmation:
            return Wait(waiting_for=question.approver, waiting_since=question.asked_at)
        if state.status != "escalated":
            return Wait()
        who: WaitedFor = "user" if self._wait.waiting_for == "user" and not was_asking else "person"
        if new_turn and not new_turn.origin:
            who = "user" if new_turn.by_person else "person"
        since = self._wait.waiting_since if who == self._wait.waiting_for else workflow.now().isoformat()
        return Wait(waiting_for=who, waiting_since=since)


def _text(value: Any, limit: int = 160) -> str:
    """One line in which no character is markup."""
    data = show(clip(value, 4 * limit)).encode()  # This runs after every request, so it must not walk a large value.
    line = " ".join(data[:limit].decode(errors="ignore").split()) + ("…" if len(data) > limit else "")
    return _PUNCTUATION.sub(r"\\\g<0>", line)
