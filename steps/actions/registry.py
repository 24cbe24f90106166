"""A worker's bindings, and the activities through which workflows use them."""

import asyncio
import inspect
import json
import logging
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from turnstep.schemas.bindings import Binding
from turnstep.schemas.calls import (
    ATTEMPT,
    ATTEMPT_FAILED,
    PLAN,
    PREPARE,
    READ_RESULT,
    Attempt,
    AttemptFailure,
    Call,
    Contract,
    Delivery,
    Outcome,
    Plan,
    compact,
)
from turnstep.schemas.config import Config
from turnstep.schemas.consent import Rules
from turnstep.schemas.events import Failure
from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import CustomAction
from turnstep.steps.actions.catalog import Catalog, Modules
from turnstep.steps.actions.declare import ActionFailed, NotRetried, Outdated, Unanswered, UnusableResult
from turnstep.steps.actions.kinds.prompt import Generated
from turnstep.steps.actions.kinds.salesforce import SalesforceRunner
from turnstep.steps.actions.kinds.temporal import payload_of
from turnstep.steps.actions.outputs import read_result
from turnstep.steps.actions.rules import Language
from turnstep.steps.actions.runner import Context, Runner, Select, plan_of
from turnstep.steps.config.references import Place, Variables
from turnstep.steps.hosting.health import heartbeating
from turnstep.steps.hosting.stopping import outlasting_shutdown
from turnstep.steps.json_schema.patterns import without_blocking
from turnstep.steps.json_schema.schema import InvalidParameters, InvalidSchema, Schema, check, compiled
from turnstep.steps.telemetry.observers import observe_attempt

logger = logging.getLogger(__name__)

# A check can wait behind slow ones. It gives up before Temporal's time-out would leave the call in doubt.
CHECK_WAIT_SECONDS = 2.5


class Simulation(Runner[Binding]):
    """Answers for targets that have no binding."""

    def __init__(self, simulate: Callable[[Call], Any], parameters: Json | None = None) -> None:
        binding = Binding(kind="simulated", parameters=parameters, timeout=120, repeatable=True)
        super().__init__(binding, Place(None, "the simulation"), Context(Path(), Variables()))
        self._simulate = simulate

    async def run(self, call: Call, attempt: int) -> Any:
        answer = self._simulate(call)
        return await answer if inspect.isawaitable(answer) else answer


