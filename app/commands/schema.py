"""`turnstep schema`: what an editor needs to complete `turnstep.toml`."""

import json


def schema() -> None:
    """Print the JSON Schema of turnstep.toml, with which an editor completes and checks that file."""
    print(schema_text(), end="")


def schema_text() -> str:
    from turnstep.app.config_schema import config_schema

    return json.dumps(config_schema(), indent=2) + "\n"
