"""The rules of a turn, with its effects played from memory."""

import itertools
from collections import deque
from textwrap import dedent

import pytest

from turnstep.agentscript import parse
from turnstep.schemas import Failure, Selection, limits
from turnstep.schemas.bundle import Bundle
from turnstep.schemas.calls import Contract, Outcome, Plan
from turnstep.schemas.config import AgentSettings
from turnstep.schemas.conversation import Memory
from turnstep.workflows.conversation.report import Report
from turnstep.workflows.turn import variables
from turnstep.workflows.turn.effects import Verdict
from turnstep.workflows.turn.loop import take_turn
from turnstep.workflows.turn.program import program_for
from turnstep.workflows.turn.state import Turn

ERROR = "Sorry, something went wrong. Please try again."
UNKNOWN = Failure(kind="escalate", message="no answer", outcome_unknown=True)


def pick(tool, **parameters):
    return Selection(module_id="any", action_id=tool, parameters=parameters)


class Stage:
    """A conversation without Temporal. A turn's steps are, in order, a pick or reply, an action's result, or a yes."""

    def __init__(self, script, contracts=(), **settings):
        loaded = parse(dedent(script))
        assert loaded.agent, loaded.diagnostics
        bundle = Bundle(agent=loaded.agent, contracts=dict(contracts), settings=AgentSettings(**settings))
        self.program = program_for(bundle.pack())
        self.memory = Memory(variables=variables.adopt(self.program, {}))
        self.keys = map(str, itertools.count())

    async def turn(self, *steps, text="hi"):
        self.steps, self.requests, self.calls, self.report = deque(steps), [], [], Report()
        await take_turn(Turn(self.program, self.memory, self), text)
        assert not self.steps and "IndexError" not in (self.report.error or ""), self.report.error
        return self.report

    async def select(self, request, label, to_user):
        self.requests.append(request.model_copy(deep=True))
        step = self.steps.popleft()
        return (
            step
            if isinstance(step, Selection)
            else Selection(module_id="user_interactor", action_id="send_message", text=step)
        )

    async def prepare(self, call, label):
        contract = self.program.bundle.contracts.get(call.target)
        plan = {"parameters": call.parameters, "settled": call.parameters, "rules": contract and contract.rules}
        return Outcome(plan=Plan(kind="python", attempts=1, **plan))

    async def act(self, call, label, *, known, planned):
        self.calls.append(call)
        step = self.steps.popleft()
        return Outcome(failure=step) if isinstance(step, Failure) else Outcome(result=step)

    async def confirm(self, question):
        self.confirmed = (question.name, question.parameters)
        answer = self.steps.popleft()
        return Verdict("approved" if answer else "declined", by="user", ends_turn=answer is None)

    def revised(self):
        return True

    def emit(self, output):
        self.report.add(output)

    def new_key(self):
        return next(self.keys)

    def now(self):
        return 0.0

    @property
    def prompts(self):
        return [request.inputs["instructions"] for request in self.requests]

    def tools(self, index=0):
        return {action.action_id: action for action in self.requests[index].options.custom_actions}


LOANS = """
    variables:
      card: mutable string = "c1"
      owed: mutable number = 0
      notes: mutable string = ""
    start_agent desk:
      description: "Loans"
      actions:
        renew:
          target: "flow://Renew"
          inputs:
            card: string
            title: string
              is_required: True
            weeks: integer = 2
            branch: string
            audit: string
              is_required: False
          outputs:
            owed: number
            secret: string
              is_used_by_planner: False
        remind:
          target: "flow://Remind"
          outputs:
            owed: number
            sent: boolean
      reasoning:
        actions:
          renew_book: @actions.renew
            available when @variables.owed < 10
            available when @variables.card.length > 0
            with card = @variables.card
            if @outputs.owed > 5:
              transition to @subagent.fines
            run @actions.remind
              set @variables.notes = @variables.notes + "inner " + ("1" if @outputs.owed == 1 else "?")
            if @outputs.owed == @variables.owed and @outputs.sent:
              set @variables.notes = @variables.notes + ", own"
            set @variables.owed = @outputs.owed
          renew_long: @actions.renew
            available when @variables.notes.x == 1
            with weeks = ...
    subagent fines:
      description: "Fines"
"""


