"""The other sites whose pages may call the API as visitors, and what their browsers must be told."""

import re
from ipaddress import ip_address

from pydantic import AnyHttpUrl, ValidationError
from starlette.datastructures import Headers

_DEFAULT_PORTS = {"http": 80, "https": 443}
_PREFLIGHT_SECONDS = 7200  # the most that Chromium keeps one


def origin_of(typed: str) -> str:
    """A site as a browser names it in `Origin`. With no scheme it is https, or http on loopback."""
    typed = typed.strip()
    if "*" in typed or typed.lower() == "null":
        raise ValueError("stands for sites that anyone can make; name each of yours, such as https://shop.example")
    try:
        url = AnyHttpUrl(typed if "://" in typed else f"https://{typed}")
        if "://" not in typed and is_loopback((url.host or "").strip("[]")):
            url = AnyHttpUrl(f"http://{typed}")
    except ValidationError:
        url = None
    if not url or url.username or url.password or not re.fullmatch(r"[\w.-]+|\[.*]", url.host or ""):
        raise ValueError("is not one site's address; give one such as https://shop.example, and repeat the option")
    origin = f"{url.scheme}://{url.host}" + ("" if url.port == _DEFAULT_PORTS[url.scheme] else f":{url.port}")
    if url.path not in (None, "/") or url.query or url.fragment:
        raise ValueError(f"is one page, but a browser tells only the site; give {origin}")
    return origin


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_cross_origin(headers: Headers) -> bool:
    """Browsers send Sec-Fetch-Site to secure and loopback addresses only. Other clients send neither header."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def readable_by(origin: str) -> dict[str, str]:
    return {"Access-Control-Allow-Origin": origin, "Access-Control-Expose-Headers": "Retry-After", "Vary": "Origin"}


def preflight(headers: Headers) -> dict[str, str]:
    """Whatever is asked for may be sent. A refusal of the request itself is one that the page can read."""
    return {
        "Access-Control-Allow-Methods": headers["access-control-request-method"],
        "Access-Control-Allow-Headers": headers.get("access-control-request-headers", ""),
        "Access-Control-Max-Age": str(_PREFLIGHT_SECONDS),
    }
