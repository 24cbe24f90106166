"""How fast scripts load and are checked, and how that grows with size: `python benchmarks/load_scripts.py FOLDER`.

Times are the least CPU time of several runs, so other work on the machine changes them little.
"""

import argparse
import gc
import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from turnstep.agentscript import parse
from turnstep.app.check.checker import check_script, findings
from turnstep.schemas.limits import SCRIPT_BYTES

TOPIC = re.compile(r"^(?:start_agent|subagent|topic) (\w+):.*?(?=^\w|\Z)", re.MULTILINE | re.DOTALL)
GUARD = "start_agent a:\n  before_reasoning:\n    if "


def least_time(work: Callable[[], object], runs: int = 3) -> float:
    times = []
    for _ in range(runs):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def enlarged(script: str, size: int) -> str:
    """A script with renamed copies of its topics added, until it has `size` characters."""
    topics = list(TOPIC.finditer(script))
    parts, length = [script], len(script)
    while length < size:
        topic = topics[len(parts) % len(topics)]
        parts.append(f"subagent {topic[1]}_{len(parts)}:{topic[0].partition(':')[2]}")
        length += len(parts[-1])
    return "\n".join(parts)


def load_and_check(text: str) -> None:
    agent = parse(text).agent
    assert agent
    list(findings(agent, None))


def refuse(text: str) -> None:
    assert [diagnostic.code for diagnostic in parse(text).diagnostics if diagnostic.severity == "error"] == ["limit"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    paths = sorted(parser.parse_args().folder.rglob("*.agent"), key=lambda path: path.stat().st_size)
    if not paths:
        parser.error("there is no .agent file in that folder")

    megabytes = sum(path.stat().st_size for path in paths) / 1e6
    seconds = least_time(lambda: [check_script(str(path)) for path in paths])
    print(
        f"{len(paths)} scripts, {megabytes:.2f} MB, loaded and checked: {seconds:.2f} s, {megabytes / seconds:.2f} MB/s"
    )

    largest = paths[-1].read_text(encoding="utf-8-sig")
    for factor in (1, 2, 5, 10):
        text = enlarged(largest, min(factor * len(largest), SCRIPT_BYTES * 9 // 10))
        seconds, megabytes = least_time(partial(load_and_check, text)), len(text.encode()) / 1e6
        # Python's collector makes its full passes only once the heap has grown, which hides the loader's own slope.
        gc.disable()
        own = least_time(partial(load_and_check, text))
        gc.enable()
        rates = f"{seconds / megabytes:.2f} s/MB, or {own / megabytes:.2f} with the garbage collector off"
        print(f"largest script x{factor}, {megabytes:.2f} MB: {seconds:.3f} s, {rates}")

    room = SCRIPT_BYTES - 1000
    refused = {
        "one byte over the size limit": "#" * (SCRIPT_BYTES + 1),
        "2 MiB of brackets": GUARD + "(" * room,
        "2 MiB of member lookups": GUARD + "@variables" + ".a" * (room // 2),
        "2 MiB of signs": GUARD + "-" * room,
        "2,000 nested blocks": "".join(f"{' ' * depth}a:\n" for depth in range(2000)),
        "too deep only at the end of 1.9 MiB": f"{enlarged(largest, room * 19 // 20)}\n{GUARD}{'(' * 200}",
        "too deep only after 2 MiB of one-word lines": "a:\n" * (room // 3) + GUARD + "(" * 200,
    }
    for name, text in refused.items():
        print(f"refused, {name}: {least_time(partial(refuse, text)):.3f} s")


if __name__ == "__main__":
    main()
