"""Cases made from the `examples` of an agent's tools, actions and topics."""

from turnstep.app.specs.cases import Case, Exchange
from turnstep.app.specs.subject import Subject


def example_cases(subject: Subject) -> tuple[list[Case], list[str]]:
    """A case for each example, and the examples that were left out because their tools need a state to be offered."""
    tools: dict[str, list[str]] = {}
    for offer in subject.offers:
        for example in offer.shown.examples:
            known = tools.setdefault(example, [])
            if not (offer.tool.gates or offer.shown.requires or offer.tool.name in known):
                known.append(offer.tool.name)
    cases = [Case(f"Example: {text}", [Exchange(text, tools=[names])]) for text, names in tools.items() if names]
    return cases, [text for text, names in tools.items() if not names]
