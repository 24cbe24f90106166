"""The tables of docs/guides/run-in-production.md and docs/guides/watch-with-opentelemetry.md say what the code has."""

import re
from pathlib import Path

from turnstep.steps.config import settings

ROOT = Path(__file__).parents[2]
TABLE = (
    (ROOT / "docs/guides/run-in-production.md")
    .read_text(encoding="utf-8")
    .partition("| Variable | Default | Meaning |")[2]
)


def test_the_table_has_every_setting_and_no_other():
    fields = settings.Settings.model_fields
    known = {field.validation_alias or f"TURNSTEP_{name.upper()}" for name, field in fields.items()}
    known |= {f"TURNSTEP_{name}" for name in settings._READ_ELSEWHERE}
    assert set(re.findall(r"`((?:TURNSTEP|OPENAI)_\w+)`", TABLE)) == known


def test_a_default_in_the_table_is_the_real_one():
    rows = re.findall(r"^\| `TURNSTEP_(\w+)` \| (?:`([\w.]+)`|(\d+|false)) \|", TABLE, re.MULTILINE)
    assert len(rows) > 10
    for name, text, number in rows:
        assert str(settings.Settings.model_fields[name.lower()].default).lower() == (text or number), name


def test_every_metric_is_documented():
    source = (ROOT / "steps/telemetry/signals.py").read_text(encoding="utf-8")
    metrics = re.findall(r'(?:_seconds|create_counter|create_histogram)\(\s*"([\w.]+)"', source)
    section = (ROOT / "docs/guides/watch-with-opentelemetry.md").read_text(encoding="utf-8").partition("## Metrics")[2]
    assert sorted(re.findall(r"^\| `([\w.]+)` \|", section, re.MULTILINE)) == sorted(metrics)
