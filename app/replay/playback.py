"""Taking recorded turns again under another program, with the recorded picks, results and answers.

Each turn starts from what the conversation really remembered, so a difference in one does not spread to the next. Only
what the recorded agent did not keep, such as a new variable, is carried from one turn to another.
"""

import itertools
from dataclasses import dataclass, field
from typing import Any, NoReturn

from turnstep.app.replay import causes
from turnstep.app.replay.candidate import Candidate
from turnstep.app.replay.findings import Doubt, Finding, Kind, Replayed
from turnstep.app.replay.steps import Asking, Calling, Ending, RecordedTurn, Selecting, Step, copy_of, step_for
from turnstep.schemas.background import Job, Launch
from turnstep.schemas.calls import Call, Outcome, Plan
from turnstep.schemas.consent import Confirmation
from turnstep.schemas.conversation import Memory
from turnstep.schemas.events import AgentMessage, Failure
from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import Pick, Selection, SelectionRequest
from turnstep.steps.actions.declare import UnusableResult
from turnstep.steps.actions.outputs import read_result
from turnstep.steps.json_schema.schema import InvalidParameters, check, compiled
from turnstep.workflows.conversation.report import Report
from turnstep.workflows.turn import provenance, variables
from turnstep.workflows.turn.effects import Output, Verdict
from turnstep.workflows.turn.program import Program
from turnstep.workflows.turn.state import Turn, fixed_message


class _Over(BaseException):
    """The record has no answer for the turn's next step. A turn would make an `Exception` its error message."""


@dataclass
class _Carried:
    memory: Memory | None = None
    jobs: dict[str, Job] = field(default_factory=dict)
    """Background calls, with their new callbacks, by their recorded ids."""


async def play(conversation_id: str, turns: list[RecordedTurn], candidate: Candidate) -> Replayed:
    replayed, carried = Replayed(conversation_id), _Carried()
    for recorded in turns:
        replayed.turns += recorded.numbers
        await _Playback(recorded, candidate, carried, replayed).play()
    return replayed


