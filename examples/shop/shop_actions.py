"""The shop's actions, over the sample data in shop.json."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from turnstep.steps import ActionContext, ActionFailed, action

SHOP = json.loads(Path(__file__).with_name("shop.json").read_bytes())
OrderId = Annotated[str, Field(pattern=r"^ord_[0-9]{8}$", description="The order's id, which starts with ord_.")]
Euros = Annotated[float, Field(gt=0, description="The amount in euros.")]

# The order and the amount, by idempotency key. An attempt that is made again finds its key here, and pays nothing more.
# A real shop keeps this in its database, where it outlives the worker, with the key as a unique column.
REFUNDS: dict[str, tuple[str, float]] = {}


@action(read_only=True)
def get_order_status(order_id: OrderId) -> dict[str, Any]:
    """Find the status, carrier and delivery date of one order by its id."""
    return _order(order_id)


@action(read_only=True)
def find_product(name: str) -> dict[str, Any]:
    """Search the catalogue for a product's price and stock.

    Args:
        name: The kind of product that the customer asks about.
    """
    return _product(name)


@action(read_only=True, untrusted=True)
def read_reviews(name: str) -> dict[str, Any]:
    """List what other customers have written about a product.

    Args:
        name: The kind of product that the customer asks about.
    """
    return {"reviews": SHOP["reviews"].get(_product(name)["product"], [])}


@action(read_only=True)
def can_return(order_id: OrderId) -> dict[str, Any]:
    """Work out what sending an order back would refund."""
    order = _delivered(order_id)
    if (left := order["total"] - _refunded(order_id)) <= 0:
        raise ActionFailed("ask_user", "The order has already been returned or refunded in full.")
    return {"item": order["item"], "refund_in_euros": round(left, 2)}


@action(
    confirm=True,
    check="can_return",
    question="Shall I open a return for the {!@outputs.item} (order {!@inputs.order_id})? "
    "You would get {!@outputs.refund_in_euros} euros back.",
)
async def start_return(order_id: OrderId, context: ActionContext) -> dict[str, Any]:
    """Open a return for one delivered order, so that the customer can send it back."""
    if context.idempotency_key not in REFUNDS:
        REFUNDS[context.idempotency_key] = (order_id, can_return(order_id)["refund_in_euros"])
    return {"return_id": order_id.replace("ord_", "ret_"), "refund_in_euros": REFUNDS[context.idempotency_key][1]}


@action(read_only=True)
def can_refund(order_id: OrderId, amount: Euros) -> dict[str, Any]:
    """Count what has been refunded for an order, and refuse more than was paid."""
    order, before = _delivered(order_id), _refunded(order_id)
    if amount > (left := round(order["total"] - before, 2)):
        raise ActionFailed("ask_user", f"Only {left:g} euros of this order are left to refund.")
    return {"item": order["item"], "refunded_before": before}


@action(
    # With the earlier refunds counted, a large one cannot be had as several small ones.
    confirm="@inputs.amount + @outputs.refunded_before > 50",
    approver="staff",
    check="can_refund",
    guarded=True,
    question="Refund {!@inputs.amount} euros for the {!@outputs.item} (order {!@inputs.order_id})? "
    "{!@outputs.refunded_before} euros were refunded before.",
)
async def refund_damage(order_id: OrderId, amount: Euros, context: ActionContext) -> dict[str, Any]:
    """Pay back part of the price of a damaged item that the customer keeps."""
    if context.idempotency_key not in REFUNDS:
        can_refund(order_id, amount)  # Another conversation may have come between the check and this call.
        REFUNDS[context.idempotency_key] = (order_id, amount)
    return {"refund_in_euros": amount}


def _refunded(order_id: str) -> float:
    return sum(amount for order, amount in list(REFUNDS.values()) if order == order_id)


def _delivered(order_id: str) -> dict[str, Any]:
    if (order := _order(order_id))["status"] != "delivered":
        raise ActionFailed("ask_user", f"The order is {order['status']}, and must be delivered first.")
    return order


def _product(name: str) -> dict[str, Any]:
    best = max(SHOP["products"], key=lambda product: len(_words(name) & _words(product["product"])))
    if not _words(name) & _words(best["product"]):
        raise ActionFailed("ask_user", f"The shop sells nothing like {name!r}.")
    return best


def _order(order_id: str) -> dict[str, Any]:
    if order_id not in SHOP["orders"]:
        raise ActionFailed("ask_user", f"There is no order {order_id}. Ask the customer to check the id.")
    return SHOP["orders"][order_id]


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"\w{3,}", text.lower())}
