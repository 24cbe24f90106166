"""`turnstep check`: find what is wrong with an agent before it meets a model."""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from turnstep.agentscript import Diagnostic
    from turnstep.app.check.checker import Checked
    from turnstep.app.check.collisions import Compare


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def check(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            help="Scripts, folders, Python files, module:attribute, or a .toml file. Default: the configuration.",
            show_default=False,
        ),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(envvar="TURNSTEP_CONFIG", help="The configuration. Default: each file's nearest turnstep.toml."),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    disable: Annotated[
        list[str] | None, typer.Option(metavar="CODE", help="Turn a warning off. Repeat it, or use commas.")
    ] = None,
    output: Annotated[
        Format, typer.Option("--format", help="How to print. With json, each file is one line.")
    ] = Format.TEXT,
    outline: Annotated[bool, typer.Option("--outline", help="Print each agent's declarations as JSON.")] = False,
    graph: Annotated[bool, typer.Option("--graph", help="Print each agent as a Mermaid diagram.")] = False,
    meaning: Annotated[
        bool | None, typer.Option(help="Compare meanings too. Default: if the embedding model is on this machine.")
    ] = None,
    org: Annotated[
        bool, typer.Option("--org", help="Sign in to the Salesforce org, and compare each action with its description.")
    ] = False,
) -> None:
    """Check agents and actions. Only --org makes a connection."""
    if outline + graph + (output is Format.JSON) > 1:
        raise typer.BadParameter("choose one of --outline, --graph and --format json")
    if org and (outline or graph):
        raise typer.BadParameter("--org goes with neither --outline nor --graph")
    disabled = _codes(disable or [])
    # A view of the given scripts needs no binding, so a configuration that is broken does not stand in its way.
    compare = _comparison(False if outline or graph else meaning, disabled)
    results = _run(paths or [], config, compare, bindings=not (outline or graph))
    if org:
        from turnstep.app.check.org import with_org

        results = with_org(results)
    results = [one.without(disabled) for one in results]

    if outline:
        _print_outlines(results)
    elif graph:
        _print_graphs(results)
    elif output is Format.JSON:
        for one in results:
            print(json.dumps({"file": one.file, "diagnostics": [_as_json(found) for found in one.diagnostics]}))
    else:
        _print_text(results)
    if any(strict or found.severity == "error" for one in results for found in one.diagnostics):
        raise typer.Exit(1)


def _codes(given: list[str]) -> set[str]:
    from turnstep.app.check.findings import RULES
    from turnstep.schemas.names import suggestion

    codes = {code.strip() for several in given for code in several.split(",")} - {""}
    for code in sorted(codes - RULES.keys()):
        way_out = suggestion(code, RULES) or f"; the codes are {', '.join(RULES)}"
        raise typer.BadParameter(f'no warning "{code}"{way_out}', param_hint="--disable")
    return codes


def _comparison(meaning: bool | None, disabled: set[str]) -> "Compare":
    from turnstep.app.check import collisions
    from turnstep.app.check.meaning import CODES, Meaning
    from turnstep.steps.embeddings.sources import NoEmbeddings

    if meaning is False or disabled >= CODES:
        return collisions.check
    try:
        return Meaning(required=bool(meaning)).check
    except NoEmbeddings as error:
        raise typer.BadParameter(str(error), param_hint="--meaning") from None


def _run(paths: list[str], config: Path | None, compare: "Compare", *, bindings: bool) -> list["Checked"]:
    from turnstep.app.check.projects import check_all, check_path

    if paths and not bindings and not any(path.endswith(".toml") for path in paths):
        return [one for path in paths for one in check_path(path, compare)]
    return list(check_all(paths, config, compare))


def _print_text(results: list["Checked"]) -> None:
    found = [diagnostic for one in results for diagnostic in one.diagnostics]
    for diagnostic in found:
        headline, newline, excerpt = str(diagnostic).partition("\n")
        typer.echo(typer.style(headline, fg="red" if diagnostic.severity == "error" else "yellow") + newline + excerpt)
    errors = sum(diagnostic.severity == "error" for diagnostic in found)
    counts = {"file": len(results), "error": errors, "warning": len(found) - errors}
    files, *problems = (f"{count} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
    typer.echo(f"Checked {files}: {', '.join(problems)}.")


def _print_outlines(results: list["Checked"]) -> None:
    from turnstep.app.check.outline import outline

    for one in results:
        errors = [found.headline for found in one.diagnostics if found.severity == "error"]
        if one.agent or errors:
            print(json.dumps({"file": one.file, "errors": errors, "outline": one.agent and outline(one.agent)}))


def _print_graphs(results: list["Checked"]) -> None:
    from turnstep.app.check.graph import mermaid

    for found in (found for one in results for found in one.diagnostics if found.severity == "error"):
        typer.echo(str(found), err=True)
    typer.echo("\n\n".join(mermaid(one.agent) for one in results if one.agent))


def _as_json(found: "Diagnostic") -> dict[str, object]:
    fields = {name: getattr(found, name) for name in ("severity", "code", "message", "line", "column")}
    return fields | {"source": "".join(found.excerpt)}
