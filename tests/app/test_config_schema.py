"""The schema that editors get takes what a worker takes, and marks what it refuses."""

import json
import re
import textwrap
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from typer.testing import CliRunner

from turnstep.app.cli import cli
from turnstep.app.config_schema import config_schema
from turnstep.steps.actions import runner
from turnstep.steps.config.file import load_config
from turnstep.steps.config.references import ConfigError

ROOT = Path(__file__).parents[2]
SCHEMA = config_schema()
HTTP = '[bindings.a]\nkind = "http"\nurl = "https://shop.example"\n'


def faults(text):
    return [error.message for error in Draft7Validator(SCHEMA).iter_errors(tomllib.loads(text))]


def configurations():
    for folder in ("app", "benchmarks", "deploy", "examples", "tests"):
        yield from ((file, file.read_text("utf-8")) for file in (ROOT / folder).rglob("turnstep.toml"))
    yield (file := ROOT / "tests/promises/everything.toml"), file.read_text("utf-8")


def documented():
    """A block that is another file says so in its first line, as in `# pyproject.toml`."""
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for block in map(textwrap.dedent, re.findall(r"```toml.*\n((?s:.*?)) *```", page.read_text("utf-8"))):
            if not re.match(r"# (\S*/)?(?!turnstep\.toml)[\w.-]+\.toml\b", block):
                yield page, block


@pytest.mark.parametrize("source", [configurations, documented])
def test_every_configuration_in_the_repository_is_valid(source):
    found = list(source())
    assert len(found) > 5
    assert not [f"{file.relative_to(ROOT)}: {fault}" for file, text in found for fault in faults(text)]


@pytest.mark.parametrize(
    "text",
    [
        'agents = "shop.agent"\nmodules = { a = "one", b = ["two", "three"] }',
        '[models.small]\nfallback = "large"',
        '[salesforce]\nalias = "mine"\napi_version = 66.0',
        '[agent.shop]\nexamples_file = "examples.toml"\nsummarize = "small"',
        f'{HTTP}method = "get"\nconfirm = "@inputs.amount > 5"\nguarded = ["iban"]',
        f'{HTTP}outputs = {{ a = "b.c", d = {{ path = "e", default = 0 }} }}',
        f'{HTTP}failures = {{ 402 = "ask_user", 4xx = {{ kind = "escalate" }} }}',
    ],
)
def test_each_short_form_that_a_worker_takes_is_valid(text, tmp_path):
    (tmp_path / "examples.toml").touch()
    (file := tmp_path / "turnstep.toml").write_text(text)
    assert load_config(file).file == file
    assert faults(text) == []


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('agnets = ["shop.agent"]', "agnets"),
        ('file = "other.toml"', "file"),
        ("[agent.shop]\ntemprature = 0", "temprature"),
        ("[agent.shop.topics.orders]\nidle_seconds = 5", "idle_seconds"),
        ('[models.small]\napi = "chats"', "chats"),
        ('[salesforce]\nalais = "mine"', "alais"),
        (f"{HTTP}confrim = true", "confrim"),
        (f'{HTTP}command = "python"', "command"),
        (f"{HTTP}timeout = 0", "minimum"),
        (f'{HTTP}outputs.a = {{ paht = "b" }}', "paht"),
        ('[bindings.a]\nkind = "http"', "'url' is a required"),
        ('[bindings.a]\nurl = "https://shop.example"', "kind"),
        ('[bindings.a]\nkind = "mcp"\ncommand = "x"\ntools.b.confrim = true', "confrim"),
    ],
)
def test_a_mistake_that_a_worker_refuses_is_marked(text, named, tmp_path):
    (file := tmp_path / "turnstep.toml").write_text(text)
    with pytest.raises(ConfigError):
        load_config(file)
    [fault] = faults(text)
    assert named in fault


def test_another_packages_kind_may_have_any_key_but_keeps_the_common_ones():
    binding = '[bindings.a]\nkind = "sqlite"\nquery = "SELECT 1"\n'
    assert faults(binding) == []
    assert faults(f'{binding}attempts = "many"') != []


def test_each_of_our_kinds_is_told_apart():
    rules = SCHEMA["properties"]["bindings"]["additionalProperties"]["allOf"]
    assert {rule["if"]["properties"]["kind"]["const"] for rule in rules if "then" in rule} == runner._OURS.keys()


def test_every_key_has_a_description():
    tables = {"": SCHEMA, **SCHEMA["definitions"]}
    keys = {f"{name}.{key}": each for name, table in tables.items() for key, each in table["properties"].items()}
    assert len(keys) > 100
    assert [key for key, each in keys.items() if not each.get("description")] == []


def test_init_writes_the_printed_schema_where_its_configuration_points(tmp_path):
    printed = CliRunner().invoke(cli, ["schema"]).stdout
    Draft7Validator.check_schema(json.loads(printed))
    assert json.loads(printed) == SCHEMA
    CliRunner().invoke(cli, ["init", str(tmp_path)])
    directive, path = (tmp_path / "turnstep.toml").read_text("utf-8").splitlines()[0].split()
    assert (directive, (tmp_path / path).read_text("utf-8")) == ("#:schema", printed)


def test_init_does_not_overwrite_a_schema(tmp_path):
    (tmp_path / "turnstep.schema.json").write_text("mine")
    assert "already has turnstep.schema.json" in CliRunner().invoke(cli, ["init", str(tmp_path)]).stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