class Registry:
    """Raises `ConfigError` when built, or, for what only a connection can tell, when entered.

    Several workers of one process may be inside it at once. The last to leave closes its connections.
    """

    def __init__(
        self,
        config: Config,
        language: Language,
        *,
        modules: Modules | None = None,
        bindings: Mapping[str, Binding] | None = None,
        select: Select,
        simulate: Callable[[Call], Any] | None = None,
    ) -> None:
        self.catalog = Catalog(config, language, modules=modules, bindings=bindings, select=select)
        self.activities: list[Callable[..., Any]] = [self._plan, self._prepare, self._attempt, self._read_result]
        self.grace_seconds: dict[str, float] = {}
        """By task queue: how long a running action may go on after its worker has cancelled its activities."""
        self._simulate = simulate
        self._variables = self.catalog.context.variables
        for runner in self.catalog.runners:
            runner.prepare()
        if self.catalog.context.org and not simulate:
            self.catalog.context.org.prepare()
        self._offered = self._checked_offer()
        self._workers = 0
        self._entering = asyncio.Lock()

    def offered(self) -> list[CustomAction]:
        """The modules of `@action` functions, and the tools of MCP servers."""
        return self._offered

    def contract(self, target: str) -> Contract | None:
        return self.catalog.contract(target)

    async def __aenter__(self) -> Self:
        async with self._entering:
            if not self._workers:
                try:
                    for runner in self.catalog.runners:
                        await runner.connect()
                    self.catalog.refresh()
                    self._offered = self._checked_offer()
                except BaseException:
                    await self._close()
                    raise
            self._workers += 1
        return self

    async def __aexit__(self, *_: object) -> None:
        async with self._entering:
            self._workers -= 1
            if not self._workers:
                await self._close()

    def _checked_offer(self) -> list[CustomAction]:
        """Schemas are compiled here and not by the catalog, which must be quick to import."""
        for entry in self.catalog.entries.values():
            try:
                compiled(entry.runner.terms.parameters or {})
            except InvalidSchema as error:
                raise (entry.runner.place / "parameters").error(f"the schema of {entry.name}: {error}") from None
        return self.catalog.offered()

    async def _close(self) -> None:
        await asyncio.gather(*(runner.close() for runner in self.catalog.runners))
        if self.catalog.context.org:
            await self.catalog.context.org.close()

    @activity.defn(name=PLAN)
    async def _plan(self, request: Json) -> Json:
        call = Call.model_validate(request)
        try:
            runner = self._runner(call)
            parameters = await without_blocking(partial(_checked, call, runner))
        except Exception as error:
            raise self._report(error, call, repeatable=True) from None
        return compact(self._plan_for(call, runner, parameters))

    @activity.defn(name=PREPARE)
    async def _prepare(self, request: Json) -> Json:
        """A plan for a call that rules apply to, with its inputs as the action will get them."""
        call = Call.model_validate(request)
        try:
            runner = self._runner(call)
            parameters, settled = await without_blocking(partial(_settled, call, runner))
        except Exception as error:
            raise self._report(error, call, repeatable=True) from None
        plan = self._plan_for(call, runner, parameters)
        inputs = runner.terms.parameters if plan.rules and plan.rules.guarded else None
        return compact(plan.model_copy(update={"settled": settled, "inputs": inputs}))

    @activity.defn(name=ATTEMPT)
    async def _attempt(self, request: Json) -> Json:
        attempt = Attempt.model_validate(request)
        repeatable = False
        try:
            runner = self._runner(attempt.call)
            repeatable = bool(runner.terms.repeatable)
            attempt = await _in_time(attempt, runner, self._rules(attempt.call))
            running = observe_attempt(runner.binding.kind, attempt, execute(runner, attempt))
            return compact(await outlasting_shutdown(running, self.grace_seconds.get(activity.info().task_queue, 0)))
        except (Exception, SystemExit) as error:  # `sys.exit` in an action must not stop the worker
            raise self._report(error, attempt.call, repeatable=repeatable) from None

    @activity.defn(name=READ_RESULT)
    async def _read_result(self, request: Json, returned: RawValue) -> Json:
        delivery = Delivery.model_validate(request)
        call, plan = delivery.call, delivery.plan
        fields = plan.callee.fields if plan.callee else {}
        try:
            raw = _decoded(returned)
            raw = payload_of(raw, fields, call.outputs) if plan.kind == "workflow" else raw
            return compact(Outcome(result=read_result(raw, fields, call.outputs)))
        except UnusableResult as error:
            raise self._report(error, call, repeatable=plan.repeatable) from None

    def _rules(self, call: Call) -> Rules:
        return contract.rules if (contract := self.contract(call.target)) else Rules()

    def _plan_for(self, call: Call, runner: Runner[Any], parameters: Json) -> Plan:
        contract, rules = self.contract(call.target), self._rules(call)
        particulars = {
            "binding": contract.name if contract and contract.name != call.target else None,
            # As text, since `12.0 == 12`.
            "parameters": None if json.dumps(parameters) == json.dumps(call.parameters) else parameters,
            "rules": rules if rules.digest else None,
        }
        return plan_of(runner).model_copy(update=particulars)

    def _runner(self, call: Call) -> Runner[Any]:
        entry = self.catalog.find(call.target)
        # A trial must not reach the org. A binding's terms, such as `confirm`, still hold in it.
        if self._simulate and (not entry or isinstance(entry.runner, SalesforceRunner)):
            return Simulation(self._simulate, entry.runner.terms.parameters if entry else None)
        if entry:
            return entry.runner
        if reason := self.catalog.why_unbound(call.target):
            raise ActionFailed("escalate", f'There is no binding "{call.target}", and the org cannot run it: {reason}')
        raise ActionFailed("escalate", f'There is no binding "{call.target}"{self.catalog.suggestion(call.target)}')

    def _report(self, error: BaseException, call: Call, *, repeatable: bool) -> ApplicationError:
        """Tell the operator all of an error, and the workflow only what the model may read."""
        match error:
            case ActionFailed(failure=failure):
                message = self._variables.redact(failure.message)
                failed = AttemptFailure.stated(failure.model_copy(update={"message": message}), error.retry_after)
                failed = failed.model_copy(update={"retry": False}) if isinstance(error, NotRetried) else failed
            case InvalidParameters():
                return self._report(ActionFailed("ask_user", f"Invalid inputs: {error}"), call, repeatable=repeatable)
            case Outdated():
                changed = Failure(kind="retry_later", message=f"The binding of {call.action_id} has changed.")
                return _failure(
                    AttemptFailure(failure=changed, outdated=True), f"{call.action_id}: to be planned again"
                )
            case Unanswered(retry_after=wait):
                failed = AttemptFailure.silence(call.action_id, wait)
            case TimeoutError():
                failed = AttemptFailure.silence(call.action_id)
            case UnusableResult():
                failed = AttemptFailure.unusable(call.action_id, str(error), repeatable=repeatable)
            case _:
                failed = AttemptFailure.fault(call.action_id, retry=True)
        kind = "no answer" if failed.unanswered else failed.failure.kind
        expected = isinstance(error, ActionFailed | Unanswered | TimeoutError | UnusableResult)
        level = logging.ERROR if not expected else logging.INFO if kind == "ask_user" else logging.WARNING
        detail = _described(error, stack=not expected)
        logger.log(level, "%s failed (%s; key %s): %s", call.target, kind, call.key, self._variables.redact(detail))
        return _failure(failed, f"{call.action_id}: {kind}")


