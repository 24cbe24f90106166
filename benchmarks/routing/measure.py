"""How much the router takes, how much of that is right, and how long the step then needs.

The language model is a stand-in that only replies. CASES is JSON Lines: each line has an `agent`, its `topics` with
their examples, and `messages`, each a text with its topic or null. Without it, the agents of agents.toml are used.
"""

import argparse
import asyncio
import json
import os
import statistics
import time
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import aclosing
from pathlib import Path
from typing import Any

from turnstep.schemas import Config
from turnstep.schemas.selection import is_routed
from turnstep.steps import Model, ModelRequest, ModelResponse, load_config
from turnstep.steps.selection import Selector
from turnstep.worker import Settings

Json = dict[str, Any]
EARLIER = [{"kind": "user_message", "text": "Hello"}, {"kind": "agent_message", "text": "Hello. How can I help?"}]


class Replying(Model):
    calls = 0

    async def respond(self, request: ModelRequest) -> ModelResponse:
        self.calls += 1
        return ModelResponse(text="Passed on.")


def agents(file: Path | None) -> Iterator[tuple[str, Json, list[tuple[str, str]]]]:
    """Each with its topics, and its messages under their topics, or under "stray" or "refusal"."""
    if file:
        for agent in map(json.loads, file.read_bytes().splitlines()):
            topics = {name: {"examples": examples} for name, examples in agent["topics"].items()}
            yield agent["agent"], topics, [(text, topic or "stray") for text, topic in agent["messages"]]
        return
    for title, agent in tomllib.loads(Path(__file__).with_name("agents.toml").read_text(encoding="utf-8")).items():
        messages = [(text, name) for name, topic in agent["topics"].items() for text in topic["messages"]]
        messages += [(text, kind) for kind in ("stray", "refusal") for text in agent[f"{kind}s"]]
        yield title, agent["topics"], messages


def told(name: str, n: Counter[str]) -> str:
    line = f"{name}: took {n['taken']} of {n['fitting']} ({n['taken'] / n['fitting']:.1%}), "
    line += f"{n['right']} right ({n['right'] / max(n['taken'], 1):.1%})"
    return line + "".join(f"; {n[f'{kind} taken']} of {n[kind]} {kind}s" for kind in ("stray", "refusal") if n[kind])


async def main(arguments: argparse.Namespace) -> None:
    model, total, times, cpus = Replying(), Counter[str](), [], []
    config = load_config(arguments.config) if arguments.config else Config()
    async with aclosing(Selector(Settings(), model=model, config=config)) as selector:
        await selector.embed_ahead([])
        for name, topics, messages in agents(arguments.cases):
            actions = [
                {"module_id": name, "action_id": topic, "smart_chain_binding_name": "@transition"}
                | {"description": given.get("description", ""), "examples": given["examples"][: arguments.examples]}
                for topic, given in topics.items()
            ]
            options, counts = {"custom_actions": actions, "router": "embedding", "cache_variants": 0}, Counter[str]()
            for text, topic in messages:
                history = [*EARLIER * arguments.later, {"kind": "user_message", "text": text}]
                calls, began, cpu = model.calls, time.perf_counter(), time.process_time()
                selection = await selector.activity({"history": history, "content_template": "", "options": options})
                if taken := is_routed(selection):
                    times.append((time.perf_counter() - began) * 1000)
                    cpus.append((time.process_time() - cpu) * 1000)
                assert model.calls - calls == (not taken)
                if topic in topics:
                    counts.update(fitting=1, taken=int(taken), right=int(selection.action_id == topic))
                else:
                    counts.update({topic: 1, f"{topic} taken": int(taken)})
            print(told(name, counts))
            total += counts
    print(told("all", total))
    median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    print(f"a routed step takes {median:.1f} ms, and {slow:.1f} ms at p95", end="; ")
    print(f"{statistics.median(cpus):.1f} ms of CPU; load {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="?", type=Path)
    parser.add_argument("--examples", type=int, help="give each topic only this many")
    parser.add_argument("--later", action="store_true", help="send each message in a conversation that is under way")
    parser.add_argument("--config", type=Path, help="for a TURNSTEP_EMBEDDING_MODEL that is a name in [models]")
    asyncio.run(main(parser.parse_args()))
