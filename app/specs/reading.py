"""From a spec's tree to its cases. Every key and name is checked here, before a model is called."""

from dataclasses import replace
from typing import get_args

from turnstep.app.specs import platform_names as platform
from turnstep.app.specs.cases import Case, Exchange, Stubs
from turnstep.app.specs.evaluations import Evaluation, Unevaluable, read_evaluation
from turnstep.app.specs.expansion import VALUES
from turnstep.app.specs.nodes import Node, SkippedSpec, choice, way_out
from turnstep.app.specs.scorers import HANDOFF, is_scored, names_in, one_for_each_input, why_unscored
from turnstep.app.specs.setting import context, failure, history, outcome
from turnstep.app.specs.subject import Names
from turnstep.app.specs.values import ANY, expected, given
from turnstep.schemas import limits
from turnstep.schemas.conversation import Status
from turnstep.schemas.frozen import Json

STUB_KEYS = ["stubbedOutputs", "stubbedFailures", "stubbedCalls"]
SPEC_KEYS = [
    *("name", "description", "subjectType", "subjectName", "subjectVersion", "testScope", "testCases"),
    *STUB_KEYS,
]
CASE_KEYS = [
    *("name", "description", "turns", "inputs", "scorers"),
    *("contextVariables", "conversationHistory", "metrics", "customEvaluations", *STUB_KEYS),
]
TURN_KEYS = [
    "utterance",
    "expectedTopic",
    "expectedActions",
    "expectedOutcome",
    "expectedParameters",
    "expectedVariables",
    "expectedReply",
    "expectedStatus",
    "forbiddenActions",
]
_ONLY_ON_SALESFORCE = {
    ("subjectType", "PROMPT"): "tests a prompt template and not an agent",
    ("testScope", "CONVERSATION_LEVEL"): "needs Salesforce's simulated user; write the messages out as `turns`",
}


def check_heading(spec: Node) -> None:
    """Check what is needed to find the agent. Raises `SpecError`, or its kind `SkippedSpec`."""
    for (key, value), reason in _ONLY_ON_SALESFORCE.items():
        if spec[key].text().upper() == value:
            raise SkippedSpec(spec[key], reason)
    if not spec.has_keys(SPEC_KEYS):
        spec.faults.raise_any()
    if spec["subjectType"].text().upper() not in ("", "AGENT"):
        spec["subjectType"].fault('"subjectType" can only be AGENT')
    if not spec["testCases"].items():
        spec["testCases"].fault('the spec has no cases; list them under "testCases", each with an "utterance"')
    spec.faults.raise_any()


def read_cases(spec: Node, names: Names) -> list[Case]:
    """Raises `SpecError`, with every fault but those that a case keeps to itself."""
    stubs, nodes = _stubs(spec, names), spec["testCases"].items()
    if sum(len(node["inputs"].items()) * _size(node) for node in nodes) > VALUES:
        raise spec.faults.fatal(
            spec["testCases"].at, f"with its scorers counted for each input, the spec is past {VALUES} values; split it"
        )
    cases = []
    for node in nodes:
        sound = node.has_keys([*TURN_KEYS, *CASE_KEYS])
        if is_scored(node):
            read = [_case(each, names, stubs, sound=False, scored=True) for each in one_for_each_input(node)]
        else:
            read = [_case(node, names, stubs, sound=sound, scored=False)]
        faults = node.faults.lines if node.faults.of_one_case else []
        cases += [replace(case, faults=faults) for case in read]
    spec.faults.raise_any()
    return cases


def _size(node: Node) -> int:
    """How many values it holds, apart from its inputs."""
    if isinstance(node.value, dict):
        return 1 + sum(_size(each) for key, each in node.value.items() if key != "inputs")
    return 1 + (sum(map(_size, node.value)) if isinstance(node.value, list) else 0)


def _case(node: Node, names: Names, shared: Stubs, *, sound: bool, scored: bool) -> Case:
    stubs = shared | _stubs(node, names)
    from_salesforce = scored or node.faults.of_one_case
    reader = _Expectations(names, either=from_salesforce)
    if turns := node["turns"].items():
        for key in node.entries().keys() & TURN_KEYS:
            node[key].key_fault(f'"{key}" cannot stand beside "turns"; move it into one of them')
        exchanges = [
            reader.exchange(turn, stubs | _stubs(turn, names), sound=turn.has_keys([*TURN_KEYS, *STUB_KEYS]))
            for turn in turns
        ]
    else:
        exchanges = [reader.exchange(node, stubs, sound=sound)]
    skipped = reader.skipped
    skipped |= {f"metric {name}": why_unscored(name) for name in map(_title, node["metrics"].items())}
    last = exchanges[-1] = replace(exchanges[-1], evaluations=reader.evaluations(node["customEvaluations"]))
    if from_salesforce and not (skipped or turns) and last == Exchange(last.utterance, stubs=stubs):
        skipped["expectations"] = "the case expects nothing; an empty list of actions allows any"
    events, topic = history(node["conversationHistory"], names)
    variables = context(node["contextVariables"], names, skipped)
    return Case(
        name=" ".join((node["name"].text() or exchanges[0].utterance).split()),
        exchanges=exchanges,
        variables=variables,
        history=events,
        topic=topic,
        unevaluated=list(skipped),
        reasons=skipped,
        line=node.at[0],
    )


