import json
import subprocess
import sys
import uuid

import pytest
import typer
from typer.testing import CliRunner

from tests.scripting import SHOP
from turnstep.app.commands.check import check

WARNED = SHOP.replace("get_order", "handle_order")
BROKEN = SHOP.replace("@subagent.orders", "@subagent.order")
MODULE = '''
from turnstep.schemas import Action, Agent, Topic
from turnstep.steps import action

@action
def process_request(order_id: str) -> str:
    """This action allows the system to refund an order."""

@action
def get_order(order_id: str) -> str:
    """Finds what is owed on one purchase.

    Args:
        order_id: As printed on the receipt.
    """

desk = Agent(name="desk", topics=[Topic(name="orders", actions=[Action(name="get_order")])])
'''


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli = typer.Typer()
    cli.command()(check)

    def run(*arguments, files=None):
        for name, text in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        return CliRunner().invoke(cli, arguments, catch_exceptions=False)

    return run


@pytest.fixture
def module():
    """A name that no other test has imported."""
    return f"shop_{uuid.uuid4().hex}"


def codes(result):
    return {
        row["file"]: [one["code"] for one in row["diagnostics"]] for row in map(json.loads, result.stdout.splitlines())
    }


@pytest.mark.parametrize(
    ("text", "options", "status", "summary"),
    [
        (SHOP, ["--strict"], 0, "0 errors, 0 warnings"),
        (WARNED, [], 0, "0 errors, 1 warning"),
        (WARNED, ["--strict"], 1, "0 errors, 1 warning"),
        (WARNED, ["--strict", "--disable", "dead-gate,generic-name"], 0, "0 errors, 0 warnings"),
        (BROKEN, [], 1, "1 error, 0 warnings"),
    ],
    ids=["sound", "warning", "strict", "disabled", "error"],
)
def test_errors_fail_and_warnings_fail_only_when_strict(run, text, options, status, summary):
    result = run("a.agent", *options, files={"a.agent": text})
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (status, f"Checked 1 file: {summary}.")


def test_a_misspelt_code_is_refused(run):
    result = run("a.agent", "--disable", "dead-gates")
    assert result.exit_code == 2
    assert '"dead-gate"' in result.stderr


def test_a_folder_is_searched_and_one_bad_file_does_not_hide_the_rest(run):
    files = {"bots/a.agent": BROKEN, "bots/inner/b.agent": WARNED, "bots/.venv/c.agent": BROKEN, "empty/notes.md": ""}
    result = run("bots", "gone.agent", "empty", "--format", "json", files=files)
    assert codes(result) == {
        "bots/a.agent": ["unknown-topic"],
        "bots/inner/b.agent": ["generic-name"],
        "gone.agent": ["unreadable"],
        "empty": ["unreadable"],
    }
    first = json.loads(result.stdout.splitlines()[0])["diagnostics"][0]
    assert (result.exit_code, first["severity"], first["line"], first["column"]) == (1, "error", 17, 49)


def test_an_outline_is_one_line_for_each_file_as_it_was_given(run):
    result = run("--outline", "./a.agent", "b.agent", files={"a.agent": SHOP, "b.agent": BROKEN, "turnstep.toml": "["})
    good, bad = map(json.loads, result.stdout.splitlines())
    assert good == {
        "file": "./a.agent",
        "errors": [],
        "outline": {
            "start": "desk",
            "variables": {
                "customer": {"type": "string", "linked": True},
                "total": {"type": "number", "linked": False},
                "paid": {"type": "boolean", "linked": False},
            },
            "topics": {
                "desk": {"actions": {}, "tools": ["to_orders"]},
                "orders": {
                    "actions": {
                        "get_order": {"target": "flow://GetOrder", "inputs": ["order_id"], "outputs": ["total"]}
                    },
                    "tools": ["look_up"],
                },
            },
        },
    }
    assert (result.exit_code, bad["outline"], len(bad["errors"])) == (1, None, 1)


def test_a_graph_shows_topics_tools_and_moves_and_keeps_text_as_text(run):
    text = SHOP.replace("when not @variables.paid", 'when @variables.customer != "<b>|"') + (
        "  after_reasoning:\n    run @actions.get_order\n    transition to @topic.desk\n"
    )
    assert [line.strip() for line in run("a.agent", "--graph", files={"a.agent": text}).stdout.splitlines()] == [
        "flowchart LR",
        't0["desk"]',
        't1["orders"]',
        'start(("start")) ==> t0',
        't0 ==>|"to_orders"| t1',
        't1 --- t1_0(["look_up when @variables.customer != #34;#60;b#62;#124;#34;"])',
        't1 ---|"after_reasoning"| t1_after_reasoning0[/"run get_order"/]',
        't1 ==>|"after_reasoning"| t0',
    ]


def test_a_target_needs_a_binding_only_when_there_is_a_configuration(run):
    binding = '[bindings.GetOrders]\nkind = "http"\nurl = "https://shop.example/${UNSET_SECRET}"\n'
    assert "unbound" not in run("a.agent", files={"a.agent": SHOP}).stdout
    assert 'did you mean "GetOrders"? [unbound-target]' in run("a.agent", files={"turnstep.toml": binding}).stdout
    assert run("a.agent", "--strict", files={"turnstep.toml": binding.replace("Orders", "Order")}).exit_code == 0