def _described(error: BaseException, *, stack: bool) -> str:
    try:
        if stack:
            return "".join(traceback.format_exception(error))
        return " ".join(repr(part) for part in (error, error.__cause__) if part is not None)
    except Exception:  # An exception's own methods can fail too.
        return type(error).__name__


def _failure(failed: AttemptFailure, message: str) -> ApplicationError:
    """The details pass through a payload codec and the message does not, so the message holds no one's data."""
    category = ApplicationErrorCategory.BENIGN
    return ApplicationError(message, compact(failed), type=ATTEMPT_FAILED, non_retryable=True, category=category)


def _checked(call: Call, runner: Runner[Any]) -> Json:
    """A call's parameters with their defaults, once they are known to suit both the caller and the binding."""
    parameters = call.parameters
    for schema in (call.inputs, runner.terms.parameters):
        parameters = parameters if schema is None else check(schema, parameters)
    runner.check(parameters)
    return parameters


def _settled(call: Call, runner: Runner[Any]) -> tuple[Json, Json]:
    """Parameters that come out the same each time that they are read, and what they come out as."""
    given = _checked(call, runner)
    settled = runner.settle(given)
    for candidate in (_with_defaults_of(settled, given, compiled(runner.terms.parameters or {})), given):
        with suppress(ActionFailed, InvalidParameters):
            parameters = _checked(call.model_copy(update={"parameters": candidate, "inputs": None}), runner)
            if runner.settle(parameters) == settled:
                return parameters, settled
    raise ActionFailed("escalate", f"The inputs of {call.action_id} come out differently each time they are read.")


def _with_defaults_of(settled: Any, given: Any, schema: Schema, path: tuple[str | int, ...] = ()) -> Any:
    """A default that is made anew each time, such as an id, has to be sent. A validated value could change again.

    Any other default stays out, so that the action can tell what was given.
    """
    match settled, given:
        case dict(), dict():
            made = {
                name: value
                for name, value in settled.items()
                if value not in ([], {}) and not schema.has_default((*path, name))
            }
            return made | {
                name: _with_defaults_of(settled.get(name), value, schema, (*path, name))
                for name, value in given.items()
            }
        case list(), list() if len(settled) == len(given):
            return [_with_defaults_of(settled[at], item, schema, (*path, at)) for at, item in enumerate(given)]
    return given


async def _in_time(attempt: Attempt, runner: Runner[Any], rules: Rules) -> Attempt:
    try:
        async with heartbeating(), asyncio.timeout(CHECK_WAIT_SECONDS):
            return await without_blocking(partial(_as_it_may_run, attempt, runner, rules))
    except TimeoutError:
        raise ActionFailed("retry_later", f"{attempt.call.action_id} did not start: the worker is busy.") from None


def _as_it_may_run(attempt: Attempt, runner: Runner[Any], rules: Rules) -> Attempt:
    """Nothing runs under other rules than its caller read, or with other inputs than it settled."""
    call, assumed = attempt.call, attempt.assumed
    if attempt.rules is None and not assumed:  # Only the first release says neither, and it would ask again for ever.
        if rules.are_new:
            raise ActionFailed("escalate", f"{call.action_id} has rules that the calling worker is too old to apply.")
    elif (attempt.rules or "") != rules.digest or (assumed and assumed.policy != plan_of(runner)):
        raise Outdated
    if not assumed and call.settled is None:
        return attempt
    parameters = _checked(call, runner)
    if call.settled is not None and runner.settle(parameters) != call.settled:
        raise Outdated
    return Attempt(call=call.model_copy(update={"parameters": parameters, "inputs": None}), number=attempt.number)


async def execute(runner: Runner[Any], attempt: Attempt) -> Outcome:
    """One attempt, from the inputs to the outputs that are kept."""
    async with heartbeating(), asyncio.timeout(runner.terms.timeout):
        raw = await runner.run(attempt.call, attempt.number)
    told: Json = {"simulated": isinstance(runner, Simulation)}
    if isinstance(raw, Generated):
        raw, told = raw.result, {"usage": raw.selection.usage, "answered_by": raw.selection.answered_by}
    return Outcome(result=read_result(raw, runner.terms.outputs, attempt.call.outputs, runner.variables), **told)


def _decoded(returned: RawValue) -> Any:
    try:
        # Go and Java return protobuf messages as JSON, which needs no generated class to be read.
        if returned.payload.metadata.get("encoding") == b"json/protobuf":
            return json.loads(returned.payload.data)
        return activity.payload_converter().from_payload(returned.payload)
    except Exception as error:
        raise UnusableResult("it is not JSON data") from error
