"""A turn's trace as text for a terminal. Values are `Text`, so nothing in them is read as markup or escapes."""

import json
import re
from collections.abc import Iterator
from typing import Any, assert_never

from rich.text import Text

from turnstep.schemas.consent import Consent
from turnstep.schemas.conversation import Intervention, TurnResult
from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import SEND_MESSAGE, Routing, Usage
from turnstep.schemas.trace import Changed, Crashed, Entered, Ran, Selected, Summarized, TraceEntry

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str, style: str = "") -> Text:
    """Text from a user, a model or an action, which must not steer the terminal."""
    return Text(_CONTROL.sub("\N{REPLACEMENT CHARACTER}", text), style)


def turn_view(turn: TurnResult) -> Text:
    """Everything that is known of one turn."""
    heading = [f"Turn {turn.number}", turn.origin, "stopped" * turn.stopped, turn.actor and f"by {turn.actor}"]
    heading += [turn.status, f"{turn.seconds:.2f} s", f"{turn.started_at[:19]}Z"]
    lines = [plain(" · ".join(filter(None, heading)), "bold")]
    if turn.message is not None:
        lines.append(_row("user", turn.message, "cyan"))
    lines += [_row("attached", f"{each.url} ({each.media_type})", "cyan") for each in turn.attachments]
    lines += [line for entry in turn.trace for line in entry_view(entry)]
    if turn.untraced:
        lines.append(_row("left out", f"{turn.untraced} entries, for which the trace had no room", "yellow"))
    if asked := turn.confirmation:
        lines.append(_row(f"asks {asked.approver}", f"{asked.name}({_arguments(asked.parameters)})", "yellow"))
    if turn.error:
        lines.append(_row("error", turn.error, "red"))
    lines += [_row("person" if turn.by_person else "agent", reply, "green") for reply in turn.replies]
    return Text("\n").join(lines)


def intervention_view(done: Intervention) -> Text:
    heading = [done.kind.replace("_", " ").capitalize(), done.actor and f"by {done.actor}", f"{done.at[:19]}Z"]
    values = [_row("set", f"{name}: {_json(value)[:2000]}") for name, value in done.variables.items()]
    return Text("\n").join([plain(" · ".join(filter(None, heading)), "bold yellow"), *values])


def entry_line(entry: TraceEntry) -> Text | None:
    """One short line for what has just happened, if it is worth one."""
    match entry:
        case Selected(pick=str()):
            return plain(f"  {entry.topic} → {_pick(entry)}  ({_cost(entry)})", "dim")
        case Ran():
            return plain(f"  {entry.name} ← {_outcome(entry)[:300]}", "red" if entry.failure else "dim")
        case Changed():
            return plain(f"  {entry.variable} = {_json(entry.after)[:200]}", "dim")
    return None


