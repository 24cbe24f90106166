"""`collect`: asking for variables one at a time."""

from itertools import groupby

from turnstep.schemas.agent import Topic
from turnstep.schemas.statements import Collect, If, Statement, walk
from turnstep.schemas.tools import CancelCollect, SetVariables, Tool


def question(variable: str, message: str, topic: str) -> str:
    return (
        f"If the user has given {variable}, store it with capture_{topic}_fields. "
        f"Otherwise ask exactly this, word for word: {message}"
    )


def tools(topic: Topic) -> list[Tool]:
    """The two tools that a topic gains by collecting."""
    if not (variables := _collected(topic.statements())):
        return []
    return [
        Tool(
            name=f"capture_{topic.name}_fields",
            description="Store the values that the user has given. Leave out any that they have not.",
            does=SetVariables(asked=variables),
        ),
        Tool(
            name=f"cancel_{topic.name}_collect",
            description="Stop asking for these values, because the user declines or wants something else.",
            does=CancelCollect(),
        ),
    ]


def alternatives(statements: list[Statement]) -> dict[int, list[list[str]]]:
    """For each `Collect` under a run of neighbouring `if`s, by `id`: what each other branch of the run collects.

    A branch whose variables are all filled finishes the run.
    """
    found: dict[int, list[list[str]]] = {}
    for _, run in groupby(
        statements, key=lambda statement: isinstance(statement, If) and bool(_collected([statement]))
    ):
        bodies = [body for statement in run if isinstance(statement, If) for body in _bodies(statement)]
        for body in bodies:
            others = [names for other in bodies if other is not body and (names := _collected(other))]
            inner = alternatives(body)
            found |= {id(one): others + inner.get(id(one), []) for one in walk(body) if isinstance(one, Collect)}
    return found


def _bodies(statement: If) -> list[list[Statement]]:
    return [*(branch.body for branch in statement.branches), statement.otherwise]


def _collected(statements: list[Statement]) -> list[str]:
    return list(dict.fromkeys(one.variable for one in walk(statements) if isinstance(one, Collect)))