class _Expectations:
    """Reads one case's, and gathers those that cannot be checked here."""

    def __init__(self, names: Names, *, either: bool) -> None:
        self._names = names
        self._either = either
        """A name that a tool and an action share means both, as on Salesforce. Otherwise it means the tool."""
        self.skipped: dict[str, str] = {}

    def exchange(self, node: Node, stubs: Stubs, *, sound: bool) -> Exchange:
        names = self._names
        utterance = node["utterance"].text(required=sound)
        if len(utterance) > limits.MESSAGE_CHARACTERS:
            node["utterance"].fault(f"this is over the limit of {limits.MESSAGE_CHARACTERS} characters for a message")
        tools = [self._tool(each.text(), each.at, each) for each in names_in(node["expectedActions"])]
        handoffs = self._handoffs(node[HANDOFF])
        forbidden = [self._tool(each.text(), each.at, each) for each in names_in(node["forbiddenActions"])]
        parameters = {}
        for spelt, each in node["expectedParameters"].entries().items():
            tool = self._tool(spelt, each.key_at, each)
            parameters[tool] = _expected_values(each, "parameter", names.parameters.get(tool, names.inputs.get(tool)))
        for tool in {*tools, *parameters}.intersection(forbidden):
            node["forbiddenActions"].fault(f'"{tool}" is both expected and forbidden')
        actions = [name for name in (*tools, *forbidden, *parameters) if self._is_action(name)]
        topic, status = self._ending(node)
        return Exchange(
            utterance=utterance,
            topic=topic,
            status=status,
            tools=[[tool] for tool in (*tools, *handoffs)],
            forbidden=forbidden,
            parameters=parameters,
            variables=_expected_values(node["expectedVariables"], "variable", names.variables),
            reply=expected(node["expectedReply"], "string"),
            outcome=node["expectedOutcome"].text(),
            stubs=stubs,
            actions={name: list(dict.fromkeys(names.wrappers[name])) for name in (*actions, *handoffs)},
        )

    def evaluations(self, node: Node) -> list[Evaluation]:
        found = []
        for each in node.items():
            name = f"custom evaluation {_title(each)}"
            try:
                found.append(read_evaluation(each, name, self._names.callable))
            except Unevaluable as reason:
                self.skipped[name] = str(reason)
        return found

    def _ending(self, node: Node) -> tuple[str | None, str | None]:
        """The topic and the status that the turn should end in."""
        topics, status = self._names.topics, choice(node["expectedStatus"], "status", get_args(Status))
        wanted, *more = names_in(node["expectedTopic"]) or [replace(node, value="", null=True)]
        name = platform.topic_name(wanted.text(), topics)
        if more:
            wanted.fault("only the topic that the turn ends in can be expected; name one")
        elif name not in topics and (name in platform.HUMAN or (name == "Escalation" and self._names.escalates)):
            if status not in (None, "escalated"):
                wanted.fault(f'the topic "{name}" means the status escalated, and not {status}; keep one')
            return None, "escalated"
        elif name not in topics and (reason := platform.why_no_topic(name)):
            self.skipped[f"topic {name}"] = reason
            return None, status
        return choice(replace(wanted, value=name), "topic", topics), status

    def _handoffs(self, node: Node) -> list[str]:
        handoffs, found = self._names.handoffs, []
        for each in names_in(node):
            if (name := each.text()) == self._names.agent and name not in handoffs:
                self.skipped["handoff"] = "Salesforce does not say what a handoff to the agent itself means"
            elif choice(each, "connected agent", handoffs):
                found.append(handoffs[name])
        return found

    def _tool(self, name: str, at: tuple[int, int], node: Node) -> str:
        known = self._names.callable
        if (name := platform.action_name(name, known)) not in known and (name or node.value == ""):
            node.faults.add(at, f'no tool "{name}"{way_out(name, known)}')
        return name

    def _is_action(self, name: str) -> bool:
        return name in self._names.wrappers and (self._either or name not in self._names.parameters)


def _typed(node: Node, kind: str, types: dict[str, str] | None) -> list[tuple[str, Node, str]]:
    """A mapping's entries, each with its declared type. Where nothing is declared, any name will do."""
    entries = node.entries()
    for name in entries.keys() - (entries if types is None else types):
        entries[name].key_fault(f'no {kind} "{name}"{way_out(name, types or ())}')
    return [(name, each, (types or {}).get(name, ANY)) for name, each in entries.items()]


def _expected_values(node: Node, kind: str, types: dict[str, str] | None) -> Json:
    return {name: expected(each, declared) for name, each, declared in _typed(node, kind, types)}


def _stubs(node: Node, names: Names) -> Stubs:
    stubs: Stubs = {}
    for name, each in node["stubbedOutputs"].entries().items():
        outputs = _typed(each, "output", names.outputs.get(name) or None)
        stubs[name] = {output: given(value, declared) for output, value, declared in outputs}
    for name, each in node["stubbedFailures"].entries().items():
        if name in stubs:
            each.key_fault(f'"{name}" has both outputs and a failure; keep one')
        stubs[name] = failure(each)
    for each in node["stubbedCalls"].items():
        each["name"].text(required=each.has_keys(["name", "result", "failure"]))
        name = choice(each["name"], "action", names.outputs) or ""
        if isinstance(calls := stubs.setdefault(name, []), list):
            calls.append(outcome(each))
        else:
            each["name"].fault(f'"{name}" has a stub already; keep one')
    for key in ("stubbedOutputs", "stubbedFailures"):
        _typed(node[key], "action", dict.fromkeys(names.outputs, ANY))
    # Every turn gets a copy, so the unknown names, of which there can be any number, stay behind.
    return {name: stub for name, stub in stubs.items() if name in names.outputs}


def _title(node: Node) -> str:
    return node.text() if isinstance(node.value, str) else node["label"].text() or node["name"].text()
