"""An agent, and one case for it in each of Salesforce's formats."""

from turnstep.testing import call, say

SCRIPT = """\
config:
  developer_name: "locker"
variables:
  session: linked string
    source: @MessagingSession.Id
  language: linked string
    source: @MessagingSession.EndUserLanguage
  door: mutable number = 0
start_agent front:
  description: "Routes"
  reasoning:
    actions:
      go_parcels: @utils.transition to @subagent.parcels
      go_off: @utils.transition to @subagent.off_topic
      go_sales: @utils.transition to @connected_subagent.sales
      fetch_person: @utils.escalate
subagent parcels:
  description: "Parcels"
  actions:
    find_parcel:
      target: "flow://Find"
      inputs:
        code: string
      outputs:
        door: number
    audit:
      target: "flow://Audit"
    notify:
      target: "flow://Notify"
    open_door:
      target: "flow://Open"
      require_user_confirmation: True
  reasoning:
    actions:
      look_up: @actions.find_parcel
        set @variables.door = @outputs.door
        run @actions.audit
        run @actions.notify
      notify: @actions.notify
      unlock: @actions.open_door
subagent off_topic:
  description: "Anything else"
connected_subagent sales:
  description: "Sales"
  target: "agent://Sales_Agent"
"""
FOUND = [call("go_parcels"), call("look_up", code="A7"), say("It is behind door 12.")]
CHAT = [call("go_off"), say("I only know parcels.")]

OLD_YAML = """\
subjectType: AGENT
subjectName: locker
testCases:
  - utterance: Where's the café parcel?
    contextVariables: [{name: $Context.RoutableId, value: "007"}]
    conversationHistory:
      - {role: user, message: Hi}
      - {role: agent, message: Hello, topic: parcels}
    expectedTopic: parcels
    expectedActions: [go_parcels, find_parcel]
    expectedOutcome: |
      It names the door.
      It is polite.
    metrics: [coherence]
"""
NEW_YAML = """\
subjectType: AGENT
subjectName: locker
testCases:
  - inputs:
      - utterance: >-
          Where's the
          café parcel?
        contextVariables: [{name: RoutableId, value: 007}]
        conversationHistory:
          - {role: user, message: Hi}
          - {role: agent, message: Hello, topic: parcels}
    scorers:
      - {name: topic_sequence_match, expected: parcels}
      - {name: action_sequence_match, expected: "['go_parcels','find_parcel']"}
      - {name: bot_response_rating, expected: It names the door.}
      - {name: response_match, expected: It is polite.}
      - name: coherence
"""
XML = """\
<?xml version="1.0"?>
<{0} xmlns="http://soap.sforce.com/2006/04/metadata">
  <subjectName>locker</subjectName>
  <subjectType>AGENT</subjectType>
  <testCase>
    <{1}><expectedValue>parcels</expectedValue><name>{2}</name></{1}>
    <{1}><name>{3}</name><expectedValue>[&apos;go_parcels&apos;,
      "find_parcel"]
    </expectedValue></{1}>
    <{1}><name>{4}</name><expectedValue>It names the door.
It is polite.</expectedValue></{1}>
    <{1}><name>coherence</name></{1}>
    <inputs>
      <contextVariable><variableName>RoutableId</variableName><variableValue>007</variableValue></contextVariable>
      <conversationHistory><index>1</index><message>Hello</message><role>agent</role><topic>parcels</topic>
      </conversationHistory>
      <conversationHistory><index>0</index><message>Hi</message><role>user</role></conversationHistory>
      <utterance>Where&apos;s the café parcel?</utterance>
    </inputs>
    <number>1</number>
  </testCase>
</{0}>
"""
FORMATS = {
    "old.yaml": OLD_YAML,
    "new.yaml": NEW_YAML,
    "old.xml": XML.format(
        "AiEvaluationDefinition", "expectation", "topic_assertion", "actions_assertion", "output_validation"
    ),
    "new.xml": XML.format(
        "AiTestingDefinition", "scorer", "topic_sequence_match", "action_sequence_match", "bot_response_rating"
    ),
}
