"""Rules about one name or one description. They know English, and stay silent on other languages."""

import re
from collections.abc import Iterator, Sequence

from turnstep.agentscript.diagnostics import Position, quote
from turnstep.app.check.findings import Finding
from turnstep.schemas.names import readable

ACTION_SENTENCES = 2
TOPIC_SENTENCES = 3
_MANY_OUTPUTS = 9

_VAGUE_VERBS = "process|do|perform|execute|run|get|set|update|call|invoke|make|fetch"
_VAGUE_NOUNS = "request|data|info|information|input|item|task|action|operation|stuff|thing|it|object|logic"
_EMPTY_VERBS = "process|do|perform|execute|run|deal with|work (?:on|with)"
_EMPTY_NOUNS = "data|info|information|details|stuff|things?|logic|operations?|records?|objects?|inputs?"
_PARTIES = "(?:user|customer|client|account|member|general|generic|misc|main|all|the)s?"
_GENERIC = re.compile(
    r"(?:manage|handle)(?: .*)?|(?:.* )?(?:handler|processor|helper|utils?)|\w+ manager"
    rf"|(?:{_VAGUE_VERBS})(?: user)?(?: (?:{_VAGUE_NOUNS})s?)*(?: ?\d+)?|(?:{_VAGUE_NOUNS})s?(?: ?\d+)?"
    # Neither the verb nor the noun says what is done, and whose it is does not help.
    rf"|(?:{_EMPTY_VERBS})(?: {_PARTIES})*(?: \w+)? (?:{_EMPTY_NOUNS})(?: ?\d+)?"
    rf"|(?:{_EMPTY_VERBS})(?: {_PARTIES})+(?: (?:{_VAGUE_NOUNS}|query|queries)s?)?(?: ?\d+)?"
)
_VERBS = (
    "add|approve|assign|ask|book|calculate|call|cancel|check|close|contact|create|delete|edit|fetch|find|generate|get"
    "|insert|list|look|lookup|modify|notify|refund|reject|remove|reschedule|retrieve|save|search|send|set|submit"
    "|update|upsert|validate|verify"
)
_JOINED = re.compile(rf"\w (?:or|and|then) (?:{_VERBS})\b")
_PROTOCOLS = "graph ?ql|grpc|g rpc|https?|soql|odata"
_CARRIERS = f"{_PROTOCOLS}|rest|soap|api|sql|webhook|apex|flow|json|xml|kafka|lambda|endpoint"
_TRANSPORT = re.compile(
    rf"\b(?:(?:via|using|through|over)(?: \w+)? (?:{_CARRIERS})|{_PROTOCOLS}|(?:rest|soap) api|api(?: call| v\d+)?$)\b"
)
_BOILERPLATE = re.compile(
    r"\s*(?:(?:this|the) (?:action|tool|function|topic|subagent|method|flow) (?:allows|enables|lets|will|can be used"
    r"|is (?:used|designed|responsible|meant|intended)|provides the ability|helps)"
    r"|this is an? (?:action|tool|function|topic|subagent)|the purpose of this|an? (?:action|tool|function) (?:that|to)"
    r"|(?:allows|enables) the (?:system|agent|assistant|model))\b",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(
    r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!\b[A-Z])(?<!\b\d)[.!?][\"')]?\s+(?=[A-Z])|[。\uff01\uff1f](?=.)"
)
# Chinese and Japanese put no spaces between words, so each character stands for one.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
_ENDING = re.compile(r"(?<=\w{3})(?:ations?|ates?|ated|ating|ings?|ed|es|e|(?<!s)s)$")
_FILLER = re.compile(
    r"an?|the|this|that|these|of|for|to|in|on|at|by|with|from|and|or|is|are|be|it|its|their|s|about|given|specified"
    r"|specific|details?|info|information|data|number|record|action|tool|topic|subagent"
)
_SYNONYMS = {
    **dict.fromkeys(("fetch", "retriev", "lookup", "look", "obtain", "find"), "get"),
    **dict.fromkeys(("modify", "chang", "edit"), "upd"),
    "remov": "delet",
    "up": "",
}


def terms(text: str) -> frozenset[str]:
    """The words of a text that carry its meaning, in a form that ignores their endings."""
    stems = (_ENDING.sub("", word) for word in set(_WORD.findall(text.lower())) if not _FILLER.fullmatch(word))
    return frozenset(filter(None, (_SYNONYMS.get(stem, stem) for stem in stems)))


def words_beyond(text: str, other: str) -> str:
    """The words of a text that carry a meaning which the other's do not."""
    known = terms(other)
    return " ".join(word for word in _WORD.findall(text) if terms(word) - known)


def _gist(text: str) -> set[str]:
    return {_SAME_NEWS.get(term, term) for term in terms(text) - _NO_NEWS}


# These words can tell two tools apart, but tell nothing to someone who has read the name.
_NO_NEWS = terms(
    "handle manage process perform execute do does run all any some new existing item record entry entries"
)
_SAME_NEWS = {
    stem: meaning
    for meaning, words in {
        "get": "get search list query queries locate show display view read load return returns check provide",
        "create": "create add make open generate insert",
        "update": "update set save store alter",
        "delete": "delete erase drop clear",
        "calculate": "calculate compute",
        "verify": "verify verifies validate confirm",
        "send": "send dispatch",
        "book": "book schedule reserve",
    }.items()
    for stem in terms(words)
}


def check_name(kind: str, name: str, at: Position | None) -> Iterator[Finding]:
    words, what = readable(name[:200]).lower(), f"{kind} {quote(name)}"
    # After a verb, "manager" is a person.
    if _GENERIC.fullmatch(words) and not re.fullmatch(f"(?:{_VERBS}) manager", words):
        yield Finding(at, "generic-name", f"{what} could cover any job; name the one it does, as in `cancel_order`")
    if _JOINED.search(words):
        yield Finding(at, "several-jobs", f"{what} joins several jobs; give each its own action")
    if transport := _TRANSPORT.search(words):
        message = f"{what} says how it works ({quote(transport[0])}), which does not help a model choose; drop that"
        yield Finding(at, "transport-name", message)


def check_description(kind: str, name: str, text: str | None, at: Position | None, limit: int) -> Iterator[Finding]:
    what = f"{kind} {quote(name)}"
    if not text or not text.strip():
        yield Finding(at, "missing-description", f"{what} has no description; say what it does and when to use it")
        return
    if _gist(text) <= _gist(readable(name)):
        message = f"the description of {what} only repeats its name ({quote(text)}); say when to use it"
        yield Finding(at, "echo-description", message)
    if filler := _BOILERPLATE.match(text):
        message = f"the description of {what} opens with filler ({quote(filler[0].strip())}); start with what it does"
        yield Finding(at, "boilerplate-description", message)
    if (sentences := len(_SENTENCE_END.findall(text.strip())) + 1) > limit:
        message = f"the description of {what} has {sentences} sentences; keep {limit}, and move rules to instructions"
        yield Finding(at, "long-description", message)


def check_inputs(action: str, undescribed: Sequence[str], at: Position | None) -> Iterator[Finding]:
    if undescribed:
        names = ", ".join(map(quote, undescribed[:8])) + ", …" * (len(undescribed) > 8)
        message = f"the model fills {names} of action {quote(action)} with no description; say what goes there"
        yield Finding(at, "undescribed-input", message)


def check_outputs(action: str, shown: int, at: Position | None) -> Iterator[Finding]:
    if shown >= _MANY_OUTPUTS:
        message = f"action {quote(action)} shows the model {shown} outputs; keep about six, and hide or drop the rest"
        yield Finding(at, "many-outputs", message)
