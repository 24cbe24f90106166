"""The ten tools that every contender offers. Each derives its schemas from these signatures and docstrings."""

from typing import Literal

Result = dict[str, str]


def _found(order_id: str) -> Result:
    """300 bytes of JSON."""
    note = "Packed at the central warehouse and handed to the carrier before the evening collection. " * 3
    return {"order_id": order_id, "status": "shipped", "carrier": "postal service", "note": note[:217]}


async def get_order_status(order_id: str, include_scans: bool = False, language: str = "en") -> Result:
    """Find where one order is now, which carrier has it and when it is expected to arrive.

    Args:
        order_id: The id of the order, which starts with ord_ and has eight digits.
        include_scans: Whether to list each scan that the carrier has made so far.
        language: The two-letter code of the language for the carrier's notes.
    """
    return _found(order_id)


async def list_order_items(order_id: str, include_cancelled: bool = False, limit: int = 20) -> Result:
    """List the products in one order, with the quantity, size and unit price of each of them.

    Args:
        order_id: The id of the order, which starts with ord_ and has eight digits.
        include_cancelled: Whether to list items that were taken off the order.
        limit: The largest number of items to return in one answer.
    """
    return _found(order_id)


async def get_invoice(order_id: str, form: Literal["summary", "full"] = "summary", currency: str = "EUR") -> Result:
    """Fetch the invoice of one order, with its totals, its taxes and the way that it was paid.

    Args:
        order_id: The id of the order, which starts with ord_ and has eight digits.
        form: How much of the invoice the customer wants to see.
        currency: The three-letter code of the currency for the amounts.
    """
    return _found(order_id)


async def change_address(order_id: str, street: str = "", postcode: str = "") -> Result:
    """Change the delivery address of an order that has not yet been handed to the carrier.

    Args:
        order_id: The id of the order, which starts with ord_ and has eight digits.
        street: The street and house number, as the customer gave them.
        postcode: The postcode of the new address, without any spaces.
    """
    return _found(order_id)


async def change_delivery_date(
    order_id: str, days_later: int = 1, slot: Literal["morning", "evening"] = "morning"
) -> Result:
    """Ask the carrier to deliver an order on another day than the one that was planned.

    Args:
        order_id: The id of the order, which starts with ord_ and has eight digits.
        days_later: How many working days after the planned date to deliver.
        slot: The part of the day that suits the customer.
    """
    return _found(order_id)


async def cancel_order(order_id: str, reason: str = "", notify: bool = True) -> Result:
    """Cancel an order that has not yet shipped, and release the payment that was reserved.

    Args:
        order_id: The id of the order, which starts with ord_ and has eight digits.
        reason: Why the customer is cancelling, in their own words.
        notify: Whether to send the customer a confirmation by email.
    """
    return _found(order_id)


async def start_return(order_id: str, reason: str = "", method: Literal["drop_off", "pick_up"] = "drop_off") -> Result:
    """Open a return for a delivered order, so that the customer can send all of it back.

    Args:
        order_id: The id of the order, which starts with ord_ and has eight digits.
        reason: Why the customer is returning it, in their own words.
        method: How the parcel gets back to the carrier.
    """
    return _found(order_id)


async def get_refund_status(order_id: str, include_steps: bool = False, currency: str = "EUR") -> Result:
    """Find out whether the refund for a returned or cancelled order has been paid out yet.

    Args:
        order_id: The id of the order, which starts with ord_ and has eight digits.
        include_steps: Whether to list each step that the refund has been through.
        currency: The three-letter code of the currency for the amounts.
    """
    return _found(order_id)


async def report_damage(order_id: str, details: str = "", replace: bool = True) -> Result:
    """Record that an order arrived damaged, so that a replacement or a refund can be offered.

    Args:
        order_id: The id of the order, which starts with ord_ and has eight digits.
        details: What is damaged and how badly, in the customer's own words.
        replace: Whether the customer prefers a replacement to a refund.
    """
    return _found(order_id)


async def add_gift_note(order_id: str, text: str = "", hide_prices: bool = True) -> Result:
    """Add a printed gift note to an order that has not yet been packed at the warehouse.

    Args:
        order_id: The id of the order, which starts with ord_ and has eight digits.
        text: The words to print on the note, exactly as they were given.
        hide_prices: Whether to leave the prices off the packing slip.
    """
    return _found(order_id)


TOOLS = [
    get_order_status,
    list_order_items,
    get_invoice,
    change_address,
    change_delivery_date,
    cancel_order,
    start_return,
    get_refund_status,
    report_damage,
    add_gift_note,
]
INSTRUCTIONS = "You help the customers of a shop with their orders. Use a tool, then answer in two sentences."