def test_with_no_path_all_that_the_configuration_declares_is_checked(run, module):
    config = f'agents = ["a.agent", "{module}:desk"]\nmodules.shop = "{module}"\ncheck.disable = ["unbound-target"]\n'
    files = {"app/turnstep.toml": config, "app/a.agent": WARNED, f"app/{module}.py": MODULE}
    expected = {
        "app/turnstep.toml": ["generic-name", "boilerplate-description", "undescribed-input"],
        "app/a.agent": ["generic-name"],
        f"{module}:desk": ["missing-description"],
    }
    for arguments in (["--config", "app/turnstep.toml"], ["app/turnstep.toml"], ["app"]):
        result = run(*arguments, "--format", "json", files=files)
        assert (codes(result), len(result.stdout.splitlines())) == (expected, 3)


@pytest.mark.parametrize(
    "paths",
    [["all"], ["all/a", "all/b"], ["all/a/s.agent", "all/b/s.agent"], ["all/a/turnstep.toml", "all/b/turnstep.toml"]],
)
def test_each_project_is_checked_against_its_own_configuration_and_modules(run, module, paths):
    files = {}
    for folder, name in (("all/a", "find_debt"), ("all/b", "find_balance")):
        files[f"{folder}/turnstep.toml"] = f'agents = ["s.agent"]\nmodules.shop = "{module}"\n'
        files[f"{folder}/s.agent"] = SHOP.replace("GetOrder", name)
        files[f"{folder}/{module}.py"] = (
            f'from turnstep.steps import action\n@action\ndef {name}(): "Sums what is owed"'
        )
    result = run(*paths, "--format", "json", files=files)
    found = codes(result)
    assert (found["all/a/s.agent"], found["all/b/s.agent"], len(result.stdout.splitlines())) == ([], [], len(found))
    assert codes(run("all/b/s.agent", "--config", "all/a/turnstep.toml", "--format", "json")) == {
        "all/b/s.agent": ["unbound-target"]
    }


def test_a_python_file_is_checked_with_no_configuration(run, module):
    assert codes(run(f"{module}.py", "--format", "json", files={f"{module}.py": MODULE})) == {
        f"{module}.py": ["generic-name", "boilerplate-description", "undescribed-input"],
        f"{module}.py:desk": ["missing-description"],
    }


@pytest.mark.parametrize("config", ["agents = [", 'modules.shop = "no_such_module"', 'check.disable = ["nothing"]'])
def test_a_broken_configuration_is_an_error_and_scripts_are_still_checked(run, config):
    result = run("a.agent", "--format", "json", files={"turnstep.toml": config, "a.agent": WARNED})
    assert (result.exit_code, codes(result)["turnstep.toml"]) == (1, ["configuration"])
    assert "generic-name" in codes(result)["a.agent"]


def test_checking_a_script_loads_neither_temporal_nor_openai(tmp_path):
    (tmp_path / "a.agent").write_text(SHOP, encoding="utf-8")
    program = (
        "import sys; from turnstep.app.cli import cli; cli(['check', 'a.agent'], standalone_mode=False);"
        "print(sorted({'temporalio', 'openai'} & sys.modules.keys()))"
    )
    printed = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert printed.stdout.splitlines() == ["Checked 1 file: 0 errors, 0 warnings.", "[]"]


def test_a_mistake_under_models_is_found_without_the_environment(run):
    models = """
        [models.small]
        base_url = "models.example/v1"
        fallback = "lagre"
        [models.large]
        base_url = "${UNSET_URL}"
        api_key = "${UNSET_KEY}"
    """
    done = run(files={"turnstep.toml": models})
    assert 'models.small.fallback: no model "lagre"; did you mean "large"?' in done.output
    assert "models.small.base_url" in done.output and "2 errors" in done.output
    assert done.exit_code == 1


@pytest.mark.parametrize("reference", ["{}.py", "{}:desk"])
@pytest.mark.parametrize(
    ("config", "unbound"),
    [
        (None, False),
        ("[agent.desk]\nlean = true", False),
        ('agents = ["{0}:desk"]\nmodules.shop = "{0}"', False),
        ('agents = ["{0}:desk"]', True),
    ],
    ids=["no configuration", "only settings", "hosted with its actions", "hosted without them"],
)
def test_an_agent_has_the_actions_beside_it_unless_the_configuration_hosts_it(run, module, reference, config, unbound):
    files = {f"{module}.py": MODULE} | ({"turnstep.toml": config.format(module)} if config else {})
    found = codes(run(reference.format(module), "--format", "json", files=files))
    [of_agent] = [each for file, each in found.items() if file.endswith(":desk")]
    of_topic, of_action = ["missing-description"], ["missing-description", "unbound-target"]
    assert sorted(of_agent) == of_topic + of_action * unbound
