"""Messages that mean something else than they seem to, when they are read alone.

An embedding sees one message, and hardly sees a "not" in it. These rules are coarse on purpose: a message that they
catch in vain costs only a call of the language model. Their words are English, like the default embedding model.
"""

import re
from collections.abc import Sequence

from turnstep.schemas.events import AgentMessage, Event, UserMessage

LONGEST_MESSAGE = 300
FEWEST_WORDS = 3
"""In a conversation that is under way."""

_WORD = re.compile(r"(?<![\w#-])[^\W\d_]+(?:'[^\W\d_]+)?(?![\w-]*[\d_])")
_REFUSES = re.compile(
    r"(?:^|[.,;:!?]|\b(?:please|pls|but|and|so|just|actually|no|wait)\b)\s*(?:don'?t|do not|never|not)\b(?! let me)"
    r"|(?:n'?t|\bnot|\bnever|\bno longer) (?:\w+ )?(?:want|wanna|wish|need|mean|ask|look|try|plan|intend|interest)"
    r"|\b(?:no need|not to|rather|instead|never ?mind|no thank|changed my mind|decided (?:not|against)|hold off)"
    r"|\b(?:i|we|you) (?:won'?t|will not|shouldn'?t|should not|mustn'?t|must not)\b|\bforget (?:it|that|about)\b"
)
_GOES_ON = re.compile(
    r"^\W*(?:and|but|or|so|then|also|plus|yes|yeah|yep|sure|no|nope|ok|okay|actually|sorry|wait|thanks|thank you"
    r"|because|only|just|for|with|in|on|at|to|from|the|what about|how about|what if|why not|i meant?)\b"
)
_POINTS_BACK = re.compile(
    r"\b(?:it|its|they|them|their|those|these|he|she|him|her|ones?|other|another|same|too|again|else|either|both"
    r"|as well|former|latter|that|this(?! (?:morning|afternoon|evening|week|weekend|month|year)))\b"
)
_SENTENCE = re.compile(r"[^.!?؟？。\n]+[.!?؟？。]?")  # noqa: RUF001
_ASKS = re.compile(
    r"[?؟？]|\b(?:please|kindly|let me know|tell me|(?:give|send) me|reply with|(?:i|we)(?:'ll| will)? need)\b"  # noqa: RUF001
)
_INVITES = re.compile(
    r"\b(?:(?:anything|something|what) else|(?:other|more|further|any) questions|(?:more|further) (?:help|assistance)"
    r"|(?:how|what) (?:can|may) (?:i|we) (?:help|assist|do for))\b"
)


def why_not_alone(earlier: Sequence[Event], message: UserMessage) -> str | None:
    """Why the message cannot be judged by itself, if it cannot."""
    if message.attachments:
        return "the message has attachments"
    if len(message.text) > LONGEST_MESSAGE:
        return f"the message has over {LONGEST_MESSAGE} characters"
    text = _plain(message.text)
    if not (words := _WORD.findall(text)):
        return "the message has no words"
    if _REFUSES.search(text):
        return "the message may say what is not wanted"
    turns = [at for at, event in enumerate(earlier) if isinstance(event, UserMessage)]
    said = [event.text for event in earlier[max(turns, default=0) :] if isinstance(event, AgentMessage)]
    asked = any(map(_asks, said))
    if asked and turns:  # A greeting's question is an open one, whatever its words.
        return "the message may answer the agent's question"
    if (asked or turns) and (len(words) < FEWEST_WORDS or _GOES_ON.search(text) or _POINTS_BACK.search(text)):
        return "the message may follow on from an earlier one"
    return None


def _asks(reply: str) -> bool:
    """ "Is there anything else?" is no question that the next message answers."""
    return any(_ASKS.search(each) and not _INVITES.search(each) for each in _SENTENCE.findall(_plain(reply)))


def _plain(text: str) -> str:
    return text.casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
