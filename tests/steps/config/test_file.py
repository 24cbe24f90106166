import subprocess
import sys

import pytest

from tests.acting import configured
from turnstep.agentscript import fragments
from turnstep.schemas import HttpBinding
from turnstep.schemas.config import Config
from turnstep.steps import ConfigError, load_config
from turnstep.steps.actions.catalog import Catalog
from turnstep.steps.actions.registry import Registry

HTTP = '[bindings.A]\nkind = "http"\nurl = "http://shop.example"\n'
PROMPT = '[bindings.A]\nkind = "prompt"\ntemplate = "Hi"\n'
TEAM = '''
from turnstep.steps import action

@action
def find(email: str): ...

@action(requires=["find"], confirm=True)
def welcome(user_id: str):
    """Send the welcome."""

def unmarked(): ...
'''


@pytest.fixture(autouse=True)
def team_actions(tmp_path):
    (tmp_path / "team_actions.py").write_text(TEAM)


def test_the_working_folders_file_is_read_if_there_is_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_config(None) == Config()
    text = 'agents = ["a.agent"]\n[agent.a]\nlean = true\n[check]\ndisable = ["x"]\n'
    (tmp_path / "turnstep.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    config = load_config(None)
    assert (config.agents, config.folder, config.check.disable) == (["a.agent"], tmp_path, ["x"])
    assert config.agent["a"].lean


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    path = tmp_path / "shop.toml"
    with pytest.raises(ConfigError, match=r"shop\.toml: cannot be read"):
        load_config(path)
    path.write_text("agents = []", encoding="utf-16")
    with pytest.raises(ConfigError, match=r"shop\.toml: is not UTF-8"):
        load_config(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agents = [", "is not valid TOML"),
        ("\r\nagents =\xa0[]", "is not valid TOML: .*line 2.*; replace the no-break space"),
        ("agents = [\u201ca.agent\u201d]", "is not valid TOML: .*; replace the curly quotes"),
        ("```toml\nagents = []\n```", "is not valid TOML: .*; remove the code fence"),
        ("agents = ['\xa0'] []", r"is not valid TOML: [^;]*$"),
        ("[binding.A]", 'binding: unknown key; did you mean "bindings"'),
        ("file = 'x'", "file: unknown key"),
        ("[agent.a]\ntemprature = 1", 'agent.a.temprature: unknown key; did you mean "temperature"'),
        (HTTP + "atempts = 1", 'bindings.A.atempts: unknown key; did you mean "attempts"'),
        (HTTP + "attempts = 0", "bindings.A.attempts: Input should be greater"),
        *(
            (HTTP + f"{key} = {number}", f"bindings.A.{key}: must be from 0.001 to 315360000 seconds")
            for key in ("timeout", "start_timeout")
            for number in ("0", "-1", "1e-9", "1e18", "inf", "nan")
        ),
        (HTTP + "attempts = 2147483648", "bindings.A.attempts: Input should be less than or equal to 100"),
        (HTTP + "parameters.properties.a.maximum = inf", "bindings.A.parameters: must be JSON"),
        (HTTP + "outputs.a = {type = 'number', default = nan}", "bindings.A.outputs.a: nan is not of type number"),
        (HTTP.replace("example", "example:65536"), "bindings.A.url: its port must be from 1 to 65535"),
        (PROMPT + "options.max_tokens = 2147483648", "bindings.A.options.max_tokens: must be at most"),
        (PROMPT + "options.temperature = nan", "bindings.A.options.temperature: "),
        (HTTP + "body.day = 2025-08-30", "bindings.A.body: must be JSON"),
        (HTTP + "body.a = '${SHOP_KEY}'", "bindings.A.body: the environment variable SHOP_KEY is not set"),
        (HTTP + "body.a = '{skus}'\nparameters.properties.sku = {}", 'bindings.A.body: .*did you mean "sku"'),
        (HTTP + "body = {}\nmethod = 'GET'", "bindings.A.body: a GET request has none"),
        (HTTP + "failures.600 = 'escalate'", "bindings.A.failures.600: is not a status"),
        (HTTP + "failures.402 = 'ask'", "bindings.A.failures.402.kind: Input should be 'ask_user'"),
        (HTTP + "failures.402 = {kind = 'ask_user', mesage = 'a'}", 'bindings.A.failures.402.* mean "message"'),
        (HTTP + "failures.402 = {kind = 'ask_user', outcome_unknown = true}", "bindings.A.failures.402: an unknown"),
        (HTTP + "failures.504 = 'retry_later'", "bindings.A.failures.504: a write .* may have taken effect"),
        (HTTP + "failures.204 = 'ask_user'", "bindings.A.failures.204: a write .* may have taken effect"),
        (HTTP + "timeout = '30s'", "bindings.A.timeout: Input should be a valid number"),
        (HTTP + "headers.Key = '${SHOP_KEY}'", "bindings.A.headers.Key: the environment variable SHOP_KEY is not set"),
        (HTTP + "headers.Key = 'é'", "bindings.A.headers.Key: a header's"),
        (HTTP + "outputs.a = 'b..c'", "bindings.A.outputs.a.path: "),
        (HTTP + "outputs.a = 'lenght(b)'", 'bindings.A.outputs.a.path: no function "lenght"; did you mean "length"'),
        (HTTP + "outputs.a.type = 'float'", 'bindings.A.outputs.a.type: no type "float"'),
        (HTTP + "outputs.a = {type = 'number', default = 'x'}", "bindings.A.outputs.a: 'x' is not of type number"),
        (HTTP + "parameters.properties.a.type = 'text'", "bindings.A.parameters: "),
        (HTTP + "query = ['b']\nparameters.properties.a = {}", 'bindings.A.parameters: has no "b"'),
        (HTTP + "requires = ['Aa']", 'bindings.A: A requires "Aa", which is not bound; did you mean "A"'),
        (HTTP + "requires = ['flow://A']", "bindings.A: A requires A, so none can run"),
        (HTTP.replace("shop", "{shop}"), "bindings.A.url: must start with"),
        (HTTP.replace("example", "example{path}"), "bindings.A.url: must start with"),
        (HTTP.replace("http://shop.example", "${SHOP:-http://a}{path}"), "bindings.A.url: must start with"),
        (HTTP.replace("example", "example:port"), "bindings.A.url: must start with"),
        (HTTP.replace("http://", ""), "bindings.A.url: must start with"),
        ("[bindings.'flow://A']\nkind = 'http'", 'bindings."flow://A".url: missing'),
        ("[bindings.A]\nkind = 'rest'", 'bindings.A.kind: unknown kind "rest"; use one of activity, http, mcp'),
        ("[bindings.a.b]\nkind = 'http'", "bindings.a.kind: missing; .* needs quotes"),
        ("[bindings.A]\nkind = 'mcp'", "bindings.A: give either `command`"),
        ("[bindings.A]\nkind = 'prompt'\ntemplate = '{{ a'", "bindings.A.template: line 1"),
        ("[bindings.A]\nkind = 'prompt'\ntemplate = '{{ a | uper }}'", "bindings.A.template: line 1"),
        ("[bindings.A]\nkind = 'python'\nfunction = 'absent:f'", 'bindings.A.function: cannot import "absent:f"'),
        ("[bindings.A]\nkind = 'python'\nfunction = 'team_actions:fnd'", 'bindings.A.function: .*did you mean "find"'),
        ("[bindings.A]\nkind = 'python'\nfunction = 'team_actions'", "bindings.A: .* is not a function"),
        ("modules.a = 'string'", 'modules.a: "string" has no function marked with @action'),
        ("modules.user_interactor = 'team_actions'", "modules.user_interactor: this module id is reserved"),
        ("modules.a = 'team_actions:welcome'", 'modules.a: a.welcome requires "find"'),
    ],
)
def test_a_mistake_is_reported_at_start_up_with_file_key_and_cause(tmp_path, text, message):
    with pytest.raises(ConfigError, match=rf"turnstep\.toml: {message}"):
        Registry(configured(tmp_path, text), fragments, select=None)


def test_a_module_offers_its_marked_functions_with_requirements_by_full_name(tmp_path):
    catalog = Catalog(
        configured(tmp_path, "modules = { team = 'team_actions', guests = 'team_actions.py:find' }"), fragments
    )
    assert catalog.names == ["team.find", "team.welcome", "guests.find"]
    contract = catalog.contract("flow://welcome")
    assert (contract.name, contract.requires, contract.confirm) == ("team.welcome", ["team.find"], True)
    assert catalog.contract("find") is None
    assert catalog.suggestion("find") == '; did you mean "team.find" or "guests.find"?'


def test_a_bindings_terms_win_over_its_functions(tmp_path):
    text = "[bindings.Hi]\nkind = 'python'\nfunction = 'team_actions:welcome'\nrequires = []"
    contract = Catalog(configured(tmp_path, text), fragments).contract("Hi")
    assert (contract.description, contract.requires, contract.confirm) == ("Send the welcome.", [], True)


def test_a_target_is_looked_up_whole_before_its_scheme_is_dropped():
    bindings = {name: HttpBinding(url="http://shop.example") for name in ("flow://A", "A")}
    catalog = Catalog(Config(), fragments, bindings=bindings)
    assert [catalog.contract(target).name for target in ("flow://A", "apex://A", "A")] == ["flow://A", "A", "A"]


def test_contracts_are_read_with_no_secret_connection_or_heavy_import(tmp_path):
    text = f"""modules.team = 'team_actions'
        {HTTP}headers.Key = '${{UNSET}}'
        requires = ['stock.level']
        [bindings.stock]
        kind = 'mcp'
        command = './no-such-program'
    """
    configured(tmp_path, text)
    program = """if True:
        import sys
        from turnstep.agentscript import fragments
        from turnstep.steps import load_config
        from turnstep.steps.actions.catalog import Catalog
        catalog = Catalog(load_config(None), fragments)
        assert catalog.contract("A").requires == ["stock.level"]
        assert catalog.may_bind("flow://stock.level") and not catalog.may_bind("other.level")
        assert not {"openai", "temporalio", "httpx2", "mcp", "jsonschema", "jinja2"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
