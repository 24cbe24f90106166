"""A spec is read as its author meant it, or refused with the place."""

import json
import re
from pathlib import Path

import pytest
import yaml

from turnstep.agentscript import ScriptError
from turnstep.app.specs.document import SpecError
from turnstep.app.specs.suite import load_suite
from turnstep.schemas import AgentMessage, UserMessage

TYPED = """
- utterance: {q}no{q}
  contextVariables:
    - {{name: pin, value: {q}007{q}}}
    - {{name: balance, value: {q}12.50{q}}}
    - {{name: member, value: {q}True{q}}}
    - {{name: due, value: {q}2030-01-31{q}}}
    - {{name: tags, value: [{q}1.10{q}, {q}off{q}, {q}12:30{q}]}}
  stubbedOutputs:
    read_balance: {{amount: {q}199{q}, note: {q}2030-01-31{q}}}
  expectedParameters:
    show_balance: {{account: {q}0123{q}, day: {q}2030-01-31{q}}}
- utterance: {q}2030-01-31{q}
- utterance: {q}Où est 1_000{q}
"""


def refusal(path, **options):
    with pytest.raises(SpecError) as caught:
        load_suite(path, **options)
    return str(caught.value)


@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_spec_reads_the_same_however_it_is_saved_or_quoted(write_spec, quote, encoding, newline):
    path = write_spec(TYPED.format(q=quote))
    path.write_text(path.read_text(encoding="utf-8"), encoding=encoding, newline=newline)
    cases = load_suite(path).cases
    assert [case.exchanges[0].utterance for case in cases] == ["no", "2030-01-31", "Où est 1_000"]
    assert cases[0].variables == {
        "pin": "007",
        "balance": 12.5,
        "member": True,
        "due": "2030-01-31",
        "tags": ["1.10", "off", "12:30"],
    }
    assert cases[0].exchanges[0].stubs == {"read_balance": {"amount": 199, "note": "2030-01-31"}}
    assert cases[0].exchanges[0].parameters == {"show_balance": {"account": "0123", "day": "2030-01-31"}}


def test_an_agentforce_spec_is_read_unchanged(write_spec):
    heading = "name: Bank\ndescription: All keys\nsubjectType: AGENT\nsubjectName: bank\nsubjectVersion: v1\n"
    cases = """
    - utterance: And now?
      expectedTopic: money
      expectedActions: []
      expectedOutcome:
      contextVariables:
        - {name: $Context.tags, value: '["a", "b"]'}
        - {name: profile, value: '{"age": 3}'}
      conversationHistory:
        - {role: agent, message: Hello, topic: chat, index: 1}
        - {role: user, message: Hi, index: 0}
      metrics: [coherence, {name: conciseness}]
      customEvaluations:
        - {label: Polite, name: string_comparison, parameters: [{name: operator, value: equals, isReference: false}]}
    """
    [case] = load_suite(write_spec(cases, heading)).cases
    assert case.variables == {"tags": ["a", "b"], "profile": {"age": 3}}
    assert (case.history, case.topic) == ([UserMessage(text="Hi"), AgentMessage(text="Hello")], "chat")
    assert case.unevaluated == ["metric coherence", "metric conciseness", "custom evaluation Polite"]


def test_anchors_and_json_are_yaml_too(write_spec):
    path = write_spec("- &first {utterance: a, expectedTopic: chat}\n- {<<: *first, utterance: b 😀}\n")
    for text in (path.read_text("utf-8"), json.dumps(yaml.safe_load(path.read_bytes()))):
        path.write_text(text, "utf-8")
        second = load_suite(path).cases[1].exchanges[0]
        assert (second.utterance, second.topic) == ("b 😀", "chat")