async def test_each_input_comes_from_a_binding_a_default_or_the_model():
    stage = Stage(LOANS)
    await stage.turn(pick("renew_book", title="Dune"), {"owed": 0, "secret": "s"}, {"owed": 1}, "Done.")
    schema = stage.tools()["renew_book"].parameters
    assert (list(schema["properties"]), schema["required"]) == (["title", "branch"], ["title"])
    assert stage.calls[0].parameters == {"title": "Dune", "card": "c1", "weeks": 2}
    [_, event] = stage.requests[1].history
    assert (event.parameters, event.result) == ({"title": "Dune"}, {"owed": 0})


async def test_a_bindings_constraints_apply_beside_the_scripts_types():
    theirs = {"properties": {"title": {"type": "string", "pattern": "^[A-Z]"}}, "required": ["title", "branch"]}
    stage = Stage(LOANS, {"flow://Renew": Contract(name="Renew", description="Renew a loan.", parameters=theirs)})
    await stage.turn("Hello.")
    tool = stage.tools()["renew_book"]
    assert tool.parameters["properties"]["title"] == {"type": "string", "pattern": "^[A-Z]", "description": "Title"}
    assert (tool.parameters["required"], tool.description) == (["title", "branch"], "Renew a loan.")


async def test_callbacks_set_first_then_run_in_order_and_move_last():
    stage = Stage(LOANS)
    await stage.turn(pick("renew_book", title="Dune"), {"owed": 7}, {"owed": 1, "sent": True}, "You owe 7.")
    assert (stage.memory.topic, stage.memory.variables["notes"]) == ("fines", "inner 1, own")


async def test_the_trace_names_the_gate_that_withheld_each_tool():
    stage = Stage(LOANS)
    stage.memory.variables["card"] = ""
    report = await stage.turn("Hello.")
    assert report.trace[-1].offered == []
    assert report.trace[-1].withheld["renew_book"] == "available when @variables.card.length > 0"
    assert "has no member 'x'" in report.trace[-1].withheld["renew_long"]


async def test_a_failed_tool_is_told_to_the_model_and_a_failed_run_ends_the_turn():
    stage, failure = Stage(LOANS), Failure(kind="retry_later", message="busy")
    report = await stage.turn(pick("renew_book", title="Dune"), failure, "Try later.")
    assert (stage.requests[1].history[-1].failure, report.error) == (failure, None)
    report = await stage.turn(pick("renew_book", title="Dune"), {"owed": 3}, failure)
    assert (report.replies, stage.memory.variables["owed"]) == ([ERROR], 3)
    assert report.error == 'action "remind" failed (retry_later): busy'


TWO_RENEWALS = [step for title in ("Dune", "Emma") for step in (pick("renew_book", title=title), {"owed": 0}, {})]


async def test_the_window_always_holds_the_whole_current_turn():
    stage = Stage(LOANS, max_history_events=1, topics={"desk": {"temperature": 0.5}}, temperature=1, max_tokens=9)
    await stage.turn(*TWO_RENEWALS, "Done.")
    assert [len(request.history) for request in stage.requests] == [1, 2, 3]
    assert (stage.requests[0].options.temperature, stage.requests[0].options.max_tokens) == (0.5, 9)


async def test_a_model_that_never_replies_is_stopped():
    stage = Stage(LOANS, max_model_calls=2)
    report = await stage.turn(*TWO_RENEWALS)
    assert report.replies == [ERROR] and "max_model_calls" in report.error


REFUND = """
    variables:
      done: mutable boolean = False
    start_agent desk:
      description: "Refunds"
      actions:
        refund:
          target: "flow://Refund"
          require_user_confirmation: {confirm}
          inputs:
            amount: number
      before_reasoning:
        run @actions.refund
          with amount = 5
          set @variables.done = True
"""


