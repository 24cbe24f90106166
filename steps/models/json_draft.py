"""The reply in a JSON mode's answer that has only begun."""

import re

from turnstep.steps.models.api import parsed
from turnstep.steps.models.thinking import parted

# The string stops before an escape that is not whole, and before the first half of a pair while the second may come.
_REPLY = re.compile(
    r'(?:[\s,;]|```(?:json)?)*+(?:\[\s*)?\{\s*"reply"\s*:\s*"'
    r'((?:[^"\\]++|\\["\\/bfnrt]|\\u(?![dD][89abAB]..(?:\\(?:u.{0,3})?)?\Z)[0-9a-fA-F]{4})*+)'
    r'("\s*,|"\s*\}[\s,;`\]]*+.)?',
    re.S,
)


def reply_so_far(text: str) -> str:
    """Nothing once more follows the reply, which is then a call or a fault."""
    begun = _REPLY.match(text if text.lstrip().startswith("{") else parted(text, cut_off=True)[0])
    return parsed(f'"{begun[1]}"') if begun and not begun[2] else ""
