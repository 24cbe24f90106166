"""The plot of history size against turns, as SVG."""

import math
from collections.abc import Iterator
from typing import Any

LINES = {
    "pydantic_ai": ("Pydantic AI", "#b45309", False),
    "agents_sdk": ("OpenAI Agents SDK", "#7c3aed", False),
    "pydantic_ai_window": ("Pydantic AI, equal window", "#b45309", True),
    "agents_sdk_window": ("OpenAI Agents SDK, equal window", "#7c3aed", True),
    "default": ("turnstep, equal window", "#0369a1", True),
    "stepped": ("turnstep", "#0369a1", False),
    "lean": ("turnstep, lean, equal window", "#047857", True),
}
WIDTH, HEIGHT = 820, 420
LEFT, RIGHT, TOP, BOTTOM = 60, 520, 40, 370
LABEL_HEIGHT = 16


def history(contenders: dict[str, dict[str, Any]]) -> str:
    sizes = {
        name: {int(turn): size for turn, size in contenders[name]["history_bytes_by_turn"].items()} for name in LINES
    }
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}"'
            ' font-family="sans-serif" font-size="13" fill="#374151">',
            "<title>The size of one conversation's history against its turns</title>",
            f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
            *_drawing(sizes),
            "</svg>\n",
        ]
    )


def _drawing(sizes: dict[str, dict[int, int]]) -> Iterator[str]:
    turns = max(sizes["default"])
    megabytes = math.ceil(max(line[turns] for line in sizes.values()) / 1e7) * 10

    def x(turn: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * turn / turns, 1)

    def y(size: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * size / 1e6 / megabytes, 1)

    yield f'<text x="{LEFT}" y="{TOP - 18}">History in Temporal, MB</text>'
    yield f'<text x="{x(turns / 2)}" y="{BOTTOM + 40}" text-anchor="middle">Turns</text>'
    for tick in range(0, megabytes + 1, 10):
        yield f'<path d="M{LEFT} {y(tick * 1e6)}H{RIGHT}" stroke="#e5e7eb"/>'
        yield f'<text x="{LEFT - 8}" y="{y(tick * 1e6) + 4}" text-anchor="end">{tick}</text>'
    for tick in range(0, turns + 1, turns // 5):
        yield f'<text x="{x(tick)}" y="{BOTTOM + 20}" text-anchor="middle">{tick}</text>'
    label_y = math.inf
    for name in sorted(sizes, key=lambda name: sizes[name][turns]):
        (label, colour, dashed), last = LINES[name], sizes[name][turns]
        points = " ".join(f"{x(turn)},{y(size)}" for turn, size in ({0: 0} | sizes[name]).items())
        dashes = ' stroke-dasharray="5 4"' if dashed else ""
        yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"{dashes}/>'
        label_y = min(y(last) + 4, label_y - LABEL_HEIGHT)
        yield f'<text x="{RIGHT + 10}" y="{label_y:.1f}" fill="{colour}">{label}: {last / 1e6:.1f}</text>'
