"""Limits on what a spec's YAML may stand for. Aliases let a small file stand for a huge one, so its size is no guide.

The count is kept while the file is parsed, and an alias adds what its anchor was found to hold. Nothing is expanded.
"""

from typing import Any, NamedTuple

import yaml

VALUES = 200_000
CHARACTERS = 16_000_000
LEVELS = 200


class OverLimit(Exception):
    def __init__(self, mark: yaml.Mark, cause: str) -> None:
        super().__init__(cause)
        self.mark = mark


class _Extent(NamedTuple):
    values: int
    characters: int
    levels: int


class LimitedLoader(yaml.SafeLoader):
    """Raises `OverLimit` at the value or the alias that passes a limit."""

    def __init__(self, stream: str) -> None:
        super().__init__(stream)
        self._values = self._characters = self._level = self._deepest = 0
        self._anchored: dict[str, _Extent] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        mark = event.start_mark
        if isinstance(event, yaml.AliasEvent):
            node = super().compose_node(parent, index)
            if event.anchor not in self._anchored:
                raise OverLimit(mark, "an alias refers to itself, so the spec would expand without limit")
            self._add(self._anchored[event.anchor], mark)
            return node

        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = 0
        # A tag counts too, since a %TAG directive can give every one a long prefix.
        self._add(_Extent(1, len(getattr(event, "value", "")) + len(event.tag or ""), 1), mark)
        self._level += 1
        node = super().compose_node(parent, index)
        self._level -= 1
        if event.anchor:
            levels = self._deepest - self._level
            self._anchored[event.anchor] = _Extent(self._values - values, self._characters - characters, levels)
        self._deepest = max(self._deepest, deepest)
        return node

    def _add(self, extent: _Extent, mark: yaml.Mark) -> None:
        self._values += extent.values
        self._characters += extent.characters
        self._deepest = max(self._deepest, self._level + extent.levels)
        for reached, limit, unit, way_out in (
            (self._values, VALUES, "values", "split it, or use fewer aliases"),
            (self._characters, CHARACTERS, "characters", "split it, or use fewer aliases"),
            (self._deepest, LEVELS, "levels", "nest or merge less deeply"),
        ):
            if reached > limit:
                raise OverLimit(mark, f"the spec expands past the limit of {limit} {unit}; {way_out}")