@pytest.mark.parametrize(
    ("line", "column", "cause"),
    [
        ("expectedTopics: chat", 3, 'unknown key "expectedTopics"; did you mean "expectedTopic"?'),
        ("expectedTopic: mony", 18, 'no topic "mony"; did you mean "money"?'),
        ("expectedActions: [pay, show_balanse]", 26, 'no tool "show_balanse"; did you mean "show_balance"?'),
        ("expectedActions: [read_balanse]", 21, 'no tool "read_balanse"; did you mean "read_balance"?'),
        ("expectedTopic: Prompt_Injektion", 18, 'no topic "Prompt_Injektion"'),
        ("conversationHistory: [{role: agent, message: m, topic: mony}]", 58, 'no topic "mony"'),
        ("expectedParameters: {read_balance: {acount: 1}}", 39, 'no parameter "acount"'),
        ("forbiddenActions: [payy]", 22, 'no tool "payy"'),
        ("expectedParameters: {payy: {amount: 1}}", 24, 'no tool "payy"'),
        ("expectedParameters: {pay: {amont: 1}}", 30, 'no parameter "amont"; did you mean "amount"?'),
        ("expectedParameters: {pay: {amount: lots}}", 38, '"amount" must be of type number'),
        ("expectedVariables: {balanse: 1}", 23, 'no variable "balanse"'),
        ("expectedVariables: {due: 01/02/2030}", 28, '"due" must be of type date'),
        ("expectedReply: {contain: a}", 19, 'unknown key "contain"; did you mean "contains"?'),
        ("expectedReply: {matches: '('}", 28, "this is not a regular expression"),
        ("expectedStatus: closed", 19, 'no status "closed"; use one of open, confirming'),
        ("stubbedOutputs: {read_balanse: {}}", 20, 'no action "read_balanse"'),
        ("stubbedOutputs: {show_balance: {amont: 1}}", 35, 'no output "amont"'),
        ("stubbedFailures: {pay: {kind: oops, message: m}}", 33, 'no kind "oops"'),
        ("contextVariables: [{name: pinn, value: 1}]", 29, 'no variable "pinn"; did you mean "pin"?'),
        ("conversationHistory: [{role: bot, message: m}]", 32, 'no role "bot"'),
        ("utterance: again", 3, '"utterance" is given twice'),
        ("expectedOutcome: It finds order #12", 20, 'YAML reads "#12" as a comment'),
        ("expectedOutcome: [a]", 20, '"expectedOutcome" must be text'),
        ("expectedOutcome: a: b", 21, "this is not valid YAML"),
    ],
)
def test_a_mistake_is_reported_once_with_its_place(write_spec, line, column, cause):
    message = refusal(write_spec(f"- utterance: Hi\n  {line}\n"))
    assert message.startswith(f"spec.yaml:4:{column}: error: {cause}")
    assert "\n" not in message


