"""The wait for a reply's first word, on the agent with three topics."""

import statistics
import time
from collections import defaultdict
from typing import Any

from benchmarks.cost.contenders import orders, topics
from benchmarks.cost.rig import Chat, Contender, Rig

MODEL_SECONDS = 0.3
WARM_UP, TURNS = 2, 12


def contenders(rig: Rig, python: str, peers: tuple[str, ...], turns_kept: int) -> list[Contender]:
    streaming = {"TURNSTEP_CACHE_URL": rig.valkey_url}
    return [
        rig.turnstep("router", orders.THREE_TOPICS, streaming, router="embedding"),
        rig.turnstep("router_lean", orders.THREE_TOPICS, streaming, router="embedding", lean=True),
        rig.turnstep("no_router", orders.THREE_TOPICS, streaming),
        *(rig.other(f"{peer}_topics", python, peer, "--topics", turns_kept=turns_kept) for peer in peers),
        rig.other("agents_sdk_topics_local", python, "agents_sdk", "--topics", "--local", turns_kept=turns_kept),
    ]


async def first_words(rig: Rig, workers: list[Contender]) -> dict[str, dict[str, Any]]:
    """Ours is timed where a reader gets it, and a peer's as it leaves the model, as if its streaming were free."""
    chats = {worker.queue: Chat(worker) for worker in workers}
    for chat in chats.values():
        await chat.take(WARM_UP)
    rig.model.seconds, rig.model.recording = MODEL_SECONDS, True
    waits: dict[str, dict[bool, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(TURNS):
        for name, chat in chats.items():
            began = time.perf_counter()
            await chat.turn()
            heard_at = chat.first_word_at if chat.contender.streams else rig.model.answered_at
            waits[name][topics.topic_of(chat.turns) != topics.topic_of(chat.turns - 1)].append(heard_at - began)
    return {
        name: {
            "mean_ms": round(statistics.mean([*by_move[True], *by_move[False]]) * 1000),
            "new_topic_ms": round(statistics.median(by_move[True]) * 1000),
            "same_topic_ms": round(statistics.median(by_move[False]) * 1000),
            "model_calls": round(len(rig.model.bodies[name]) / TURNS, 2),
        }
        for name, by_move in waits.items()
    }
