"""Lines of standard input, read without holding up the worker that shares the event loop."""

import asyncio
import contextlib
import os
import re
import select
import sys
from collections import deque
from collections.abc import AsyncIterator
from typing import Protocol

from turnstep.app.local.background import in_background

POLL_SECONDS = 0.1
_END_OF_INPUT = "\x04"


class Lines(Protocol):
    echoed: bool
    """Whether the latest line is on the screen already."""

    @property
    def waiting_at(self) -> str:
        """What the screen's last line shows while a line is being typed, or nothing."""

    def __aiter__(self) -> AsyncIterator[str]: ...

    async def interruption(self) -> str:
        """Wait, while a turn runs, for a line that ends it, and take that out of the order."""

    def typed_ahead(self) -> bool:
        """Whether the next line was finished before what is on the screen now."""


class Piped:
    """A file's lines are meant in their order, so only a `/stop` that comes next reaches the running turn."""

    waiting_at, echoed = "", False

    def __init__(self) -> None:
        # A reader of its own, since Python aborts at exit if a thread still holds the lock of `sys.stdin`.
        self._stream = open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", newline="\n", closefd=False)  # noqa: SIM115
        self._next = self._read()

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._next:
            self._next = self._read()
            yield line.rstrip("\r\n")

    async def interruption(self) -> str:
        if (await asyncio.shield(self._next)).strip() != "/stop":
            await asyncio.Future()
        self._next = self._read()
        return "/stop"

    def typed_ahead(self) -> bool:
        return False

    def _read(self) -> asyncio.Future[str]:
        return asyncio.wrap_future(in_background(self._stream.readline))


class Typed:
    def __init__(self, prompt: str) -> None:
        self._prompt, self._prompting, self.echoed = prompt, False, False
        self._ahead: deque[str] = deque()
        self._begun = ""
        """The end of something pasted, which had no Enter after it."""

    @property
    def waiting_at(self) -> str:
        editor = sys.modules.get("readline")
        typed = editor.get_line_buffer() if editor else ""
        return self._prompt + self._begun + ("" if typed.endswith("\n") else typed) if self._prompting else ""

    async def __aiter__(self) -> AsyncIterator[str]:
        with contextlib.ExitStack() as cleanup:
            if sys.platform != "win32":
                import readline  # noqa: F401 - importing it gives `input` line editing and history
                import termios

                # After Ctrl-C the reading thread is abandoned, and would leave the terminal without echo.
                cleanup.callback(termios.tcsetattr, sys.stdin, termios.TCSADRAIN, termios.tcgetattr(sys.stdin))
            while (line := await self._line()) != _END_OF_INPUT:
                yield line

    async def interruption(self) -> str:
        """No prompt is up meanwhile, so the terminal itself gathers each line."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if not _has_input():
                continue
            text = os.read(sys.stdin.fileno(), 4096).decode(sys.stdin.encoding, "replace") or f"{_END_OF_INPUT}\n"
            *lines, self._begun = re.split(r"\r\n?|\n", self._begun + text)
            self._ahead += lines
            for line in lines:
                if line.strip() in ("/stop", "/take-over"):
                    self._ahead.remove(line)
                    return line

    def typed_ahead(self) -> bool:
        return bool(self._ahead) or _has_input()

    async def _line(self) -> str:
        self.echoed = self._prompting = not self._ahead
        if self._ahead:
            return self._ahead.popleft()
        try:
            return self._begun + await asyncio.wrap_future(in_background(lambda: input(self._prompt + self._begun)))
        except EOFError:
            return _END_OF_INPUT
        finally:
            self._prompting, self._begun = False, ""


def _has_input() -> bool:
    return sys.platform != "win32" and bool(select.select([sys.stdin], [], [], 0)[0])
