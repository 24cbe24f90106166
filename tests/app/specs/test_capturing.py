"""A recorded turn, made a case, passes with the same picks and shows the model the same."""

import asyncio
import os

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import forks
from tests.app.replay import store
from turnstep.app.specs import capturing, values
from turnstep.app.specs.document import SpecError, read_document
from turnstep.testing import ScriptedModel, call, say


async def test_a_captured_turn_is_played_as_it_was_recorded(temporal, queue, tmp_path):
    async def turnstep(*arguments, **variables):
        environment = os.environ | {"TEMPORAL_ADDRESS": temporal, "PYTHONPATH": os.getcwd()} | variables  # noqa: PTH109
        return await asyncio.to_thread(forks.run, forks.TURNSTEP, *arguments, cwd=tmp_path, env=environment)

    async with store.shop(temporal, queue, tmp_path) as host:
        chat = await store.buy(host, 400)
        await chat.announce("We are closing.")
    first, answer = (
        await turnstep("capture", chat.id, "--turn", "1"),
        await turnstep("capture", chat.id, "--turn", "3", "--to", "s.yaml"),
    )
    assert (first.returncode, answer.returncode) == (0, 0), first.stderr + answer.stderr
    assert yaml.safe_load(first.stdout)["testCases"][0]["expectedVariables"] == {"total": 400}
    await turnstep("capture", chat.id, "--turn", "1", "--to", "s.yaml")
    refund, _ = yaml.safe_load((tmp_path / "s.yaml").read_text())["testCases"]
    assert [(each["utterance"], each["expectedStatus"]) for each in refund["turns"]] == [
        ("Refund it", "confirming"),
        ("yes", "open"),
    ]

    picks = [call("to_orders"), call("refund", reason="late"), say("Thanks.")]
    ran = len(store.ran)
    with ScriptedModel([*picks, call("to_orders"), call("look_up", order="400"), say("Found.")]) as model:
        done = await turnstep("test", "s.yaml", "--jobs", "1", **model.environment)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (model.requests, len(store.ran)) == (host.model.requests[3:] + host.model.requests[:3], ran)
    with ScriptedModel([call("to_orders"), call("refund", reason="other")]) as model:
        assert (await turnstep("test", "s.yaml", "--only", "Refund", **model.environment)).returncode == 1

    for turn, cause in [("4", "is not the agent's answer to a user's message"), ("5", "turn 5 has not finished")]:
        refused = await turnstep("capture", chat.id, "--turn", turn)
        assert refused.returncode == 1 and cause in refused.stderr


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("# Mine\ntestCases:\n  - utterance: A  # kept\n\nname: Last\n", "utf-8"),
        ("testCases:\r\n- utterance: A", "utf-8-sig"),
        ("testCases:\r\n    - utterance: |\r\n        A\t\r\n\r\n", "utf-16"),
        ("name: Empty\ntestCases:\n", "utf-8"),
    ],
)
def test_a_case_is_added_and_the_rest_of_the_file_stays(tmp_path, text, encoding):
    (path := tmp_path / "s.yaml").write_bytes(text.encode(encoding))
    capturing.add_to_spec(path, "store", {"utterance": "Bé"})
    written = path.read_bytes().decode(encoding)
    assert read_document(path)["testCases"].items()[-1]["utterance"].text() == "Bé"
    assert [line for line in written.splitlines() if line and "Bé" not in line] == list(filter(None, text.splitlines()))
    assert written.count("\r\n") in (0, written.count("\n"))


@pytest.mark.parametrize("text", ["testCases: [{utterance: A}]\n", "name: No cases\n"])
def test_a_file_that_cannot_take_a_case_is_left_alone(tmp_path, text):
    (path := tmp_path / "s.yaml").write_text(text)
    with pytest.raises(SpecError, match="can be added only to YAML"):
        capturing.add_to_spec(path, "store", {"utterance": "B"})
    assert path.read_text() == text


TEXTS = st.text() | st.sampled_from(["1e5", "007", "tRue", "null", "~", "a #1", " a \n b ", "2030-01-01", "<<", "\x85"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e99, 1e99, width=64).filter(lambda n: abs(n) > 1e-99)


@settings(max_examples=60)
@given(
    st.recursive(
        SCALARS | TEXTS,
        lambda inner: st.lists(inner) | st.dictionaries(st.from_regex(r"\w+", fullmatch=True), inner),
        max_leaves=8,
    )
)
def test_any_result_is_read_back_as_it_was(tmp_path_factory, value):
    (path := tmp_path_factory.getbasetemp() / "any.yaml").write_bytes(
        capturing.as_spec("a", {"result": value}).encode()
    )
    spec = read_document(path)
    assert (values.given(spec["testCases"].items()[0]["result"], values.ANY), spec.faults.lines) == (value, [])
