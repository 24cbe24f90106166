import pytest

from tests.scripting import DECLARATIONS, SHOP, codes, loaded, main_topic, unplaced
from turnstep.agentscript import parse
from turnstep.schemas.agent import DEFAULT_ERROR, Action, Input, Output
from turnstep.schemas.expressions import Constant, Reference

START = "start_agent s:\n"
A = Reference(namespace="variables", name="a")


def test_a_sound_script_loads_with_no_diagnostic():
    script = parse(SHOP)
    assert script.diagnostics == []
    assert (script.agent.name, script.agent.start, script.agent.welcome) == ("shop", "desk", "Hello")
    assert script.agent.instructions == ["Serve ", Reference(namespace="variables", name="customer"), ". 你好 👋"]


def test_a_script_needs_no_config_and_no_start_topic():
    script = parse('topic a:\n  description:\n    "On the next line"\nsubagent b:\n', "agents/help desk.agent")
    agent = script.agent
    assert (agent.name, agent.start, agent.error, script.diagnostics) == ("help desk", None, DEFAULT_ERROR, [])
    assert agent.topics[0].description == "On the next line"


@pytest.mark.parametrize(
    ("declared", "kind", "mode", "default"),
    [
        ("mutable string", "string", "mutable", None),
        ('string = "x"', "string", "constant", "x"),
        ("mutable number=-2.5", "number", "mutable", -2.5),
        ("mutable date = 2026-03-01", "date", "mutable", "2026-03-01"),
        ("datetime = 2026-03-01T09:30:00Z", "datetime", "constant", "2026-03-01T09:30:00Z"),
        (
            'mutable list[object] = [{k: [-1, None]}, {"a b": True}]',
            "list[object]",
            "mutable",
            [{"k": [-1, None]}, {"a b": True}],
        ),
        ("mutable number = 1 + 1", "number", "mutable", None),
        ("linked id", "id", "linked", None),
    ],
)
def test_a_variable_keeps_its_type_mode_and_literal_default(declared, kind, mode, default):
    [variable] = loaded(f"variables:\n  description: {declared}\n{START}").variables
    assert (variable.name, variable.type, variable.mode, variable.default) == ("description", kind, mode, default)


def test_a_variable_is_described_by_its_label_if_by_nothing_else():
    [variable] = loaded(
        f'variables:\n  a: mutable string\n    label: "L"\n    visibility: "External"\n{START}'
    ).variables
    assert (variable.description, variable.external) == ("L", True)


def test_an_action_keeps_all_that_a_runtime_needs():
    [action] = main_topic("""
        start_agent s:
          actions:
            pay:
              target: "anything://Pay"
              description: |
                Takes {!money}
              require_user_confirmation: True
              include_in_progress_indicator: True
              progress_indicator_message: "Paying"
              inputs:
                "Input:sum": currency
                  label: "Sum"
                  is_required: True
                due: date = 2026-03-01
              outputs:
                shown: list[id]
                  is_displayable: False
                filtered: string
                  filter_from_agent: True
                  is_used_by_planner: True
                unused: long
                  is_used_by_planner: False
    """).actions
    assert unplaced(action) == unplaced(
        Action(
            name="pay",
            target="anything://Pay",
            description="Takes {!money}",
            confirm=True,
            progress_message="Paying",
            inputs=[
                Input(name="Input:sum", type="currency", description="Sum", required=True),
                Input(name="due", type="date", default=Constant(value="2026-03-01")),
            ],
            outputs=[
                Output(name="shown", type="list[id]"),
                Output(name="filtered", hidden=True),
                Output(name="unused", type="long", hidden=True),
            ],
        )
    )


def test_inputs_have_a_short_form_and_a_progress_message_needs_its_flag():
    [action] = main_topic("""
        start_agent s:
          actions:
            a:
              target: "flow://A"
              progress_indicator_message: "Working"
              inputs: { email: string, tags: list[string] }
    """).actions
    assert [(given.name, given.type) for given in action.inputs] == [("email", "string"), ("tags", "list[string]")]
    assert (action.progress_message, action.description) == (None, None)


@pytest.mark.parametrize(
    ("settings", "resets"),
    [
        ("", True),
        ("  additional_parameter__reset_to_initial_node: False\n", False),
        ("  runtime:\n    reset_to_initial_node: False\n", False),
        ("  runtime:\n    reset_to_initial_node: True\n  additional_parameter__reset_to_initial_node: False\n", True),
    ],
)
def test_either_spelling_of_the_reset_setting_counts_and_runtime_wins(settings, resets):
    assert loaded(f'config:\n  agent_name: "a"\n{settings}{START}').reset_each_turn is resets


