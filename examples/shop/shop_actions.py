"""The shop's actions, over the sample data in shop.json."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from turnstep.steps import ActionFailed, action

SHOP = json.loads(Path(__file__).with_name("shop.json").read_bytes())
OrderId = Annotated[str, Field(pattern=r"^ord_[0-9]{8}$", description="The order's id, which starts with ord_.")]


@action(repeatable=True)
def get_order_status(order_id: OrderId) -> dict[str, Any]:
    """Find the status, carrier and delivery date of one order by its id."""
    return _order(order_id)


@action(repeatable=True)
def find_product(name: str) -> dict[str, Any]:
    """Search the catalogue for a product's price and stock.

    Args:
        name: The kind of product that the customer asks about.
    """
    best = max(SHOP["products"], key=lambda product: len(_words(name) & _words(product["product"])))
    if not _words(name) & _words(best["product"]):
        raise ActionFailed("ask_user", f"The shop sells nothing like {name!r}.")
    return best


@action
def start_return(order_id: OrderId) -> dict[str, Any]:
    """Open a return for one delivered order, so that the customer can send it back."""
    order = _order(order_id)
    if order["status"] != "delivered":
        raise ActionFailed("ask_user", f"The order is {order['status']}; it can be returned once it is delivered.")
    return {"return_id": order_id.replace("ord_", "ret_"), "refund_in_euros": order["total"]}


def _order(order_id: str) -> dict[str, Any]:
    if order_id not in SHOP["orders"]:
        raise ActionFailed("ask_user", f"There is no order {order_id}. Ask the customer to check the id.")
    return SHOP["orders"][order_id]


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"\w{3,}", text.lower())}
