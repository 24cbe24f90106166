"""A lean conversation stores once what its turns' results repeat: instructions, tools and unchanged variables.

A result is stored whole and marked as a `base`, or as its differences from the base that `like` names. An entry of its
trace names an entry of that base in the same way. Only a sender that asks in a header gets such a result, so a program
that calls the update by name still gets them all whole.
"""

# ruff: noqa: A002 - the SDK names these arguments `input` and `next`

from dataclasses import dataclass
from typing import Any

from temporalio import worker, workflow

from turnstep.schemas.conversation import TurnResult
from turnstep.schemas.frozen import Json, size_of

HEADER = "turnstep-brief"
BASES_KEPT = 8
ENTRIES_COMPARED = 24
_ALWAYS = ("number", "message_id", "replies", "topic", "status")


def differences(turn: Json, base: Json) -> Json:
    """The turn itself, if it lacks a field of the base, or has other variables."""
    if not (base.keys() <= turn.keys() and list(base["variables"]) == list(turn["variables"])):
        return turn
    brief = {"like": base["message_id"], **{key: turn[key] for key in _ALWAYS}, **_changed(turn, base)}
    brief["trace"] = [_nearest(entry, base["trace"]) for entry in turn["trace"]]
    if "variables" in brief:
        brief["variables"] = _changed(turn["variables"], base["variables"])
    return brief


def restored(stored: Json, base: Json | None) -> TurnResult:
    if base:
        trace = [base["trace"][entry["like"]] | entry if "like" in entry else entry for entry in stored["trace"]]
        stored = base | stored | {"trace": trace, "variables": base["variables"] | stored.get("variables", {})}
    return TurnResult.model_validate(stored)


def _nearest(entry: Json, earlier: list[Json]) -> Json:
    alike = [
        {"like": at, **_changed(entry, each)}
        for at, each in enumerate(earlier[:ENTRIES_COMPARED])
        if each["kind"] == entry["kind"] and each.keys() <= entry.keys()
    ]
    return min([entry, *alike], key=size_of)


def _changed(new: Json, old: Json) -> Json:
    """To Python, `1`, `1.0` and `True` are equal."""
    return {key: value for key, value in new.items() if key not in old or repr(value) != repr(old[key])}


@dataclass
class _Base:
    whole: Json
    latest: Json
    wasted: int = 0
    """The bytes that would have been saved, had each turn been told from the one before."""


class Bases:
    """One for each path through the topics. A base is replaced once keeping it has cost as much as a new one."""

    def __init__(self) -> None:
        self._bases: dict[frozenset[str], _Base] = {}

    def stored(self, result: TurnResult) -> Json:
        turn = result.model_dump(mode="json")
        topics = frozenset(entry.topic for entry in result.trace if entry.kind == "selected")
        if base := self._bases.pop(topics, None):
            brief = differences(turn, base.whole)
            wasted = base.wasted + max(0, size_of(brief) - size_of(differences(turn, base.latest)))
            if wasted < size_of(turn) - size_of(brief):
                self._bases[topics] = _Base(base.whole, turn, wasted)
                return brief
        self._bases = dict([*self._bases.items(), (topics, _Base(turn, turn))][-BASES_KEPT:])
        return turn | {"base": True}


class LeavingOutRepeats(worker.Interceptor):
    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return _Inbound


class _Inbound(worker.WorkflowInboundInterceptor):
    def __init__(self, next: worker.WorkflowInboundInterceptor) -> None:
        super().__init__(next)
        self._bases = Bases()

    async def handle_update_handler(self, input: worker.HandleUpdateInput) -> Any:
        result = await super().handle_update_handler(input)
        is_wanted = HEADER in input.headers and isinstance(result, TurnResult) and workflow.instance()._is_lean()
        # What a replay gives is thrown away, and another release may have stored that turn differently.
        return self._bases.stored(result) if is_wanted and not workflow.unsafe.is_replaying() else result
