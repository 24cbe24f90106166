"""The four ways in which the step fails. Callers in any language tell them apart by `type`."""

from datetime import timedelta

from temporalio.exceptions import ApplicationError

# A provider's mistake in one header must not park a conversation for days.
LONGEST_RETRY_SECONDS = 3600


class _Final(ApplicationError):
    def __init__(self, message: str) -> None:
        # The message may quote a caller's text, and a failure that UTF-8 cannot hold is never delivered.
        super().__init__(message.encode(errors="replace").decode(), type=type(self).__name__, non_retryable=True)


class InvalidRequest(_Final):
    """Bad options, template or schema; a limit passed; nothing to choose from."""


class InvalidSelection(_Final):
    """Still invalid after repair, or cut off by `max_tokens`."""


class ModelRejected(_Final):
    """The provider refused for good."""


class ModelUnavailable(ApplicationError):
    """The provider may answer later."""

    def __init__(self, message: str, retry_after: float | None) -> None:
        delay = timedelta(seconds=min(retry_after, LONGEST_RETRY_SECONDS)) if retry_after else None
        super().__init__(message.encode(errors="replace").decode(), type="ModelUnavailable", next_retry_delay=delay)
