"""Lines of standard input, read without holding up the worker that shares the event loop."""

import asyncio
import contextlib
import sys
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future


async def piped_lines() -> AsyncIterator[str]:
    # A reader of its own, since Python aborts at exit if a thread still holds the lock of `sys.stdin`.
    stream = open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", newline="\n", closefd=False)  # noqa: SIM115, ASYNC230
    while line := await _in_thread(stream.readline):
        yield line.rstrip("\r\n")


async def typed_lines(prompt: str) -> AsyncIterator[str]:
    with contextlib.ExitStack() as cleanup:
        if sys.platform != "win32":
            import readline  # noqa: F401 - importing it gives `input` line editing and history
            import termios

            # After Ctrl-C the reading thread is abandoned, and would leave the terminal without echo.
            cleanup.callback(termios.tcsetattr, sys.stdin, termios.TCSADRAIN, termios.tcgetattr(sys.stdin))
        with contextlib.suppress(EOFError):
            while True:
                yield await _in_thread(lambda: input(prompt))


async def _in_thread(read: Callable[[], str]) -> str:
    """Unlike `asyncio.to_thread`, this lets the process end while the read still blocks."""
    line: Future[str] = Future()

    def work() -> None:
        if line.set_running_or_notify_cancel():
            try:
                line.set_result(read())
            except Exception as error:
                line.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(line)
