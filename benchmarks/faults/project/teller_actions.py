"""The teller's Python action, and the two ways in which `--sabotage` makes it misbehave."""

import json
import os
import threading
import uuid
from functools import partial
from typing import Any
from urllib.request import Request, urlopen

from turnstep.steps import ActionContext, action


@action
def ship(account: str, order: str, context: ActionContext) -> Any:
    """Ship an order."""
    sabotage = os.environ.get("SABOTAGE")
    key = str(uuid.uuid4()) if sabotage == "key" else context.idempotency_key
    post = partial(_post, {"account": account, "order": order}, key)
    receipt = post()
    if sabotage == "rerun":
        threading.Timer(1, post).start()
    return receipt


def _post(body: dict[str, str], key: str) -> Any:
    request = Request(f"{os.environ['LEDGER_URL']}/ship", json.dumps(body).encode(), {"Idempotency-Key": key})
    with urlopen(request) as response:
        return json.load(response)
