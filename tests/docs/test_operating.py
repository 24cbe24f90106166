"""The tables of docs/reference/settings.md and docs/guides/watch-with-opentelemetry.md say what the code has."""

import re
from pathlib import Path
from typing import Literal, get_args, get_origin

from turnstep.app.local import ollama, stack
from turnstep.steps.config import settings

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/reference/settings.md").read_text(encoding="utf-8")
ROWS = {
    name: (default, meaning)
    for names, default, meaning in re.findall(r"^\| (`.+?`) \| (.+?) \| (.+) \|$", PAGE, re.MULTILINE)
    for name in re.findall(r"\w+", names)
}
FIELDS = {
    field.validation_alias or f"TURNSTEP_{name.upper()}": field
    for name, field in settings.Settings.model_fields.items()
}


def test_the_tables_have_every_setting_and_no_other():
    known = {*FIELDS, *(f"TURNSTEP_{name}" for name in settings._READ_ELSEWHERE)}
    assert {name for name in ROWS if name.startswith(("TURNSTEP_", "OPENAI_"))} == known


def test_every_variable_that_the_source_reads_by_name_is_on_the_page():
    files = [ROOT / "worker.py", *(ROOT / "app").rglob("*.py"), *(ROOT / "steps").rglob("*.py")]
    source = "".join(file.read_text(encoding="utf-8") for file in files)
    read = set(re.findall(r'(?:environ\.get\(|environ\[|getenv\(|_variable\(|_number\(|SWITCH = )"([A-Z_]+)"', source))
    assert {"XDG_CACHE_HOME", "TURNSTEP_LOCAL_PORT", "OTEL_SDK_DISABLED"} <= read <= ROWS.keys()


def test_a_default_in_the_tables_is_the_real_one():
    real = {name: field.default for name, field in FIELDS.items() if not field.default_factory}
    real |= {
        "TURNSTEP_LOCAL_MODEL": stack.DEFAULT_MODEL,
        "TURNSTEP_LOCAL_PORT": stack.DEFAULT_PORT,
        "OLLAMA_CONTEXT_LENGTH": ollama.TUNING["OLLAMA_CONTEXT_LENGTH"],
    }
    real = {name: str(default).lower() for name, default in real.items() if default is not None}
    assert {name: ROWS[name][0].strip("`").lower() for name in real} == real


def test_each_choice_of_a_setting_is_named():
    choices = {
        name: get_args(field.annotation) for name, field in FIELDS.items() if get_origin(field.annotation) is Literal
    }
    assert choices
    assert not [(name, each) for name in choices for each in choices[name] if f"`{each}`" not in ROWS[name][1]]


def test_every_metric_is_documented():
    source = (ROOT / "steps/telemetry/signals.py").read_text(encoding="utf-8")
    metrics = re.findall(r'(?:_seconds|create_counter|create_histogram)\(\s*"([\w.]+)"', source)
    section = (ROOT / "docs/guides/watch-with-opentelemetry.md").read_text(encoding="utf-8").partition("## Metrics")[2]
    assert sorted(re.findall(r"^\| `([\w.]+)` \|", section, re.MULTILINE)) == sorted(metrics)
