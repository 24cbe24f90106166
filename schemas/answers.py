"""Reading a message as a yes or a no."""

import re
import unicodedata
from collections.abc import Sequence

LONGEST_ANSWER = 200
# A question mark is not among them: "yes?" is no yes.
_PAUSES = re.compile(r"[\s,.!;:¡。、،।\N{EN DASH}\N{EM DASH}-]+")


def words_of(text: str) -> str:
    """The words of a text, less their letter case and the punctuation between them."""
    return _PAUSES.sub(" ", unicodedata.normalize("NFKC", text).casefold()).strip()


def read_answer(text: str, yes: Sequence[str], no: Sequence[str], polite: Sequence[str]) -> bool | None:
    """True for a yes with nothing but polite words around it, False for a plain no, and None for anything more."""
    words = words_of(text)
    if words in map(words_of, no):
        return False
    if len(words) > LONGEST_ANSWER:
        return None
    affirming = set(map(words_of, yes))
    phrases = sorted(affirming | set(map(words_of, polite)), key=lambda phrase: (-len(phrase), phrase))
    phrase = re.compile(rf"(?<!\S)(?:{'|'.join(map(re.escape, phrases))})(?!\S)")
    return (not phrase.sub("", words).strip() and not affirming.isdisjoint(phrase.findall(words))) or None
