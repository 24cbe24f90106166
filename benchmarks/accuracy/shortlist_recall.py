"""Pool every case's tools in one catalogue, and count how often the expected one makes the shortlist."""

import argparse
import asyncio
import json
import os
import statistics
import time
from pathlib import Path
from typing import Any

from other_tools import other_tools

from turnstep.schemas.config import Config
from turnstep.schemas.events import Ledger, UserMessage
from turnstep.schemas.selection import CustomAction, Options
from turnstep.steps.config.settings import Settings
from turnstep.steps.embeddings.service import ActionTexts, Embeddings
from turnstep.steps.embeddings.sources import texts_of
from turnstep.steps.selection.offer import offer_for
from turnstep.steps.selection.shortlist import Shortlister

SIZES = (1, 5, 10, 20)


async def main(cases: list[dict[str, Any]], size: int) -> None:
    # Tools that share a name but not a definition all stay, and only the case's own counts as right.
    definitions = {repr(tool): tool for case in cases for tool in case["tools"]}
    own = {
        key: CustomAction(
            module_id=str(number),
            action_id=tool["name"],
            description=tool["description"],
            parameters=tool["parameters"],
            smart_chain_binding_name="unused",
        )
        for number, (key, tool) in enumerate(definitions.items())
    }
    # The others come first, so that a tie goes against the right tool.
    catalogue = [*other_tools(max(size - len(own), 0)), *own.values()]
    embeddings, began = Embeddings(Settings(), Config()), time.perf_counter()
    await embeddings.prepare(ActionTexts(list(map(texts_of, catalogue))), seconds=3600)
    print(f"{len(catalogue)} tools, embedded in {time.perf_counter() - began:.1f} s; load {os.getloadavg()[0]:.1f}")
    shortlister = Shortlister(embeddings)
    for ranking in ("bm25", "hybrid"):
        options = Options(custom_actions=catalogue, shortlist=max(SIZES), shortlist_ranking=ranking)
        await offer_for(options, [UserMessage(text="Warm up.")], Ledger(), None, shortlister)
        places, times, cpus = [], [], []
        for case in (case for case in cases if case["expected"]):
            [tool] = (own[repr(tool)] for tool in case["tools"] if tool["name"] == case["expected"]["name"])
            history = [UserMessage(text=each["content"]) for each in case["messages"] if each["role"] == "user"]
            began, cpu = time.perf_counter(), time.process_time()
            shortlist = (await offer_for(options, history, Ledger(), None, shortlister)).shortlist
            times.append((time.perf_counter() - began) * 1000)
            cpus.append((time.process_time() - cpu) * 1000)
            assert shortlist and not shortlist.no_embeddings, shortlist
            places.append([*shortlist.offered, label := f"{tool.module_id}.{tool.action_id}"].index(label) + 1)
        found = ", ".join(f"{sum(place <= each for place in places)} in the first {each}" for each in SIZES)
        median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        print(f"{ranking}: of {len(places)}, {found}")
        print(f"  the offer takes {median:.1f} ms, and {slow:.1f} ms at p95; {statistics.median(cpus):.1f} ms of CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, help="a JSON Lines file, as cases.py describes it")
    parser.add_argument("--tools", type=int, default=5000, help="fill the catalogue up to this many")
    arguments = parser.parse_args()
    lines = arguments.cases.read_text(encoding="utf-8-sig").splitlines()
    asyncio.run(main([json.loads(line) for line in lines if line.strip()], arguments.tools))
