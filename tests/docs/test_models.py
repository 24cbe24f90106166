"""The samples and the table of docs/guides/choose-models.md. Nothing is sent to the addresses in them."""

import re
from pathlib import Path

import pytest

from turnstep.schemas.config import ModelSettings
from turnstep.steps.config.file import load_config
from turnstep.steps.config.settings import Settings
from turnstep.steps.models.named import Models

PAGE = (Path(__file__).parents[2] / "docs/guides/choose-models.md").read_text(encoding="utf-8")
SAMPLES = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda text: text.split()[0])
def test_a_worker_accepts_each_sample(sample, tmp_path, monkeypatch):
    for name in re.findall(r'fallback = \["(\w+)"\]', sample):  # Its table is in the first sample.
        sample += re.search(rf"\[models\.{name}\].*?\n\n", SAMPLES[0], re.DOTALL)[0]
    for variable in re.findall(r"\$\{(\w+)\}", sample):
        monkeypatch.setenv(variable, "value")
    (tmp_path / "turnstep.toml").write_text(sample)
    config = load_config(tmp_path / "turnstep.toml")
    name, table = next(iter(config.models.items()))
    assert [each.name for each in Models(Settings(), config, None).in_order(name)] == [name, *table.fallback]


def test_the_table_has_every_key_and_no_other():
    cells = re.findall(r"^\| (`.*?) \|", PAGE.partition("| Key | Default |")[2].partition("\n#")[0], re.MULTILINE)
    assert set(re.findall(r"\w+", " ".join(cells))) == set(ModelSettings.model_fields)
