import pytest

from tests.scripting import codes, main_topic, under, unplaced, with_instructions, with_tools
from turnstep.schemas.agent import Delegate, EndSession, Escalate, SetVariables, UseAction
from turnstep.schemas.expressions import Constant, Reference
from turnstep.schemas.statements import Branch, Collect, If, Instruct, Run, Set, Transition

A = Reference(namespace="variables", name="a")
ONE = Constant(value=1)


def output(name):
    return Reference(namespace="outputs", name=name)


def test_statements_keep_their_order_and_nesting():
    topic = main_topic(
        with_instructions("""
            run @actions.fetch
              set @variables.a = @outputs["found"]
              with key = @variables.a, "Input:page"=1
            if @variables.a:
              if 1:
                transition to @topic.other
            else if 1:
              collect @variables.b
                message: "Which?"
            else:
              | Use {!@actions.fetch}.
            if 1:
              transition to @connected_subagent.remote
        """)
    )
    assert unplaced(topic.instructions) == unplaced(
        [
            Run(action="fetch", bound={"key": A, "Input:page": ONE}, then=[Set(variable="a", value=output("found"))]),
            If(
                branches=[
                    Branch(condition=A, body=[If(branches=[Branch(condition=ONE, body=[Transition(to="other")])])]),
                    Branch(condition=ONE, body=[Collect(variable="b", message="Which?")]),
                ],
                otherwise=[Instruct(text="Use fetch.")],
            ),
            If(branches=[Branch(condition=ONE, body=[Transition(to="remote")])]),
        ]
    )


@pytest.mark.parametrize(
    ("written", "does"),
    [
        (
            '@actions.fetch with key=..., "Input:page"=1',
            UseAction(action="fetch", bound={"Input:page": ONE}, asked=["key"]),
        ),
        ("@actions.fetch\n  with key=1\n  with key=...", UseAction(action="fetch", asked=["key"])),
        ("\n  @actions.log", UseAction(action="log")),
        ("@utils.transition to @start_agent.main", Transition(to="main")),
        ('@utils.transition\n  label: "Go"\n  to @subagent.other', Transition(to="other")),
        ("@utils.setVariables\n  with a=...\n  set @variables.b = ...", SetVariables(asked=["a", "b"])),
        ("@utils.transition\n  transition to @subagent.other", Transition(to="other")),
        ("@utils.escalate", Escalate()),
        ("@utils.end_session", EndSession()),
        ("@topic.other\n  with key=1", Delegate(to="other")),
        ("@connected_subagent.remote\n  with query=@variables.a", Delegate(to="remote", bound={"query": A})),
    ],
)
def test_a_tool_does_what_its_target_says_whatever_it_is_called(written, does):
    [tool] = main_topic(with_tools(f"escalate: {written}")).tools
    assert (tool.name, tool.description, unplaced(tool.does)) == ("escalate", None, unplaced(does))


def test_a_tools_own_sets_run_before_its_other_statements():
    [tool] = main_topic(
        with_tools("""
            t: @actions.fetch
              run @actions.log
                set @variables.b = @outputs.entry
              transition to @subagent.other
              set @variables.a = @outputs.found
        """)
    ).tools
    assert unplaced(tool.then) == unplaced(
        [
            Set(variable="a", value=output("found")),
            Run(action="log", then=[Set(variable="b", value=output("entry"))]),
            Transition(to="other"),
        ]
    )


def test_a_chained_actions_outputs_can_be_read_after_its_block_and_not_before():
    run, read = "  run @actions.log\n", "  if @outputs.entry:\n    set @variables.a = @outputs.found\n"
    assert codes(with_tools(f"t: @actions.fetch\n{run}{read}"), "error") == []
    assert codes(with_tools(f"t: @actions.fetch\n{read}{run}"), "error") == ["unknown-output"]
    assert codes(with_tools(f"t: @actions.fetch\n{run}u: @actions.fetch\n{read}"), "error") == ["unknown-output"]


