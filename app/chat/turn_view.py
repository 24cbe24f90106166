"""A turn while it runs: its trace is printed as it grows, and below that are the reply so far and a spinner."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from turnstep.app.trace_view import entry_line, plain
from turnstep.schemas.conversation import TurnResult
from turnstep.schemas.drafts import DraftText, DraftWithdrawn
from turnstep.schemas.trace import TraceEntry
from turnstep.workflows import ConversationClient
from turnstep.workflows.drafts import DraftEvent

POLL_SECONDS = 0.3


class TurnView:
    """Drafts are drawn only where they can be erased, so a pipe or a file gets nothing but the replies."""

    def __init__(self, console: Console) -> None:
        self._console, self._spinner = console, Spinner("dots", style="status.spinner")
        self._drafts: dict[str, str] = {}
        self._entries_shown = 0

    async def follow(
        self, conversation: ConversationClient, message_id: str, events: AsyncIterator[DraftEvent | TurnResult]
    ) -> TurnResult:
        watching = asyncio.create_task(self._watch(conversation, message_id))
        try:
            with Live(self, console=self._console, transient=True, refresh_per_second=15):
                async for event in events:
                    match event:
                        case DraftText(draft=name, delta=delta):
                            self._drafts[name] = self._drafts.get(name, "") + delta
                        case DraftWithdrawn(draft=name):
                            del self._drafts[name]
                        case TurnResult():
                            turn = event
        finally:
            watching.cancel()
            await asyncio.gather(watching, return_exceptions=True)  # progress is a courtesy, and may fail alone
        self.show(turn.trace)
        return turn

    def show(self, trace: Sequence[TraceEntry]) -> None:
        for line in filter(None, map(entry_line, trace[self._entries_shown :])):
            self._console.print(line)
        self._entries_shown = max(self._entries_shown, len(trace))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # What has scrolled off the screen can no longer be erased, so a long draft shows its end.
        drafts = list(self._drafts.values())
        lines = [line for text in drafts for line in reply_line(text).wrap(console, options.max_width)]
        yield from lines[-max(1, console.height - 3) :]
        yield self._spinner

    async def _watch(self, conversation: ConversationClient, message_id: str) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if (progress := await conversation.progress()) and progress.message_id == message_id:
                self.show(progress.trace)
                self._spinner.update(text=plain(progress.doing, "dim"))


def reply_line(text: str, speaker: str = "agent") -> Text:
    return Text.assemble((f"{speaker} › ", "bold green"), plain(text))  # noqa: RUF001
