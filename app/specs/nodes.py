"""A spec as a tree whose scalars are still text, and whose every node knows its place.

YAML would take `no` for False, `007` for 7 and `2030-01-01` for a date. Here the agent's declared types decide.
"""

from bisect import bisect_right
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from turnstep.schemas.names import suggestion


class SpecError(Exception):
    """A spec cannot be run. Each line of the message names a place and a cause."""


class SkippedSpec(SpecError):
    """A sound spec, of a kind that only Salesforce can run."""

    def __init__(self, node: "Node", does: str) -> None:
        super().__init__(f"{node.faults.file}:{node.at[0]}:{node.at[1]}: skipped: it {does}")
        self.does = does


@dataclass
class Faults:
    """All that is wrong with a spec, so that one run reports it all."""

    file: Path
    of_one_case: bool = False
    """These stop that case, and not the whole spec."""
    _found: set[tuple[int, int, str]] = field(default_factory=set)

    def add(self, at: tuple[int, int], cause: str) -> None:
        self._found.add((*at, cause))

    def fatal(self, at: tuple[int, int], cause: str) -> SpecError:
        """For a fault after which nothing more can be read."""
        return SpecError(f"{self.file}:{at[0]}:{at[1]}: error: {cause}")

    @property
    def lines(self) -> list[str]:
        return [f"{self.file}:{line}:{column}: error: {cause}" for line, column, cause in sorted(self._found)]

    def raise_any(self) -> None:
        if self._found:
            raise SpecError("\n".join(self.lines))

    def split(self, starts: list[tuple[int, int]], end: tuple[int, int] | None) -> "list[Faults]":
        """Hand what was found so far to the cases that begin at these places."""
        own = {start: Faults(self.file, of_one_case=True) for start in starts}
        ordered = sorted(own)
        for fault in list(self._found):
            if (after := bisect_right(ordered, fault[:2])) and not (end and fault[:2] >= end):
                own[ordered[after - 1]].add(fault[:2], fault[2])
                self._found.remove(fault)
        return [own[start] for start in starts]


@dataclass(frozen=True)
class Node:
    """One value. Asked for the wrong shape, it records a fault and answers with an empty value."""

    faults: Faults
    label: str
    at: tuple[int, int]
    key_at: tuple[int, int]
    value: "str | list[Node] | dict[str, Node]" = ""
    quoted: bool = False
    null: bool = True

    def fault(self, cause: str) -> None:
        self.faults.add(self.at, cause)

    def key_fault(self, cause: str) -> None:
        self.faults.add(self.key_at, cause)

    def reporting_to(self, faults: Faults) -> "Node":
        value = self.value
        if isinstance(value, list):
            value = [item.reporting_to(faults) for item in value]
        elif isinstance(value, dict):
            value = {key: item.reporting_to(faults) for key, item in value.items()}
        return replace(self, faults=faults, value=value)

    def __getitem__(self, key: str) -> "Node":
        """The value under a key. A missing key reads as one with nothing after it."""
        found = self.value.get(key) if isinstance(self.value, dict) else None
        return found or Node(self.faults, key, self.at, self.at)

    def text(self, *, required: bool = False) -> str:
        if not isinstance(self.value, str):
            self.fault(f'"{self.label}" must be text; put it in quotes if it holds brackets or a colon')
            return ""
        if required and not self.value.strip():
            self.fault(f'"{self.label}" is missing')
        return self.value.strip()

    def items(self) -> "list[Node]":
        """A list's items. A lone value stands for a list of one."""
        return self.value if isinstance(self.value, list) else [] if self.null else [self]

    def entries(self) -> "dict[str, Node]":
        if isinstance(self.value, dict):
            return self.value
        if not self.null:
            self.fault(f'"{self.label}" must hold `key: value` lines')
        return {}

    def has_keys(self, known: Collection[str]) -> bool:
        """Whether this is a mapping of known keys. If not, a key that seems to be missing is no news."""
        strangers = {key: node for key, node in self.entries().items() if key not in known}
        for key, node in strangers.items():
            node.key_fault(f'unknown key "{key}"{way_out(key, known)}')
        return not strangers and (self.null or isinstance(self.value, dict))


def way_out(name: str, known: Collection[str]) -> str:
    """The end of a message about an unknown name."""
    return suggestion(name, known) or (f"; use one of {', '.join(known)}" if 0 < len(known) <= 20 else "")


def choice(node: Node, kind: str, known: Collection[str]) -> str | None:
    if (name := node.text()) in known:
        return name
    if not node.null and name:
        node.fault(f'no {kind} "{name}"{way_out(name, known)}')
    return None