async def test_a_call_with_an_unknown_outcome_is_only_ever_repeated_under_its_key():
    stage = Stage(REFUND.format(confirm=False))
    calls = []
    for steps in ([UNKNOWN], [{}, "Done."], [{}, "Again."]):
        await stage.turn(*steps)
        calls += stage.calls
    assert [(call.key, call.repeat) for call in calls] == [("0", False), ("0", True), ("1", False)]


async def test_a_run_statement_obeys_a_bindings_ordering():
    stage = Stage(REFUND.format(confirm=False), {"flow://Refund": Contract(name="Refund", requires=["Verify"])})
    assert "Verify must succeed first" in (await stage.turn()).error


@pytest.mark.parametrize(("steps", "done"), [([True, {}, "Ok."], True), ([False, "Ok."], False), ([None], False)])
async def test_a_run_statement_waits_for_confirmation_too(steps, done):
    stage = Stage(REFUND.format(confirm=True))
    report = await stage.turn(*steps)
    assert (stage.confirmed, stage.memory.variables["done"], report.error) == (("refund", {"amount": 5}), done, None)
    assert done or stage.memory.history[1].failure.kind == "ask_user"


MOVES = """
    config:
      developer_name: "moves"
      runtime:
        reset_to_initial_node: {reset}
    system:
      instructions: "Everywhere."
    variables:
      log: mutable string = ""
    start_agent door:
      description: "Door"
      reasoning:
        actions:
          go: @utils.transition to @subagent.first
          ask: @subagent.first
          again: @subagent.door
          stop: @utils.end_session
      after_reasoning:
        set @variables.log = @variables.log + "door "
    subagent first:
      description: "First"
      system:
        instructions: "Only here."
      after_reasoning:
        transition to @subagent.second
    subagent second:
      description: "Second"
      reasoning:
        instructions: ->
          | {{!10 / (1 if @system_variables.user_input != "break" else 0)}}
"""


async def test_a_transition_after_reasoning_gives_a_second_reply_in_the_same_turn():
    stage = Stage(MOVES.format(reset=True))
    report = await stage.turn(pick("go"), "One.", "Two.")
    assert (report.replies, stage.prompts) == (["One.", "Two."], ["Everywhere.", "Only here.", "Everywhere.\n\n10"])
    await stage.turn("At the door.")
    assert stage.memory.variables["log"] == "door "


async def test_a_turn_can_stay_in_its_topic_but_not_in_one_that_keeps_failing():
    stage = Stage(MOVES.format(reset=False))
    await stage.turn(pick("go"), "One.", "Two.")
    for _ in range(2):
        report = await stage.turn(text="break")
        assert (stage.memory.topic, report.error) == ("second", "line 30: division by zero")
    await stage.turn("At the door.", text="break")
    assert stage.memory.topic == "door"


async def test_a_delegation_comes_back_with_its_replies_even_after_moving_on():
    stage = Stage(MOVES.format(reset=True))
    report = await stage.turn(pick("ask"), "One.", "Two.", "Summary.")
    assert (report.replies, stage.memory.topic) == (["Summary."], "door")
    assert [event.result for event in stage.requests[-1].history[1:]] == ["One.\n\nTwo."]


async def test_delegation_has_a_depth_limit():
    stage = Stage(MOVES.format(reset=True))
    assert "delegation depth" in (await stage.turn(*[pick("again")] * (limits.DELEGATION_DEPTH + 1))).error


async def test_ending_inside_a_delegation_ends_it_all_without_after_reasoning():
    stage = Stage(MOVES.format(reset=True))
    report = await stage.turn(pick("again"), pick("stop"))
    assert (stage.memory.status, report.replies, stage.memory.variables["log"]) == ("ended", [], "")


CONNECTED = """
    variables:
      customer: mutable string = "c1"
      answered: mutable number = 0
    start_agent desk:
      description: "Desk"
      reasoning:
        actions:
          ask_billing: @connected_subagent.billing
          to_billing: @utils.transition to @connected_subagent.billing
    connected_subagent billing:
      target: "agent://Billing"
      description: "Knows invoices"
      inputs:
        customer: string = @variables.customer
      after_response:
        set @variables.answered = @variables.answered + 1
"""