def entry_view(entry: TraceEntry) -> Iterator[Text]:
    match entry:
        case Entered():
            yield _row("topic", entry.topic, "bold")
        case Selected():
            yield _row("instructions", entry.instructions or "(none)", "dim")
            yield _row("offered", ", ".join(entry.offered) or ("(not known)" if entry.left_out else "(no tools)"))
            if entry.left_out:
                how = f", on words alone: {entry.no_embeddings}" if entry.no_embeddings else ""
                yield _row("left out", f"{entry.left_out}, by the shortlist{how}", "yellow")
            for tool, reason in entry.withheld.items():
                yield _row("withheld", f"{tool}: {reason}", "yellow")
            if entry.routing:
                yield _row("router", _routing(entry.routing), "yellow" if entry.routing.reason else "")
            for model, cause in entry.passed_over.items():
                yield _row("passed over", f"{model}: {cause}", "yellow")
            yield _row("picked", f"{_pick(entry)}  ({_cost(entry)})", "magenta")
            for more in entry.more_calls:
                fate = f"  (not run: {more.not_run})" if more.not_run else ""
                yield _row("also picked", f"{more.name}({_arguments(more.parameters)}){fate}", "magenta")
            for reason in entry.dropped_calls:
                yield _row("dropped", reason, "yellow")
        case Summarized(error=None):
            yield _row("summarized", f"{entry.events} events ({_spent(entry.usage)}): {entry.summary}", "dim")
        case Summarized():
            yield _row("no summary", f"of {entry.events} events: {entry.error}", "red")
        case Ran():
            if entry.consent:
                yield from _consent_view(entry.name, entry.consent)
            for number, failure in enumerate(entry.attempts, 1):
                yield _row(f"attempt {number}", f"{failure.kind}: {failure.message}" if failure else "succeeded")
            yield _row(
                "ran", f"{entry.name}({_arguments(entry.parameters)}) on {entry.target}  ({entry.seconds:.2f} s)"
            )
            if entry.usage:
                yield _row("spent", " by ".join(filter(None, [_spent(entry.usage), entry.answered_by])))
            yield _row("result", _outcome(entry), "red" if entry.failure else "")
        case Changed():
            yield _row("set", f"{entry.variable}: {_json(entry.before)} → {_json(entry.after)}")
        case Crashed():
            yield _row("crashed", f"{entry.error}, a bug in turnstep; the worker's log has the traceback", "red")
        case _:
            assert_never(entry)


def _consent_view(name: str, consent: Consent) -> Iterator[Text]:
    yield _row(f"asked {consent.approver}", consent.question, "yellow")
    yield _row("about", f"{name}({_arguments(consent.parameters)}), as {consent.reason}")
    by = f" by {consent.actor or consent.by}" if consent.by and consent.outcome != "withdrawn" else ""
    yield _row(consent.outcome, " ".join(filter(None, [f"{consent.at[:19]}Z{by}", consent.cause])), "yellow")


def _row(label: str, text: str, style: str = "") -> Text:
    return Text.assemble((f"  {label:<13}", "dim"), plain(text.replace("\n", "\n" + " " * 15), style))


def _pick(entry: Selected) -> str:
    if entry.pick in (None, SEND_MESSAGE):
        return "a reply" if entry.pick else "nothing"
    return f"{entry.pick}({_arguments(entry.parameters)})"


def _routing(routing: Routing) -> str:
    verdict = "decided" if routing.decided_by == "router" else f"left it to the model, as {routing.reason}"
    scores = ", ".join(f"{name} {score:.2f}" for name, score in routing.best_first())
    return f"{verdict}  ({scores})" if scores else verdict


def _cost(entry: Selected) -> str:
    if entry.routing and entry.routing.decided_by == "router":
        return f"{entry.seconds:.2f} s, by the router, score {max(entry.routing.scores.values(), default=0):.2f}"
    parts = [f"{entry.seconds:.1f} s", "cached" if entry.cached else _spent(entry.usage)]
    parts += [f"repairs: {entry.repairs}"] * bool(entry.repairs) + [f"by {entry.answered_by}"] * bool(entry.answered_by)
    return ", ".join(parts + [f"in place of {' and '.join(entry.passed_over)}"] * bool(entry.passed_over))


def _spent(usage: Usage) -> str:
    cost = "" if usage.cost is None else f", cost {usage.cost:.6f}"
    cached = f" ({usage.cached_tokens} cached)" if usage.cached_tokens else ""
    return f"{usage.input_tokens}+{usage.output_tokens} tokens{cached}{cost}"


def _outcome(entry: Ran) -> str:
    text = f"{entry.failure.kind}: {entry.failure.message}" if entry.failure else _json(entry.outputs)
    if entry.background:
        text = "started in the background" if entry.background == "started" else f"ended in the background: {text}"
    return f"[simulated] {text}" if entry.simulated else text


def _arguments(parameters: Json) -> str:
    return ", ".join(f"{name}={_json(value)}" for name, value in parameters.items())


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
