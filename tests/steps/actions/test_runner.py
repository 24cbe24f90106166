"""The table of binding kinds, with other packages' entry points in it."""

from typing import Literal

import pytest

from turnstep.agentscript import fragments
from turnstep.schemas import Binding, Config, HttpBinding
from turnstep.steps import ConfigError, Runner
from turnstep.steps.actions import runner
from turnstep.steps.actions.catalog import Catalog


class MailBinding(Binding):
    kind: Literal["mail"] = "mail"
    to: str = "desk"
    confirm: bool = True


class MailRunner(Runner[MailBinding]):
    binding_type = MailBinding


@pytest.fixture(autouse=True)
def package(tmp_path, monkeypatch):
    (metadata := tmp_path / "post-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: post\nVersion: 1\n")
    entries = [f"{kind} = {__name__}:MailRunner" for kind in ("mail", "fax", "prompt")]
    (metadata / "entry_points.txt").write_text("\n".join(["[turnstep.bindings]", *entries, "pigeon = absent:Runner"]))
    monkeypatch.syspath_prepend(tmp_path)
    runner._kinds.cache_clear()
    yield
    runner._kinds.cache_clear()


def test_a_kinds_own_default_for_a_common_key_holds_unless_the_binding_says_otherwise():
    catalog = Catalog(Config(bindings={"A": MailBinding(), "B": MailBinding(confirm=False)}), fragments)
    assert [catalog.contract(name).confirm for name in "AB"] == [True, False]
    assert (catalog.contract("A").plan.attempts, catalog.contract("A").plan.timeout) == (1, 30)


@pytest.mark.parametrize(
    ("kind", "said"),
    [
        ("pigeon", "cannot load absent:Runner: ModuleNotFoundError"),
        ("fax", 'must be a Runner whose binding_type has the kind "fax"'),
        ("prompt", 'the kind "prompt" is both turnstep.*PromptRunner and .*MailRunner'),
        ("mail", "is a Binding, but its kind takes a MailBinding"),
    ],
)
def test_a_broken_kind_is_named_once_it_is_used(kind, said):
    with pytest.raises(ConfigError, match=f"bindings.A.*{said}"):
        Catalog(Config(bindings={"A": Binding(kind=kind)}), fragments)


def test_a_configuration_keeps_each_kinds_keys_as_a_table():
    config = Config(bindings={"A": MailBinding(to="sales"), "B": HttpBinding(url="http://shop.example")})
    assert Config.model_validate_json(config.model_dump_json()) == config
