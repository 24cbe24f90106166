"""Run conversations while workers, Temporal, Valkey and the model fail, and check that nothing is lost or done twice.

    python -m benchmarks.faults [--short] [--seed 1] [--sabotage {key,rerun,disk}]

The exit status is 1 if a guarantee is broken. The logs and Temporal's database are then kept.
"""

import argparse
import asyncio
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.faults.chaos import Blow, Chaos
from benchmarks.faults.cluster import open_cluster
from benchmarks.faults.history import read_history
from benchmarks.faults.judge import GUARANTEES, Evidence, calls
from benchmarks.faults.ledger import Effect, open_ledger
from benchmarks.faults.model import FaultyModel
from benchmarks.faults.traffic import User
from turnstep.schemas.trace import Selected
from turnstep.testing import ScriptedModel

SABOTAGE = """break a guarantee on purpose. key: an action makes up a new key for each attempt;
rerun: an action runs again after it has returned; disk: Temporal loses its data when it restarts"""
IN_FLIGHT = (1, 3, 2, 12)  # Temporal takes ten at once, so the last must wait their turn
# Failing every turn would keep every guarantee.
FAILED_TURNS_ALLOWED = 0.05


@dataclass(frozen=True)
class Size:
    conversations: int
    turns: int
    kills: int
    drains: int
    outages: list[float]
    """How long Temporal stays down, each time. The SDK's own retries last 10 s."""
    hangs: list[float]
    """How long the model may stay silent. A worker waits 120 s."""
    patience: float

    @property
    def blows(self) -> dict[Blow, int]:
        restarts = len(self.outages)
        return {"SIGKILL": self.kills, "SIGTERM": self.drains, "Temporal restart": restarts, "Valkey restart": restarts}


FULL = Size(50, 20, kills=24, drains=6, outages=[1, 20, 5], hangs=[*range(5, 14), 600], patience=400)
SHORT = Size(12, 7, kills=3, drains=1, outages=[1], hangs=[5], patience=180)


def unreliable(seed: int, effect: Effect, earlier: int) -> bool:
    """The ledger is slow enough for kills to land in actions, and leaves one first request in ten unanswered."""
    draw = random.Random(f"{seed} {effect} {earlier}")
    time.sleep(draw.uniform(0.05, 0.5))
    return earlier > 0 or draw.random() > 0.1


async def run(size: Size, seed: int, sabotage: str | None, folder: Path) -> dict[str, list[str]]:
    """Each claim, with what speaks against it."""
    users = [
        User(f"account-{n}", str(n if n % 5 else 0), size.turns, IN_FLIGHT[n % len(IN_FLIGHT)])
        for n in range(size.conversations)
    ]

    def progress() -> float:
        return sum(user.settled for user in users) / (size.conversations * size.turns)

    answers = FaultyModel(seed, size.hangs)
    with ScriptedModel(answers) as model, open_ledger(partial(unreliable, seed)) as ledger:
        environment = model.environment | {"LEDGER_URL": ledger.url, "SABOTAGE": sabotage or ""}
        async with open_cluster(folder, environment) as cluster:
            chaos = Chaos(cluster, seed, size.outages, lose_data=sabotage == "disk")
            talks = [user.talk(cluster.client, size.patience) for user in users]
            await asyncio.gather(chaos.deal(size.blows, progress), *talks)
            histories = [await read_history(cluster.client, user.account) for user in users]
            crashed = [f"see {process.log}" for process in cluster.processes if process.has_crashed()]

    evidence = [
        Evidence(user, history, [entry for entry in ledger.entries if entry.effect.account == user.account])
        for user, history in zip(users, histories, strict=True)
    ]
    describe(evidence, chaos.dealt, answers.given)
    errors = [result.error for user in users for result in user.results.values() if result.error]
    too_many = len(errors) > FAILED_TURNS_ALLOWED * size.conversations * size.turns
    return {
        **{
            claim: [f"{each.user.account}: {breach}" for each in evidence for breach in check(each)]
            for claim, check in GUARANTEES.items()
        },
        f"at most {FAILED_TURNS_ALLOWED:.0%} of turns end in the agent's error message": errors if too_many else [],
        "no process exited unasked, or failed to drain": crashed,
        "every blow fell while messages were unanswered": list((Counter(size.blows) - chaos.dealt).elements()),
    }


def describe(evidence: list[Evidence], blows: Mapping[Blow, int], answers: Mapping[str, int]) -> None:
    results = [result for each in evidence for result in each.user.results.values()]
    entries = [entry for each in evidence for entry in each.entries]
    selections = [entry for result in results for entry in result.trace if isinstance(entry, Selected)]
    failures = [call.failure for result in results for call in calls(result) if call.failure]
    rows = {
        "blows": blows,
        "model answers": answers,
        "conversations": {
            "runs": sum(each.history.runs for each in evidence),
            "messages accepted": sum(len(each.user.accepted) for each in evidence),
            "results": len(results),
            "failed turns": sum(bool(result.error) for result in results),
            "cache hits": sum(selection.cached for selection in selections),
        },
        "ledger": {
            "requests": len(entries),
            "effects": len({entry.effect for entry in entries}),
            "keys": len({entry.key for entry in entries}),
        },
        "failed actions": Counter("outcome unknown" if each.outcome_unknown else each.kind for each in failures),
        "recovered from": sum((each.history.mishaps for each in evidence), Counter[str]()),
    }
    print()
    for title, counts in rows.items():
        print(f"{title:15}", ", ".join(f"{name} {count}" for name, count in sorted(counts.items())) or "none")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__.splitlines()[0])
    parser.add_argument("--short", action="store_true", help="a run of about a minute, for CI")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sabotage", choices=["key", "rerun", "disk"], help=SABOTAGE)
    options = parser.parse_args()

    folder, began = Path(tempfile.mkdtemp(prefix="turnstep-faults-")), time.monotonic()
    verdict = asyncio.run(run(SHORT if options.short else FULL, options.seed, options.sabotage, folder))
    for claim, breaches in verdict.items():
        print(f"BROKEN  {claim} ({len(breaches)})" if breaches else f"held    {claim}")
        for breach in breaches[:5]:
            print(f"          {breach}")
    print(f"\nSeed {options.seed}, {time.monotonic() - began:.0f} s")
    if any(verdict.values()):
        sys.exit(f"The logs and the database are in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
