"""The agent with three topics: the same ten tools, shared out. The messages and examples are model-written."""

from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks.cost.contenders import tools

# Users stay on a topic for two messages, so half of their messages need a peer to hand off.
TURNS_ON_A_TOPIC = 2


class Topic(NamedTuple):
    description: str
    tools: list[Callable[..., Any]]
    examples: list[str]
    """For the router."""
    messages: list[str]
    """What users send."""


TOPICS = {
    "delivery": Topic(
        "Where an order is, and when and where it is delivered",
        [tools.get_order_status, tools.change_address, tools.change_delivery_date, tools.add_gift_note],
        [
            "Where is my parcel?",
            "Has my order shipped yet?",
            "When will my boots arrive?",
            "Please deliver to my office instead",
            "Can the courier come on Friday?",
        ],
        [
            "When is order {} going to be delivered?",
            "Could you track the package for {} please?",
            "I have moved, so order {} needs a new delivery address",
            "Has the carrier picked up {} yet?",
        ],
    ),
    "billing": Topic(
        "Invoices, charges and payments",
        [tools.get_invoice, tools.list_order_items, tools.cancel_order],
        [
            "Send me my invoice",
            "Why was I charged twice?",
            "I need a receipt for my expenses",
            "How much tax did I pay?",
            "Which card did I pay with?",
        ],
        [
            "Can I have a copy of the invoice for {}?",
            "What was the total charged to my card for {}?",
            "My accountant wants the VAT receipt for {}",
            "The amount billed for {} looks too high",
        ],
    ),
    "returns": Topic(
        "Returns, refunds and damaged goods",
        [tools.start_return, tools.get_refund_status, tools.report_damage],
        [
            "I want my money back",
            "These are too small, can I send them back?",
            "How do I return a tent?",
            "The lamp arrived broken",
            "Has my refund been paid?",
        ],
        [
            "I would like to return the jacket from {}",
            "When do I get the refund for {}?",
            "The vase in {} came cracked and I want a replacement",
            "Please open a return for everything in {}",
        ],
    ),
}


def topic_of(turn: int) -> str:
    return list(TOPICS)[turn // TURNS_ON_A_TOPIC % len(TOPICS)]


def message_of(turn: int) -> str:
    """With a place for the order's id. Twelve turns in a row have twelve different ones."""
    messages, visits = TOPICS[topic_of(turn)].messages, turn // (TURNS_ON_A_TOPIC * len(TOPICS))
    return messages[(visits * TURNS_ON_A_TOPIC + turn % TURNS_ON_A_TOPIC) % len(messages)]
