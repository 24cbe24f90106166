"""Names, as people read them and mistype them."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_BOUNDARY = re.compile(r"_+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def readable(name: str) -> str:
    """`get_fee` and `getFee` both give `Get Fee`."""
    return " ".join(word[0].upper() + word[1:] for word in _BOUNDARY.split(name) if word)


def suggestion(name: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """The end of an error message that offers the nearest known name, whatever its letter case, or nothing."""
    spellings = {candidate.lower(): candidate for candidate in sorted(known)}
    nearest = get_close_matches(name.lower(), spellings, n=1, cutoff=likeness)
    return f'; did you mean "{spellings[nearest[0]]}"?' if nearest else ""