def test_a_value_bound_in_set_variables_is_an_assignment():
    [tool] = main_topic(with_tools("t: @utils.setVariables\n  with a=1, b=...\n  set @variables.length = 1")).tools
    assert tool.does.asked == ["b"]
    assert unplaced(tool.then) == unplaced([Set(variable="a", value=ONE), Set(variable="length", value=ONE)])


def test_every_available_when_is_kept_with_its_text():
    text = with_tools("t: @actions.log\n  available when @variables.a # why\n  available when 1 < \\\n    2")
    assert [gate.text for gate in main_topic(text).tools[0].gates] == ["@variables.a", "1 < 2"]
    assert codes(text, "warning") == ["several-gates"]


def test_what_no_model_can_fill_is_left_out():
    text = with_instructions("run @actions.fetch\n  with key=...\n  with kee=1\n  set @variables.a = ...")
    assert unplaced(main_topic(text).instructions) == unplaced([Run(action="fetch")])
    assert codes(text, "warning") == ["ignored"] * 3


def test_the_last_tool_of_a_name_wins_and_keeps_the_first_place():
    text = with_tools("t: @actions.log\nu: @actions.log\nt: @utils.escalate")
    assert [(tool.name, tool.does.kind) for tool in main_topic(text).tools] == [("t", "escalate"), ("u", "action")]
    assert codes(text, "warning") == ["duplicate"]


def test_naming_a_tool_where_an_action_belongs_means_its_action():
    text = with_tools("t: @actions.log\nu: @actions.t")
    assert (main_topic(text).tools[1].does.action, codes(text, "warning")) == ("log", ["nonstandard"])


def test_a_tool_that_names_a_utility_tool_takes_its_target_and_a_run_of_one_is_skipped():
    text = with_tools("t: @utils.transition to @topic.other\nu: @actions.t\nv: @actions.log\n  run @actions.t")
    _, alias, runner = main_topic(text).tools
    assert (alias.does.to, runner.then, codes(text, "warning")) == ("other", [], ["nonstandard", "ignored"])
    assert codes(with_tools("t: @actions.t"), "error") == ["unknown-action"]


@pytest.mark.parametrize(
    ("text", "code", "kinds"),
    [
        (with_instructions('set @variables.fixed = "y"'), "constant-write", ["set"]),
        (with_instructions('set @variables.length = "y"'), "type-mismatch", ["set"]),
        (with_instructions("set @variables.a = @outputs.found"), "stray-outputs", ["set"]),
        (with_instructions("transition to @topic.other with a=1"), "ignored", ["transition"]),
        (with_instructions('"Quoted"'), "nonstandard", ["instruct"]),
        (with_instructions("transition to @topic.other\n| late"), "unreachable-code", ["transition", "instruct"]),
        (with_instructions("run @actions.log\n  | inside"), "dropped-by-salesforce", ["run", "instruct"]),
        (with_instructions("run @actions.log\n  run @actions.log"), "dropped-by-salesforce", ["run", "run"]),
        (with_instructions("set @variables.a = 1\n  set @variables.b = 1"), "indentation", ["set", "set"]),
        (with_tools("t: @utils.escalate\n  set @variables.a = 1"), "dropped-by-salesforce", ["set"]),
        (with_tools("t: @actions.log\n  transition to @topic.other"), "dropped-by-salesforce", ["transition"]),
        (with_tools("t: @actions.log\n  | text"), "ignored", []),
        (with_tools('t: @actions.log\n  available when "@variables.a"'), "type-mismatch", []),
        (under("  after_reasoning:", "instructions: ->\n  set @variables.a = 1"), "nonstandard", ["set"]),
    ],
    ids=lambda value: value.splitlines()[-1].strip() if isinstance(value, str) else "",
)
def test_what_has_a_clear_meaning_loads_with_a_warning(text, code, kinds):
    assert [statement.kind for statement in main_topic(text).statements()] == kinds
    assert codes(text, "warning") == [code]
