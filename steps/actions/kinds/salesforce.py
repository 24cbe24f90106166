"""`kind = "salesforce"`: an invocable action of the org that `[salesforce]` names."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from turnstep.schemas.bindings import SalesforceBinding
from turnstep.schemas.calls import Call
from turnstep.schemas.frozen import Json
from turnstep.steps.actions.declare import ActionFailed, Unanswered
from turnstep.steps.actions.runner import Context, Runner, usual_timeout
from turnstep.steps.config.references import Place
from turnstep.steps.salesforce.answers import RowLocked, lost, outputs_of
from turnstep.steps.salesforce.org import Undescribed
from turnstep.steps.salesforce.targets import NotInOrg, Route, route_of
from turnstep.steps.salesforce.values import inputs_for_org, may_hold_records, outputs_for_script

LOCK_PAUSE_SECONDS = 0.25


class SalesforceRunner(Runner[SalesforceBinding]):
    binding_type = SalesforceBinding

    def __init__(self, binding: SalesforceBinding, place: Place, context: Context) -> None:
        if context.org is None:
            raise place.error("needs an org; add a table [salesforce] to the configuration")
        self.org = context.org
        try:
            self.route = None if binding.target is None else route_of(binding.target)
        except NotInOrg as error:
            raise (place / "target").error(f"cannot run in the org: {error}") from None
        super().__init__(binding, place, context)
        self.variables = self.org.variables
        self._tries = 1
        if not self.terms.repeatable:
            # A workflow's next attempt would also follow a lost answer, or a worker's crash. So a write has one, and
            # tries again within it when it knows that nothing was done.
            self._tries, self.terms = self.terms.attempts or 1, self.terms.model_copy(update={"attempts": 1})

    def defaults(self) -> Json:
        return {
            "attempts": 3,
            "read_only": bool(self.route and self.route.is_template),
            "timeout": usual_timeout(background=self.binding.background, otherwise=self.org.settings.timeout),
        }

    def for_target(self, target: str) -> "SalesforceRunner":
        """A binding that names no target of its own runs the one that it was found by."""
        return SalesforceRunner(self.binding.model_copy(update={"target": target}), self.place, self.context)

    async def run(self, call: Call, attempt: int) -> Any:
        if (route := self.route) is None:
            way_out = f'give {self.place.key} a `target`, such as "flow://{call.action_id}"'
            raise ActionFailed("escalate", f"{call.action_id} names nothing in the Salesforce org; {way_out}.")
        # What comes before the request gives up early, while it is still certain that nothing was sent.
        began, patience = time.monotonic(), (self.terms.timeout or self.org.settings.timeout) / 3
        described = None
        if may_hold_records(call.parameters):
            with suppress(Undescribed):
                described = await self.org.describe(route, patience)
        inputs = inputs_for_org(call.parameters, described, template=route.is_template)
        pauses = [LOCK_PAUSE_SECONDS * 2**number for number in range(self._tries - 1)]
        while True:
            try:
                return await self._invoke(route, inputs, call, patience)
            except RowLocked:
                if not pauses or time.monotonic() + pauses[0] - began > patience:
                    raise
                await asyncio.sleep(pauses.pop(0))
            except ActionFailed:
                self.org.forget(route)
                raise

    async def _invoke(self, route: Route, inputs: Json, call: Call, patience: float) -> Json:
        repeatable = bool(self.terms.repeatable)
        try:
            response = await self.org.invoke(route, inputs, call.action_id, patience)
        except Unanswered as error:
            if repeatable:
                raise
            raise lost(call.action_id) from error
        outputs = outputs_of(response, call.action_id, [*call.outputs, *self.terms.outputs], repeatable=repeatable)
        return outputs_for_script(outputs, call.outputs)
