"""`examples_file`: topics' examples in a file of their own, such as `turnstep test --save-examples` writes."""

import tomllib
from contextlib import suppress
from pathlib import Path

from turnstep.schemas.frozen import Json
from turnstep.steps.config.references import Place


def read_examples(path: Path) -> dict[str, list[str]]:
    """By topic."""
    place = Place(path)
    try:
        topics = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise place.error(f"cannot be read: {error.strerror}; `turnstep test --save-examples` writes one") from None
    except ValueError as error:
        raise place.error(f"is not valid TOML in UTF-8: {error}") from None
    for name, examples in topics.items():
        if not isinstance(examples, list) or not all(isinstance(each, str) for each in examples):
            raise (place / name).error(
                "must be a list of texts; a file of examples has one for each topic, and no more"
            )
    return topics


def add_examples(tables: Json, folder: Path, place: Place) -> None:
    """Move each agent's into its topics' tables. A conversation then records the examples, and no path."""
    agents = tables.get("agent")
    for name, agent in agents.items() if isinstance(agents, dict) else ():
        if not isinstance(agent, dict) or (file := agent.pop("examples_file", None)) is None:
            continue
        if not isinstance(file, str):
            raise (place / "agent" / name / "examples_file").error("must be the path of a file")
        for topic, examples in read_examples(folder / file).items():
            with suppress(AttributeError, TypeError):  # A table of the wrong shape is reported when it is checked.
                table = agent.setdefault("topics", {}).setdefault(topic, {})
                table["examples"] = list(dict.fromkeys(table.get("examples", []) + examples))