async def test_a_connected_agent_is_consulted_or_handed_the_turn():
    stage = Stage(CONNECTED)
    report = await stage.turn(pick("ask_billing"), {"text": "Paid."}, "It is paid.")
    assert (report.replies, stage.tools()["ask_billing"].description) == (["It is paid."], "Knows invoices")
    assert (stage.calls[0].target, stage.calls[0].parameters) == ("agent://Billing", {"customer": "c1"})
    report = await stage.turn(pick("to_billing"), {"text": "Billing here."})
    assert (report.replies, stage.memory.variables["answered"]) == (["Billing here."], 2)


FORM = """
    variables:
      way: mutable string
      email: mutable string
      phone: mutable string
    start_agent door:
      description: "Door"
      reasoning:
        actions:
          go: @utils.transition to @subagent.form
    subagent form:
      description: "Form"
      reasoning:
        instructions: ->
          collect @variables.way
            message: "Email or phone?"
          if @variables.way == "email":
            collect @variables.email
              message: "Which address?"
          if @variables.way == "phone":
            collect @variables.phone
              message: "Which number?"
"""


async def test_collect_asks_one_question_at_a_time_and_holds_the_topic_until_it_is_done():
    stage = Stage(FORM)
    await stage.turn(pick("go"), "Email or phone?")
    assert list(stage.tools(1)) == ["capture_form_fields", "cancel_form_collect"]
    await stage.turn(pick("capture_form_fields", way="email"), "Which address?")
    assert [prompt.split(": ")[-1] for prompt in stage.prompts] == ["Email or phone?", "Which address?"]
    await stage.turn(pick("capture_form_fields", phone="555"), "Thanks.")  # an alternative finishes the group
    assert stage.prompts[1] == ""
    await stage.turn("At the door.")
    assert stage.memory.topic == "door"


async def test_a_cancelled_collect_lets_go():
    stage = Stage(FORM)
    await stage.turn(pick("go"), pick("cancel_form_collect"), "Fine.")
    assert stage.prompts[-1] == ""
    await stage.turn("At the door.")
    assert stage.memory.topic == "door"


async def test_variables_past_their_limit_fail_the_turn_and_keep_their_values():
    stage = Stage(FORM)
    report = await stage.turn(pick("go"), pick("capture_form_fields", way="x" * limits.VARIABLES_BYTES))
    assert (report.replies, stage.memory.variables["way"]) == ([ERROR], None)
    assert "over the limit" in report.error


MISTAKES = """
    variables:
      box: mutable object
      name: mutable string
    start_agent door:
      description: "Door"
      actions:
        find:
          target: "flow://Find"
          inputs:
            key: string
      reasoning:
        actions:
          look: @actions.find
            with key = @variables.box.key
          to_system: @utils.transition to @subagent.spoken
          to_form: @utils.transition to @subagent.form
          to_remote: @utils.transition to @connected_subagent.remote
    subagent spoken:
      description: "Spoken"
      system:
        instructions: "Serve {!@variables.box.key}."
    subagent form:
      description: "Form"
      reasoning:
        instructions: ->
          collect @variables.name
            message: "Is it {!@variables.box.key}?"
    connected_subagent remote:
      target: "agent://Remote"
      inputs:
        key: string = @variables.box.key
"""


@pytest.mark.parametrize(
    ("tool", "place"),
    [
        ("look", 'line 14: tool "look"'),
        ("to_system", 'line 19: system instructions in "spoken"'),
        ("to_form", "line 27"),
        ("to_remote", 'line 29: connected agent "remote"'),
    ],
)
async def test_an_expression_with_no_value_is_reported_with_its_place(tool, place):
    report = await Stage(MISTAKES).turn(pick(tool))
    assert (report.replies, report.error) == ([ERROR], f"{place}: None has no member 'key'")
