"""The samples and the tables of docs/guides/run-actions-in-salesforce.md."""

import os
import re
from pathlib import Path

from tests import forks
from tests.acting import configured
from turnstep.agentscript import fragments, parse
from turnstep.schemas import SalesforceSettings
from turnstep.steps.actions.catalog import Catalog
from turnstep.steps.salesforce.targets import route_of
from turnstep.testing import ScriptedOrg

PAGE = (Path(__file__).parents[2] / "docs/guides/run-actions-in-salesforce.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def rows(heading):
    return re.findall(r"^\| (`.*?) \| (.*) \|$", PAGE.partition(heading)[2].partition("\n#")[0], re.MULTILINE)


def test_the_configuration_does_what_its_comments_say(tmp_path):
    catalog = Catalog(configured(tmp_path, "\n".join(blocks("toml"))), fragments)
    assert catalog.contract("flow://GetOrder").read_only and catalog.contract("flow://IssueRefund").confirm
    assert catalog.find("apex://Orders.find").runner.route.path == "custom/apex/FindOrders"


def test_the_script_fits_the_org_until_its_input_is_renamed(tmp_path):
    [script], [printed] = blocks("agentscript"), blocks("text")
    with ScriptedOrg([parse(script).agent]) as org:
        (tmp_path / "turnstep.toml").write_text(org.toml)
        for text, expected in ((script, "0 errors, 0 warnings"), (script.replace("orderNumber", "number"), printed)):
            (tmp_path / "shop.agent").write_text(text)
            assert expected in forks.run(forks.TURNSTEP, "check", ".", "--org", cwd=tmp_path, env=os.environ).stdout


def test_the_stand_in_prints_its_table(tmp_path):
    (tmp_path / "shop.agent").write_text(blocks("agentscript")[0])
    (tmp_path / "stand_in.py").write_text(blocks("python")[0])
    done = forks.run("stand_in.py", typed="\n", cwd=tmp_path, env=os.environ)
    assert (done.returncode, done.stdout.split()[0]) == (0, "[salesforce]"), done.stderr


def test_the_program_prints_what_it_says(temporal, tmp_path):
    (tmp_path / "program.py").write_text(program := blocks("python")[-1])
    done = forks.run("program.py", cwd=tmp_path, env=os.environ | {"TEMPORAL_ADDRESS": temporal})
    assert f"# {done.stdout}" in program and done.stdout, done.stderr


def test_the_tables_have_the_real_addresses_and_every_key():
    targets = [re.findall("`(.*?)`", " ".join(row)) for row in rows("### Targets")]
    assert targets and all(route_of(row[0]).path in row for row in targets)
    keys = {key for names, _ in rows("### The keys of") for key in re.findall(r"\w+", names)}
    assert keys == set(SalesforceSettings.model_fields)
