"""Running a command's coroutine, so that a mistake ends in one message and a signal in a clean stop."""

import asyncio
import signal
import sys
from collections.abc import Coroutine
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import typer
from temporalio.service import RPCError

from turnstep.agentscript import ScriptError
from turnstep.app.local.errors import LocalStackError
from turnstep.app.project.layout import ProjectError
from turnstep.steps.config.references import ConfigError
from turnstep.steps.config.settings import read_settings
from turnstep.steps.hosting.agents import InvalidAgent
from turnstep.steps.salesforce.org import MANIFEST
from turnstep.workflows import ConversationError

Result = TypeVar("Result")
INTERRUPTED = 130
_SOURCES = (".yaml", ".yml", ".agent", ".toml")


class CommandError(Exception):
    """A mistake of the user's, with its way out."""


def run(command: Coroutine[Any, Any, Result]) -> Result:
    try:
        return asyncio.run(_stoppable(command))
    except ScriptError as error:
        message = str(error)
    except (CommandError, ConfigError, ConversationError, InvalidAgent, LocalStackError, ProjectError) as error:
        message = f"error: {error}"
    except RPCError as error:
        message = f"error: Temporal answered {error.status.name}: {error.message}"
    except KeyError as error:
        if "Unknown payload encoding" not in str(error):  # The SDK has no class for it, so a test pins the words.
            raise
        message = f"error: this conversation was stored through a codec; name it in TURNSTEP_CODEC ({error.args[0]})"
    except (KeyboardInterrupt, asyncio.CancelledError):
        raise typer.Exit(INTERRUPTED) from None
    print(message, file=sys.stderr)
    raise typer.Exit(1)


def write(path: Path, report: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(report)
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None


def clear_report(path: Path) -> None:
    """Before the work, so that a bad path is found now, and a stopped run leaves no stale report."""
    if path.exists() and (path.suffix in _SOURCES or path.name.endswith(("-meta.xml", MANIFEST))):
        raise CommandError(f"a report would overwrite {path}; give it a file of its own")
    write(path, b"")


async def _stoppable(command: Coroutine[Any, Any, Result]) -> Result:
    if task := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    with closing(command):  # which keeps Python from warning that it never ran
        read_settings()  # A bad setting is reported before any download.
        return await command
