"""The help desk's actions. Replace the sample data with calls to your own systems."""

from typing import Annotated, Literal

from pydantic import Field

from turnstep.steps import ActionFailed, action

SERVICES = {"email": "working", "vpn": "down for maintenance until 14:00 UTC", "wiki": "working, but slow"}
TICKETS = {
    "T-101": {"status": "in progress", "next_step": "A replacement laptop ships tomorrow."},
    "T-102": {"status": "closed", "next_step": "None: the password was reset."},
}


@action(repeatable=True)
def get_service_status(service: Literal["email", "vpn", "wiki"]) -> dict[str, str]:
    """Tell whether one service is working right now.

    Args:
        service: The service that the user asks about.
    """
    return {"status": SERVICES[service]}


@action(repeatable=True)
def get_ticket(ticket_id: Annotated[str, Field(pattern=r"^T-[0-9]+$")]) -> dict[str, str]:
    """Find the status and next step of one support ticket by its id.

    Args:
        ticket_id: The id that the user gave, which starts with T-.
    """
    if ticket_id not in TICKETS:
        raise ActionFailed("ask_user", f"There is no ticket {ticket_id}. Ask the user to check the id.")
    return TICKETS[ticket_id]
