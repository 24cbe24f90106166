"""Run one half of the cases, and keep each mark as it comes, so that a run which was stopped can carry on."""

import argparse
import asyncio
import json
from collections import Counter
from collections.abc import Awaitable, Callable
from pathlib import Path

from cases import Call, Json, mark, read_lines

HALVES = ("tuning", "reported")


def half(cases: list[Json], name: str) -> list[Json]:
    """Every other case, with the categories spread evenly, so that any first few are a fair sample."""
    cases = cases[HALVES.index(name) :: 2]
    sizes, seen = Counter(case["category"] for case in cases), Counter[str]()
    places = {}
    for case in cases:
        places[case["id"]] = (seen[case["category"]] + 0.5) / sizes[case["category"]]
        seen[case["category"]] += 1
    return sorted(cases, key=lambda case: places[case["id"]])


def arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cases", type=Path, help="a JSON Lines file of cases")
    parser.add_argument("marks", type=Path, help="the file to add the marks to; the cases in it are skipped")
    parser.add_argument("--half", choices=HALVES, default="tuning")
    parser.add_argument("--first", type=int, help="take only this many cases of the half")
    parser.add_argument("--at-once", type=int, default=4, help="requests in flight")
    return parser.parse_args()


async def score(given: argparse.Namespace, answer: Callable[[Json], Awaitable[Call | None]]) -> None:
    """An answer of None is a reply."""
    given.marks.touch()
    done = {line["id"] for line in read_lines(given.marks)}
    waiting = (case for case in half(read_lines(given.cases), given.half)[: given.first] if case["id"] not in done)

    async def work() -> None:
        for case in waiting:
            try:
                call = await answer(case)
                result = {"mark": mark(case, call), "call": call}
            except Exception as error:
                result = {"mark": "failed", "error": repr(error)}
            line = json.dumps({"id": case["id"], "tool_fits": bool(case["expected"]), **result})
            with given.marks.open("a") as marks:
                print(line, file=marks)
            print(line, flush=True)

    await asyncio.gather(*(work() for _ in range(given.at_once)))
