"""Which actions earlier calls keep from the model: by a requirement that is not met, or by an unknown outcome.

A ledger holds plain names, and two modules may each have a `verify`. So every name is first resolved to the action or
the binding that it stands for, and only those are compared.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

from turnstep.schemas.calls import Contract
from turnstep.schemas.events import Ledger, must_succeed_first
from turnstep.schemas.openai_messages import NO_MODULE
from turnstep.schemas.selection import CustomAction

UNSETTLED = "the outcome of its last call is unknown, and a person must check it first"

Contracts = Callable[[str], Contract | None]


class Withholding:
    def __init__(self, ledger: Ledger, known: list[CustomAction], contract: Contracts) -> None:
        self._ledger, self._known, self._contract = ledger, known, contract
        self._bindings = {action.smart_chain_binding_name for action in known}
        self._unsettled = self._resolved(ledger.unsettled)

    @cached_property
    def _succeeded(self) -> set[str | int]:
        return self._resolved(self._ledger.succeeded)

    @cached_property
    def _by_id(self) -> dict[str, list[CustomAction]]:
        """Most selections have no use for it, and among thousands of actions it is their largest cost."""
        by_id = defaultdict(list)
        for action in self._known:
            by_id[action.action_id].append(action)
            by_id[f"{action.module_id}.{action.action_id}"].append(action)
        return by_id

    def reason(self, action: CustomAction) -> str | None:
        """Why the action may not run now, if there is a reason."""
        if self._unsettled and self._is_among(self._unsettled, action):
            return UNSETTLED
        contract = self._contract(action.smart_chain_binding_name)
        bindings = contract.requires if contract else []
        if not (action.requires or bindings):
            return None
        return must_succeed_first(
            name
            for name in dict.fromkeys([*action.requires, *bindings])
            if not (name in self._succeeded if name in bindings else self._is_met(name, action))
        )

    def _is_met(self, name: str, action: CustomAction) -> bool:
        """An id means the action of the same module, if that has one."""
        if own := self._by_id.get(f"{action.module_id}.{name}"):
            return self._is_among(self._succeeded, own[0])
        if self._is_binding(name):
            return self._own_name(name) in self._succeeded
        if others := self._by_id.get(name):
            return any(self._is_among(self._succeeded, other) for other in others)
        return self._own_name(name) in self._succeeded or any(
            each.endswith(f".{name}") for each in self._ledger.succeeded
        )

    def _resolved(self, names: list[str]) -> set[str | int]:
        """Bindings by their own names, and known actions by `id`."""
        found: set[str | int] = set()
        for name in names:
            if self._is_binding(name):
                found.add(self._own_name(name))
            elif not any(other.endswith(f".{name}") for other in names):  # or else that entry says whose id it is
                name = name if name in self._by_id else name.removeprefix(f"{NO_MODULE}.")
                found.add(self._own_name(name))
                for action in self._by_id.get(name, ()):
                    contract = self._contract(action.smart_chain_binding_name)
                    found |= {id(action), contract.name} if contract else {id(action)}
        return found

    def _is_among(self, found: set[str | int], action: CustomAction) -> bool:
        return id(action) in found or self._own_name(action.smart_chain_binding_name) in found

    def _is_binding(self, name: str) -> bool:
        return name in self._bindings or bool((contract := self._contract(name)) and contract.name == name)

    def _own_name(self, target: str) -> str:
        """`Verify`, for the target `flow://Verify`."""
        contract = self._contract(target)
        return contract.name if contract else target
