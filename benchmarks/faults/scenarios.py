"""Running a benchmark's scenarios: the public methods of a class.

Each returns whether the product met its target, and what was measured.
"""

import asyncio
import os
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Coroutine, Iterable
from pathlib import Path
from typing import Any

from benchmarks.faults.cluster import Cluster


def names_of(scenarios: type) -> list[str]:
    return [name for name in vars(scenarios) if not name.startswith("_")]


async def run_each(scenarios: object, names: Iterable[str], cluster: Cluster, seconds: float | None = None) -> bool:
    """Whether all met their targets. Each begins once the cluster has as many workers ready as it has at first."""
    all_met, workers = True, len(cluster.workers)
    for name in names:
        await cluster.ready_workers(workers)
        async with asyncio.timeout(seconds):
            met, measured = await getattr(scenarios, name)()
        print(f"{'met   ' if met else 'MISSED'}  {name:19} {measured}; load {os.getloadavg()[0]:.1f}", flush=True)
        all_met &= met
    return all_met


def run_command(
    parser: ArgumentParser, scenarios: type, measure: Callable[[Namespace, Path], Coroutine[Any, Any, bool]]
) -> None:
    """`measure` gets the options, with the chosen names as `scenarios`, and an empty folder."""
    known = names_of(scenarios)
    parser.add_argument("scenarios", nargs="*", default=known, metavar="SCENARIO", help=f"any of {', '.join(known)}")
    options = parser.parse_args()
    if unknown := set(options.scenarios) - set(known):
        parser.error(f"no scenario {', '.join(unknown)}; choose from {', '.join(known)}")
    with tempfile.TemporaryDirectory(prefix="turnstep-benchmark-") as folder:
        met = asyncio.run(measure(options, Path(folder)))
    sys.exit(0 if met else 1)
