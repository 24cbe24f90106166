"""How much of what a contender sends a provider's prompt cache could serve."""

import json
from os.path import commonprefix


def cache_figures(bodies: list[bytes], turns: int, warm_up: int) -> dict[str, float]:
    """A provider reads the tools and then the messages, and has the longest start that any earlier request shares."""
    prompts = [json.dumps([body.get("tools"), body["messages"]]) for body in map(json.loads, bodies)]
    counted = range(len(prompts) * warm_up // turns, len(prompts))
    sent = sum(len(prompts[at]) for at in counted)
    cached = sum(_shared_start(prompts[at], prompts[:at]) for at in counted)
    return {
        "cached_share": round(cached / sent, 3),
        "sent_bytes": sent // (turns - warm_up),
        "new_bytes": (sent - cached) // (turns - warm_up),
    }


def _shared_start(prompt: str, earlier: list[str]) -> int:
    """In sorted order, the texts that begin most alike are neighbours."""
    below = max((each for each in earlier if each <= prompt), default="")
    above = min((each for each in earlier if each > prompt), default="")
    return max(len(commonprefix([prompt, each])) for each in (below, above))  # noqa: RUF071 - these are no paths
