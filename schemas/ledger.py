"""What earlier calls mean for later ones, however long ago they left the window."""

from collections.abc import Iterable
from typing import Self

from turnstep.schemas.events import ActionEvent, Event, Failure
from turnstep.schemas.frozen import Frozen


class Ledger(Frozen):
    """Actions, by binding name or action id, that have succeeded or whose outcome is unknown."""

    succeeded: list[str] = []
    unsettled: list[str] = []

    @classmethod
    def of(cls, history: Iterable[Event]) -> Self:
        ledger = cls()
        for event in history:
            if isinstance(event, ActionEvent):
                for name in filter(None, (event.action_id, event.smart_chain_binding_name)):
                    ledger = ledger.after(name, event.failure)
        return ledger

    def after(self, name: str, failure: Failure | None) -> Self:
        """This ledger, once a call of `name` has ended."""
        if failure is None and name not in self.succeeded:
            return self.model_copy(update={"succeeded": [*self.succeeded, name]})
        if failure and failure.outcome_unknown and name not in self.unsettled:
            return self.model_copy(update={"unsettled": [*self.unsettled, name]})
        return self

    def objection(self, names: Iterable[str], requires: Iterable[str]) -> str | None:
        """Why the action known by `names` may not run now, if there is a reason."""
        if any(name in self.unsettled for name in names):
            return "the outcome of its last call is unknown, and a person must check it first"
        if missing := [name for name in requires if name not in self.succeeded]:
            return f"{' and '.join(missing)} must succeed first"
        return None