def test_blocks_for_salesforce_alone_are_accepted_and_their_names_not_resolved():
    script = parse("""
modality voice:
  voice_id: "v"
  speed: -0.5
  pronunciations:
    - grapheme: "SQL"
      phoneme: "sequel"
    - "plain"
    -
      nested: True
access:
  sharing_policy:
    - Account.OwnerId
language:
  default_locale: "en_US"
context:
  memory:
    enabled: True
model_config:
  params:
    anything: [1, 2]
connection slack:
  inputs:
    mood: string = "calm"
connection messaging:
  escalation_message: "One moment"
  reasoning:
    instructions: | Use {!@response_formats.card} and {!@inputs.mood}
    response_actions:
      card: @response_formats.card
  response_formats:
    card:
      inputs:
        title:
          type: list
            value: string
start_agent s:
  skills:
    k:
      target: "skill://K"
""")
    assert (script.diagnostics, script.agent.escalation) == ([], "One moment")


def test_the_classifier_model_makes_a_router_and_an_empty_system_text_overrides_nothing():
    topic = main_topic("""
        start_agent s:
          model_config:
            model: "model://sfdc_ai__DefaultEinsteinHyperClassifier"
          system:
            instructions: ""
    """)
    assert (topic.router, topic.system) == (True, None)


def test_a_hosted_node_loads_with_bindings_where_its_types_would_be():
    topic = main_topic("""
        variables:
          a: mutable number
        start_agent s:
          schema: "node://shop/v1"
          parameters:
            template:
              token: @variables.a
          actions:
            search:
              target: "flow://Search"
              inputs:
                token: @variables.a
    """)
    [given] = topic.actions[0].inputs
    assert (topic.hosted, given.type, given.default) == ("node://shop/v1", "number", A)


def test_a_connected_agent_keeps_its_bindings_and_its_procedure():
    [remote] = loaded("""
        connected_subagent remote:
          target: "agent://Remote"
          inputs:
            who: string = @variables.a
          after_response:
            transition to @topic.s
        variables:
          a: mutable string
        start_agent s:
    """).connected
    assert (remote.target, remote.inputs[0].default, remote.after_response[0].to) == ("agent://Remote", A, "s")


def test_markup_in_a_quoted_message_is_expanded_only_where_it_makes_sense():
    text = f'{DECLARATIONS}system:\n  instructions: "{{!$User.Name}} {{!@variables.a}} {{!@variables.z}} {{!"\n'
    assert loaded(text).instructions == ["{!$User.Name} ", A, " {!@variables.z} {!"]
    assert codes(text, "warning") == ["unexpanded"] * 3


def test_the_last_topic_of_a_name_wins():
    text = 'subagent a:\n  description: "first"\nsubagent a:\n  description: "last"\n'
    assert ([topic.description for topic in loaded(text).topics], codes(text, "warning")) == (["last"], ["duplicate"])


def test_a_subagent_may_share_the_start_topics_name():
    agent = loaded("""
        start_agent help:
          before_reasoning:
            transition to @subagent.help
        subagent help:
          after_reasoning:
            transition to @start_agent.help
    """)
    first, second = agent.topics
    assert (agent.start, first.before[0].to, second.after[0].to) == (first.name, second.name, first.name)
    assert first.name != second.name


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('developer_name: "shop"', 'agent_label: "Shop"'),
        ('developer_name: "shop"', 'developer_name: "shop"\n  agent_type: "AgentforceServiceAgent"'),
        ("flow://", "python://"),
        ("flow://", "placeholder://"),
        ("@MessagingSession", "@session"),
        ("linked string", "linked list[string]"),
        ("paid", "paid_"),
        ("total: mutable number = -1.5", "total: mutable integer = -1"),
        ('"Hello"', '"Hello {!@variables.total}"'),
        ('    error: "Sorry"\n', ""),
        ("start_agent desk", "subagent desk"),
        (
            "  actions:\n    get",
            '  model_config:\n    model: "sfdc_ai__DefaultEinsteinHyperClassifier"\n  actions:\n    get',
        ),
    ],
)
def test_a_rule_of_salesforces_platform_is_a_warning_and_only_where_there_is_a_config(old, new):
    text = SHOP.replace(old, new)
    assert (codes(text, "error"), codes(text, "warning")) == ([], ["platform-rule"])
    assert parse(text[text.index("system:") :]).diagnostics == []
