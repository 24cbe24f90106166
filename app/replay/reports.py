"""A replay's findings: by cause for people, and by turn in JUnit XML."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement

from rich.text import Text

from turnstep.app.replay.findings import Finding, Kind, Replayed
from turnstep.app.specs.reports import xml_of
from turnstep.app.trace_view import plain

PLACES_SHOWN = 10
_HEADINGS: dict[Kind, tuple[str, str]] = {
    "difference": ("These turns would go another way", "red"),
    "wording": ("The model would be shown something else, and only a model can say what that changes", "yellow"),
    "pick": ("Asked again, the model chose otherwise", "red"),
}


def view(conversations: Sequence[Replayed], *, every_place: bool, asked: bool) -> Iterator[Text]:
    for kind, (heading, colour) in _HEADINGS.items():
        if groups := _by_cause(conversations, kind):
            yield plain(f"{heading}:", "bold")
        for cause, places in groups:
            yield plain(f"  {_count(len({name for name, _ in places}), 'conversation')}: {cause}", colour)
            shown = places if every_place else places[:PLACES_SHOWN]
            for name, finding in shown:
                yield plain(f"    {name}, turn {finding.turn}" + f": {finding.detail}" * bool(finding.detail))
            if len(shown) < len(places):
                yield plain(f"    and {len(places) - len(shown):,} more, which --all lists", "dim")
        if groups:
            yield Text()
    for each in conversations:
        if each.error:
            yield plain(f"error: {each.id}: {each.error}", "red")
    yield plain(_tally(conversations, asked), "bold")


def junit(name: str, conversations: Sequence[Replayed]) -> bytes:
    """One test case for each turn, and one for each conversation that could not be played."""
    counts = {
        "tests": str(sum(len(each.turns) + bool(each.error) for each in conversations)),
        "failures": str(sum(len(each.differing_turns) for each in conversations)),
        "errors": str(sum(bool(each.error) for each in conversations)),
    }
    root = Element("testsuites", counts)
    suite = SubElement(root, "testsuite", counts, name=f"Replay of {name}")
    for conversation in conversations:
        by_turn = defaultdict(list)
        for finding in conversation.findings:
            by_turn[finding.turn, finding.kind == "wording"].append(str(finding))
        for turn in conversation.turns:
            case = SubElement(suite, "testcase", classname=conversation.id, name=f"turn {turn}")
            if differences := by_turn[turn, False]:
                SubElement(case, "failure", message=differences[0]).text = "\n".join(differences)
            if wordings := by_turn[turn, True]:
                SubElement(case, "system-out").text = "\n".join(wordings)
        if conversation.error:
            case = SubElement(suite, "testcase", classname=conversation.id, name="the conversation")
            SubElement(case, "error", message=conversation.error)
    return xml_of(root)


def _by_cause(conversations: Sequence[Replayed], kind: Kind) -> list[tuple[str, list[tuple[str, Finding]]]]:
    """The widest first."""
    groups = defaultdict(list)
    for conversation in conversations:
        for finding in (each for each in conversation.findings if each.kind == kind):
            groups[finding.cause].append((conversation.id, finding))
    return sorted(groups.items(), key=lambda group: -len({name for name, _ in group[1]}))


def _tally(conversations: Sequence[Replayed], asked: bool) -> str:
    turns, differing = (
        sum(len(each.turns) for each in conversations),
        sum(len(each.differing_turns) for each in conversations),
    )
    played = (
        f"Replayed {_count(turns, 'turn')} of {_count(sum(bool(each.turns) for each in conversations), 'conversation')}"
    )
    tally = (
        f"{played}: {turns - differing:,} went the same way, and {differing:,} did not."
        if differing
        else f"{played}, with no difference."
    )
    if errors := sum(bool(each.error) for each in conversations):
        tally = tally if turns else "Nothing was replayed."
        tally += f" {_count(errors, 'conversation')} had an error."
    if doubts := sum(len(each.doubts) for each in conversations):
        selections = _count(doubts, "selection")
        tally += (
            f" The model was asked for {selections} again."
            if asked
            else f" --ask would put {selections} to a model again."
        )
    return tally


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
