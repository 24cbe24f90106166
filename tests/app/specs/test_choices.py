"""What `turnstep test` says of mistaken choices, the router, and cases that are also examples."""

import json
import tomllib
from pathlib import Path

import pytest

from tests.app.specs.test_command import run_test
from turnstep.app.specs.examples import as_toml
from turnstep.steps import ConfigError, load_config
from turnstep.testing import ScriptedModel, call, say

CASES = """
- {utterance: "How much MONEY do I have", expectedTopic: money}
- {utterance: "How much money is in my account?", expectedTopic: money, expectedActions: [show_balance]}
- {utterance: "12345", expectedTopic: chat}
- {utterance: "67890", expectedTopic: money, expectedActions: [show_balance]}
"""


def chats_or_closes(request):
    tools = [tool["function"]["name"] for tool in request.get("tools", [])]
    if "to_chat" in tools:
        return call("to_chat")
    return call("close") if "account?" in request["messages"][-1]["content"] else say("Done.")


def configure(text, examples):
    with Path("turnstep.toml").open("a") as config:
        config.write(f"[agent.bank]\n{text}\n")
    Path("examples.toml").write_text(examples)


def test_a_run_tells_what_was_mistaken_for_what_and_saves_only_passing_cases(write_spec, temporal):
    spec = write_spec(CASES)
    configure('router = "embedding"\nexamples_file = "examples.toml"', 'money = ["How much money do I have?"]')
    with ScriptedModel(chats_or_closes) as model:
        done = run_test(model, temporal, spec, "--save-examples", "examples.toml", "--json", "r.json")
    for line in (
        "Wanted the topic money, got chat: 1 turn",
        "Wanted the tool show_balance, got close: 1 turn",
        "Wanted the tool show_balance, got (never offered): 1 turn",
        "The router took 2 of 4 messages, 0 of them wrongly.",
        "  Of those that are not examples, it took 1 of 3.",
        "  2 left to the model, as the message has no words",
        "Cases that are also examples, and so prove little: 1 of 4. The others passed 1 of 3 (33%).",
    ):
        assert line in done.stdout.splitlines(), done.stdout + done.stderr
    report = json.loads(Path("r.json").read_bytes())
    assert (report["router"]["taken"], [case["is_example"] for case in report["cases"]]) == (2, [True] + [False] * 3)
    topics = load_config().agent["bank"].topics
    assert (topics["money"].examples, topics["chat"].examples) == (["How much money do I have?"], ["12345"])


def test_a_file_of_examples_adds_to_those_in_the_configuration(write_spec):
    configure('examples_file = "examples.toml"\ntopics.money.examples = ["a", "b"]', 'money = ["b", "c"]')
    assert load_config().agent["bank"].topics["money"].examples == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("file", "examples", "told"),
    [
        ('"absent.toml"', "", "absent.toml: cannot be read"),
        ("3", "", "agent.bank.examples_file: must be the path"),
        ('"examples.toml"', 'money = "a"', "money: must be a list of texts"),
        ('"examples.toml"', "money = [", "is not valid TOML"),
    ],
)
def test_a_bad_file_of_examples_is_explained(write_spec, file, examples, told):
    configure(f"examples_file = {file}", examples)
    with pytest.raises(ConfigError, match=told):
        load_config()


def test_any_text_survives_being_saved():
    examples = {"día 1": ['"]\nx = ["', "\x7f\x00\\ 👍"]}
    assert tomllib.loads(as_toml(examples).decode()) == examples