def test_every_mistake_is_reported_in_one_run(write_spec):
    lines = refusal(write_spec("- utterence: Hi\n- expectedTopic: chat\n- Hello\n")).splitlines()
    assert lines == [
        'spec.yaml:3:3: error: unknown key "utterence"; did you mean "utterance"?',
        'spec.yaml:4:3: error: "utterance" is missing',
        'spec.yaml:5:3: error: "testCases" must hold `key: value` lines',
    ]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "the spec is empty"),
        (b"testCases: []", "the spec has no cases"),
        (b"testcases: []", 'did you mean "testCases"?'),
        (b"testCases:\n- utterance: caf\xe9\n", "save it as UTF-8"),
        (b"testCases:\n\t- utterance: a\n", "indent with spaces"),
        ("testCases:\n- utterance:\xa0a\n  name: b".encode(), "the no-break space in line 2"),
        (b"testCases: &a [*a]", "an alias refers to itself"),
        (b"#" * (2**20 + 1), "over the size limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_spec_is_refused_with_the_cause(tmp_path, data, cause):
    (tmp_path / "spec.yaml").write_bytes(data)
    assert cause in refusal(tmp_path / "spec.yaml")


def tenfold(first, levels, form="[{}]"):
    """Anchors, of which each holds the one before it ten times."""
    return [f"&a0 {first}", *(f"&a{n + 1} {form.format(', '.join([f'*a{n}'] * 10))}" for n in range(levels))]


@pytest.mark.parametrize(
    ("items", "line", "limit"),
    [
        pytest.param(tenfold("x" * 100_000, 5), 4, "16000000 characters", id="long text"),
        pytest.param(tenfold(f"{{? {'k' * 100_000} : x}}", 4), 4, "16000000 characters", id="long key"),
        pytest.param(tenfold("x", 9), 7, "200000 values", id="many values"),
        pytest.param(tenfold("{k: x}", 9, "{{<<: [{}]}}"), 6, "200000 values", id="merge keys"),
        pytest.param(["[" * 100_000], 1, "200 levels", id="brackets"),
        pytest.param(["&a0 x", *(f"&a{n + 1} [[[[*a{n}]], x]]" for n in range(99))], 51, "200 levels", id="chain"),
    ],
)
def test_a_spec_that_stands_for_too_much_is_refused_where_it_passes_the_limit(tmp_path, items, line, limit):
    (path := tmp_path / "spec.yaml").write_text("".join(f"- {item}\n" for item in items))
    assert re.match(rf".*spec\.yaml:{line}:\d+: error: the spec expands past the limit of {limit}; ", refusal(path))


def test_a_prefix_that_every_tag_repeats_counts_against_the_limit(tmp_path):
    (path := tmp_path / "spec.yaml").write_text(f"%TAG ! {'p' * 100_000}\n---\n" + "- !t x\n" * 200)
    assert "past the limit of 16000000 characters" in refusal(path)


def test_cases_share_values_through_aliases_and_the_earlier_of_two_merges_wins(write_spec):
    first = f"- &first {{utterance: a, stubbedOutputs: &stubs {{read_balance: {{note: {'n' * 10_000}}}}}}}\n"
    second = "- &second {utterance: b, expectedTopic: chat, stubbedOutputs: *stubs}\n"
    cases = load_suite(write_spec(first + second + "- <<: [*first, *second]\n" * 200)).cases
    [last] = cases[-1].exchanges
    assert (len(cases), last.utterance, last.topic) == (202, "a", "chat")
    assert last.stubs == {"read_balance": {"note": "n" * 10_000}}


def test_the_agent_is_found_in_the_configuration_then_beside_the_spec(write_spec):
    path, script = write_spec("- utterance: Hi\n"), Path("bank.agent").read_text()
    Path("another.agent").write_text(script)
    assert load_suite(path).subjects[0].source == "bank.agent"
    Path("turnstep.toml").unlink()
    assert "any of another.agent, bank.agent; choose with --agent" in refusal(path)
    assert load_suite(path, agent="another.agent").subjects[0].source == "another.agent"
    Path("bank.agent").unlink()
    assert load_suite(path).subjects[0].source == "another.agent"
    assert refusal(write_spec("- utterance: Hi\n", "subjectName: banc\n")).endswith('did you mean "bank"?')
    Path("another.agent").write_text(script.replace("@subagent.chat", "@subagent.cat"))
    with pytest.raises(ScriptError, match=r"another\.agent:15"):
        load_suite(write_spec("- utterance: Hi\n"))


def test_examples_become_cases_unless_their_tool_needs_a_state(write_spec):
    with Path("turnstep.toml").open("a") as config:
        config.write('[agent.bank.topics.chat]\nexamples = ["Nice day"]\n')
    suite = load_suite(None, agent="bank.agent", examples=True)
    expected = {case.exchanges[0].utterance: case.exchanges[0].tools for case in suite.cases}
    assert expected == {"Nice day": [["to_chat"]], "What do I have?": [["show_balance"]]}
    assert ["Pay the rent" in note for note in suite.notes] == [True]
