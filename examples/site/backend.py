"""A shop's own site. It serves one page, and gives each customer's browser a token for their own conversation.

turnstep serve examples/shop/shop.agent --allow-origin localhost:3000
uvicorn --app-dir examples/site backend:app --port 3000
"""

import hashlib
import os
import secrets
from pathlib import Path
from typing import Annotated

import httpx2
from fastapi import Cookie, FastAPI, HTTPException, Response
from fastapi.staticfiles import StaticFiles

TURNSTEP = os.environ.get("TURNSTEP_URL", "http://127.0.0.1:8000").rstrip("/")
SECRET = os.environ.get("TURNSTEP_SERVE_TOKEN")

app = FastAPI(openapi_url=None)


@app.post("/chat")
async def open_chat(
    response: Response, customer: Annotated[str | None, Cookie()] = None, new: bool = False
) -> dict[str, str]:
    """Where the customer's conversation is, and a token for it. The page asks again when the token expires."""
    # This cookie stands in for your own sign-in. Never let a browser name its conversation: it could name another's.
    if new or not customer:
        customer = secrets.token_urlsafe()
        response.set_cookie("customer", customer, httponly=True, samesite="strict")
    url = f"{TURNSTEP}/v1/conversations/site-{hashlib.sha256(customer.encode()).hexdigest()[:32]}"
    try:
        async with httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {SECRET}"} if SECRET else {}, timeout=30
        ) as http:
            # What you know of the customer goes here, as `variables` and `context`. A visitor can give neither.
            (await http.put(url, json={"agent": "shop"})).raise_for_status()
            issued = (await http.post(f"{url}/visitor-token")).raise_for_status().json()
    except httpx2.HTTPError as error:
        print(f"turnstep serve gave no token: {error}")
        raise HTTPException(503, "The assistant is not available.") from None
    return {"url": url, "token": issued["token"]}


app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
