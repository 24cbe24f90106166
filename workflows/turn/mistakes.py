"""Why an expression failed, for a script's author, who knows nothing of Python's types."""

import re

_TYPES = {
    "NoneType": "None",
    "str": "text",
    "int": "a number",
    "float": "a number",
    "bool": "True or False",
    "list": "a list",
    "dict": "an object",
}
_NO_VALUE = "give the variable or output a default, or test it first with `is not None`"
_TYPES_DIFFER = "check the types that the script declares"
_LENGTH = "test the length first, with len()"
# Python's words, ours, and the way out if it does not depend on the types.
_WORDINGS = [
    (r"'(\S+)' not supported between instances of '(\w+)' and '(\w+)'", "`{}` cannot compare {} with {}", None),
    (r"unsupported operand type\(s\) for (\S+): '(\w+)' and '(\w+)'", "`{}` cannot combine {} with {}", None),
    (r'can only concatenate (\w+) \(not "(\w+)"\) to \w+', "`+` cannot combine {} with {}", None),
    (r"can't multiply sequence by non-int of type '(\w+)'", "`*` cannot repeat text or a list by {}", None),
    (r"bad operand type for unary (\S): '(\w+)'", "`{}` cannot stand before {}", None),
    (r"object of type '(\w+)' has no len\(\)", "{} has no length", None),
    (r"'(\w+)' object is not iterable", "a list is needed, and this is {}", None),
    (r"(?:list|string) indices must be integers.*", "a position in a list or a text must be a whole number", None),
    (r"(?:list|string) index out of range", "there is no item at that position", _LENGTH),
    (r"(min|max)\(\) (?:iterable argument is empty|arg is an empty sequence)", "{}() got an empty list", _LENGTH),
]


def in_plain_words(error: Exception) -> str:
    if isinstance(error, ZeroDivisionError):
        return "division by zero"
    for pattern, words, way_out in _WORDINGS:
        if found := re.fullmatch(pattern, str(error)):
            cause = words.format(*(_TYPES.get(part, part) for part in found.groups()))
            return f"{cause}; {way_out or (_NO_VALUE if 'NoneType' in found.groups() else _TYPES_DIFFER)}"
    return str(error)