class _Playback:
    """The effects of one turn. They touch nothing."""

    def __init__(self, recorded: RecordedTurn, candidate: Candidate, carried: _Carried, replayed: Replayed) -> None:
        self._recorded, self._candidate, self._carried, self._replayed = recorded, candidate, carried, replayed
        self._program = candidate.in_place_of(recorded.program)
        self._turn = Turn(self._program, copy_of(recorded.memory), self)
        self._steps, self._prepared = iter(recorded.steps), list(recorded.prepared)
        self._revisions = itertools.chain(recorded.revisions, itertools.repeat([True, *recorded.revisions][-1]))
        self._keys, self._report = itertools.count(), Report()
        self._number, self._noted = recorded.memory.turns, set[tuple[int, str]]()
        self._has_strayed = self._is_over = False

    async def play(self) -> None:
        turn, cause = self._turn, self._recorded.cause
        try:
            self._begin(turn.memory)
            if isinstance(cause, Job) and cause.event.module_id not in self._program.topics:
                self._stop(f"`{cause.name}` ended in `{cause.event.module_id}`, which is no longer a topic")
            job = {"job": self._carried.jobs.get(cause.id, cause)} if isinstance(cause, Job) else {}
            await self._recorded.work(turn, **job)
            self._reach(Ending(turn.memory.status))
        except _Over:
            pass
        self._carried.memory = turn.memory

    async def select(self, request: SelectionRequest, label: str, *, to_user: bool) -> Selection:
        was = self._reach(step := Selecting.of(self._turn, request))
        selection, topic = was.answer if isinstance(was.answer, Selection) else None, self._turn.memory.topic or ""
        has_other_tools = self._compare_offers(was.request, request, selection)
        rewordings = list(causes.rewordings(was, step, topic))
        for cause in rewordings:
            self._note(cause, kind="wording")
        if selection and (has_other_tools or rewordings) and not self._has_strayed:
            self._replayed.doubts.append(Doubt(was.number, topic, request, selection))
        picked: Selection = self._answer(was)
        first, *more = (self._refitted(pick, was.request, request) for pick in (picked, *picked.more_calls))
        return picked.model_copy(update={"parameters": first.parameters, "more_calls": more})

    async def prepare(self, call: Call, label: str) -> Outcome:
        """The candidate's rules, with the inputs as they were settled."""
        for at, (was, outcome) in enumerate(self._prepared):
            if (was.target, was.parameters) == (call.target, call.parameters):
                del self._prepared[at]
                return outcome if outcome.plan is None else Outcome(plan=self._plan(call, outcome.plan))
        contract, parameters = self._program.bundle.contracts.get(call.target), call.parameters
        try:
            for schema in filter(None, (call.inputs, contract.parameters if contract else None)):
                parameters = check(schema, parameters)
        except InvalidParameters as error:
            return Outcome(failure=Failure(kind="ask_user", message=f"Invalid inputs: {error}"))
        plan = (contract and contract.plan) or Plan(kind="simulated", attempts=1)
        return Outcome(plan=self._plan(call, plan.model_copy(update={"parameters": parameters, "settled": parameters})))

    async def act(self, call: Call, label: str, *, known: Plan | None, planned: Plan | None) -> Outcome:
        outcome: Outcome = self._answer(was := self._reach(Calling.of(self._turn, call)))
        result = outcome.result
        if call.outputs != was.outputs and not outcome.failure:
            try:
                result = read_result(result, {}, call.outputs)
            except UnusableResult as error:
                self._stop(f"the recorded result of `{was.name}` no longer fits its outputs", str(error))
        return outcome.model_copy(update={"result": result, "plan": outcome.plan and self._plan(call, outcome.plan)})

    def launch(self, launch: Launch, label: str) -> None:
        was = self._reach(Calling.of(self._turn, launch.call, launch.id))
        self._carried.jobs[was.job_id] = self._turn.memory.background[-1]

    async def confirm(self, question: Confirmation) -> Verdict:
        was, memory = self._reach(Asking.of(self._turn, question)), self._turn.memory
        settings = self._recorded.program.settings, self._program.settings
        for cause in causes.other_words(was, question, *settings):
            self._note(*cause)
        if other_end := causes.other_expiry(was, *settings) or causes.other_answer(was, *settings):
            self._stop(*other_end)
        verdict: Verdict = self._answer(was)
        written = {name: value for name, value in was.afterwards.variables.items() if value != was.variables[name]}
        memory.variables = {name: written.get(name, value) for name, value in memory.variables.items()}
        memory.history += was.afterwards.history[was.events_before :]
        if self._keeps_provenance():
            memory.provenance = was.afterwards.provenance
        self._report = Report()
        return verdict

    def revised(self) -> bool:
        return next(self._revisions)

    def emit(self, output: Output) -> None:
        if step := step_for(output):
            self._reach(step)
        self._report.add(output)  # for its limit on replies

    def new_key(self) -> str:
        return f"replay-{self._recorded.memory.turns}-{next(self._keys)}"

    def now(self) -> float:
        return 0

    def _begin(self, memory: Memory) -> None:
        """Fit the memory to the candidate, as an upgrade would."""
        program, before, earlier = self._program, self._recorded.program, self._carried.memory
        new = {
            name: value
            for name, value in (earlier.variables if earlier else {}).items()
            if name not in memory.variables
        }
        if self._recorded.is_first:
            self._compare_beginnings(before, memory)
        try:
            memory.variables = self._at_start = variables.adopt(program, memory.variables | new, before)
        except variables.InvalidVariables as error:
            self._stop("a variable's value does not fit its new type", str(error))
        if earlier and not before.settings.max_conversation_tokens:  # The conversation kept no count.
            memory.tokens = earlier.tokens
        if memory.topic not in (*program.topics, *program.connected):
            memory.topic = None
        if memory.collecting and memory.collecting[0] not in program.topics:
            memory.collecting = None
        if self._keeps_provenance():
            return
        if earlier:
            memory.provenance = earlier.provenance
        elif self._recorded.is_first:
            provenance.start(
                program, memory, [each for each in memory.history if each != AgentMessage(text=memory.welcome)]
            )
        else:
            provenance.upgrade(program, memory, before)

    def _keeps_provenance(self) -> bool:
        now, was = self._program, self._recorded.program
        return (now.untrusted, now.guarded) == (was.untrusted, was.guarded)

    def _compare_beginnings(self, before: Program, memory: Memory) -> None:
        for name, variable in self._program.variables.items():
            if (
                name in before.variables
                and memory.variables[name] == before.variables[name].default != variable.default
            ):
                self._note(f"`{name}` has another default", causes.change(memory.variables[name], variable.default))
        for name, variable in before.variables.items():
            if name not in self._program.variables and memory.variables[name] != variable.default:
                self._note(f"the host gave the variable `{name}`, which is gone, so it would be refused")
        was, now = (fixed_message(program.agent.welcome, memory) for program in (before, self._program))
        if was != now:
            self._note("the welcome has changed", causes.change(was, now))

    def _reach(self, step: Step) -> Any:
        """The recorded step that this one stands for."""
        if self._is_over or (was := next(self._steps, None)) is None:
            raise _Over
        self._number, turn = was.number, self._turn
        for name, value in turn.memory.variables.items():
            if name not in was.variables and value != self._at_start[name]:
                self._note(f"the new variable `{name}` is set{causes.assignment(name, turn)}")
                self._at_start = self._at_start | {name: value}
            elif name in was.variables and value != was.variables[name]:
                place = causes.assignment(name, turn) if value != self._at_start[name] else ""
                self._note(f"`{name}` is now set to another value{place}", causes.change(was.variables[name], value))
                self._has_strayed = True  # It goes on, for the sake of the new variables that it may set.
        if cause := causes.mismatch(was, step, turn):
            self._stop(*cause)
        return was

    def _compare_offers(self, was: SelectionRequest, now: SelectionRequest, selection: Selection | None) -> bool:
        """A turn can go on with other tools, unless one that it picked is missing."""
        tools = causes.offered(now, self._program)
        before = [name for name, withheld in causes.offered(was, self._recorded.program).items() if not withheld]
        after = [name for name, withheld in tools.items() if not withheld]
        picked = [each.action_id for each in (selection, *selection.more_calls)] if selection else []
        gone = sorted((name for name in before if name not in after), key=lambda name: name not in picked)
        for name in gone:
            self._note(*causes.why_not_offered(name, tools.get(name), self._turn, self._candidate))
        for name in (name for name in after if name not in before):
            self._note(*causes.why_offered(name, self._turn.memory.topic or "", self._recorded.program))
        if any(name in picked for name in gone):
            self._is_over = True
            raise _Over
        return set(before) != set(after)

    def _refitted(self, pick: Pick, was: SelectionRequest, now: SelectionRequest) -> Pick:
        """The model could not have given an input that is now bound or gone."""
        old, new = (
            {each.action_id: each.parameters or {} for each in one.options.custom_actions} for one in (was, now)
        )
        if old.get(pick.action_id) == new.get(pick.action_id):
            return pick
        schema = compiled(new[pick.action_id])
        gone = set(compiled(old[pick.action_id]).names) - set(schema.names)
        try:
            parameters: Json = schema.check({key: value for key, value in pick.parameters.items() if key not in gone})
        except InvalidParameters as error:
            self._stop(f"the recorded pick of `{pick.action_id}` no longer fits its parameters", str(error))
        return pick.model_copy(update={"parameters": parameters})

    def _plan(self, call: Call, recorded: Plan) -> Plan:
        contract = self._program.bundle.contracts.get(call.target)
        if not (contract and contract.plan) or call.target in self._candidate.as_recorded:
            return recorded
        rules = contract.rules
        today = {
            "binding": contract.name if contract.name != call.target else None,
            "rules": rules if rules.digest else None,
            "inputs": contract.parameters if rules.guarded else None,
        }
        return contract.plan.model_copy(update=today | {"parameters": recorded.parameters, "settled": recorded.settled})

    def _answer(self, was: Step) -> Any:
        if was.answer is None:
            self._is_over = True
            raise _Over
        if isinstance(was.answer, Exception):
            raise was.answer
        return was.answer

    def _note(self, cause: str, detail: str = "", kind: Kind = "difference") -> None:
        if not self._has_strayed and (self._number, cause) not in self._noted:
            self._noted.add((self._number, cause))
            self._replayed.findings.append(Finding(kind, self._number, cause, detail))

    def _stop(self, cause: str, detail: str = "") -> NoReturn:
        self._note(cause, detail)
        self._is_over = True
        raise _Over
