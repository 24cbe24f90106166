"""The samples and the tables of docs/guides/run-actions-in-salesforce.md."""

import os
import re
from pathlib import Path

from tests import forks
from tests.acting import configured
from turnstep.agentscript import fragments
from turnstep.schemas import SalesforceSettings
from turnstep.steps.actions.catalog import Catalog
from turnstep.steps.salesforce.targets import route_of

PAGE = (Path(__file__).parents[2] / "docs/guides/run-actions-in-salesforce.md").read_text(encoding="utf-8")


def blocks(language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL))


def rows(heading):
    return re.findall(r"^\| (`.*?) \| (.*) \|$", PAGE.partition(heading)[2].partition("\n#")[0], re.MULTILINE)


def test_the_configuration_does_what_its_comments_say(tmp_path):
    catalog = Catalog(configured(tmp_path, blocks("toml")), fragments)
    assert catalog.contract("flow://GetOrder").read_only and catalog.contract("flow://IssueRefund").confirm
    assert catalog.find("apex://Orders.find").runner.route.path == "custom/apex/FindOrders"


def test_the_program_prints_what_it_says(temporal, tmp_path):
    (tmp_path / "program.py").write_text(program := blocks("python"))
    done = forks.run("program.py", cwd=tmp_path, env=os.environ | {"TEMPORAL_ADDRESS": temporal})
    assert f"# {done.stdout}" in program and done.stdout, done.stderr


def test_the_tables_have_the_real_addresses_and_every_key():
    targets = [re.findall("`(.*?)`", " ".join(row)) for row in rows("### Targets")]
    assert targets and all(route_of(row[0]).path in row for row in targets)
    keys = {key for names, _ in rows("### The keys of") for key in re.findall(r"\w+", names)}
    assert keys == set(SalesforceSettings.model_fields)
