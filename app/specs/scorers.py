"""A case of the second generation, `inputs` and `scorers`, as cases of the first: one for each input."""

from dataclasses import replace

from turnstep.app.specs.nodes import Node
from turnstep.app.specs.platform_names import LATENCY, METRICS
from turnstep.schemas.names import suggestion

INPUT_KEYS = ["utterance", "contextVariables", "conversationHistory"]
HANDOFF = "agent_handoff_match"
SCORERS = {
    "topic_sequence_match": "expectedTopic",
    "topic_assertion": "expectedTopic",
    "action_sequence_match": "expectedActions",
    "actions_assertion": "expectedActions",
    "bot_response_rating": "expectedOutcome",
    "output_validation": "expectedOutcome",
    "response_match": "expectedOutcome",
    HANDOFF: HANDOFF,
}
"""Those that are evaluated, each with the key that it stands for."""


def is_scored(case: Node) -> bool:
    return isinstance(case.value, dict) and not case.value.keys().isdisjoint(["inputs", "scorers"])


def one_for_each_input(case: Node) -> list[Node]:
    shared = {key: node for key, node in case.entries().items() if key not in ("inputs", "scorers")}
    for key in shared.keys() & {*INPUT_KEYS, "turns"}:
        shared.pop(key).key_fault(f'"{key}" cannot stand beside "inputs" and "scorers"; list each message as an input')
    shared |= _expectations(case)
    if not (inputs := case["inputs"].items()):
        case.fault('the case has no "inputs"; list them, each with an "utterance"')
    for each in inputs:
        each["utterance"].text(required=each.has_keys(INPUT_KEYS))
    return [
        replace(case, at=each.at if len(inputs) > 1 else case.at, value=shared | each.entries()) for each in inputs
    ] or [replace(case, value=shared)]


def why_unscored(name: str) -> str:
    if name == LATENCY:
        return "latency has no bar to pass; each trial's time is in the reports"
    if name in METRICS:
        return "Salesforce's metrics of quality come from judges that only it has"
    return f'the scorer "{name}" is unknown here{suggestion(name, [*SCORERS, *METRICS, LATENCY], 0.8)}'


def names_in(node: Node) -> list[Node]:
    """A list of names. Salesforce also writes one as text, like `['a','b']`."""
    if not (isinstance(node.value, str) and (text := node.text()).startswith("[") and text.endswith("]")):
        return node.items()
    return [replace(node, value=name) for part in text[1:-1].split(",") if (name := part.strip().strip("'\""))]


def _expectations(case: Node) -> dict[str, Node]:
    lists = {key: [*case[key].items()] for key in ("metrics", "customEvaluations")}
    found: dict[str, Node] = {}
    for scorer in case["scorers"].items():
        name = scorer["name"].text(required=scorer.has_keys(["name", "label", "expected", "parameters"]))
        expected = scorer["expected"]
        if not scorer["parameters"].null:
            lists["customEvaluations"].append(scorer)
        elif (key := SCORERS.get(name)) is None:
            lists["metrics"].append(scorer["name"])
        elif expected.null or expected.value == "":
            pass  # Salesforce writes all three of the old expectations, given or not.
        elif not (earlier := found.get(key, case[key])).null and key == "expectedOutcome":
            found[key] = replace(expected, value=f"{earlier.text()}\n{expected.text()}")
        elif not earlier.null:
            scorer.fault(f'"{name}" says again what line {earlier.at[0]} does; keep one')
        else:
            found[key] = expected
    return found | {key: replace(case[key], value=items, null=False) for key, items in lists.items()}
