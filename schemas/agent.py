"""An agent: what a script compiles to, and what Python declares directly."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from turnstep.schemas.expressions import Expression, Template
from turnstep.schemas.frozen import Frozen, added
from turnstep.schemas.names import suggestion
from turnstep.schemas.statements import Placed, Run, Statement, Transition, walk

DEFAULT_ESCALATION = "I am passing you on to a person, who will answer here."
CONTEXT = "$Context."
_CONTEXT_FIELDS = {
    "RoutableId": "MessagingSession.Id",
    "EndUserId": "MessagingEndUserId",
    "VoiceCallId": "VoiceCall.Id",
}
DEFAULT_ERROR = "Sorry, something went wrong. Please try again."


class UseAction(Frozen):
    """Run one of the topic's actions."""

    kind: Literal["action"] = "action"
    action: str
    bound: dict[str, Expression] = {}
    """`with name=expression`: inputs that the model never sees."""
    asked: list[str] = []
    """`with name=...`: inputs that the model fills, even if they have a default."""


class SetVariables(Frozen):
    """Store what the model supplies for `asked`. Values from expressions are `Set`s in the tool's `then`."""

    kind: Literal["set_variables"] = "set_variables"
    asked: list[str] = []


class Delegate(Frozen):
    """Run another topic, or call a connected agent, and come back with its reply."""

    kind: Literal["delegate"] = "delegate"
    to: str
    bound: dict[str, Expression] = {}
    """For a connected agent, as in `UseAction`."""
    asked: list[str] = []


class Escalate(Frozen):
    """Hand the conversation to a person."""

    kind: Literal["escalate"] = "escalate"


class EndSession(Frozen):
    """End the conversation."""

    kind: Literal["end_session"] = "end_session"


class CancelCollect(Frozen):
    """Stop asking for the variables that the topic collects."""

    kind: Literal["cancel_collect"] = "cancel_collect"


class Gate(Frozen):
    """One `available when` line."""

    condition: Expression
    text: str
    """The condition as it was written, for the trace."""


class Tool(Placed):
    """An action, a move or a utility, under the name and description that the model sees."""

    name: str
    does: Annotated[
        UseAction | Transition | SetVariables | Delegate | Escalate | EndSession | CancelCollect,
        Field(discriminator="kind"),
    ]
    description: str | None = None
    """Unset, it is that of the action or topic behind the tool."""
    examples: list[str] = []
    gates: list[Gate] = []
    """The tool is offered only while all of them hold."""
    then: list[Statement] = []
    """Run in this order once the tool has succeeded. A transition here takes effect after the last of them."""


class Variable(Placed):
    """A value that all topics share for the whole conversation."""

    name: str
    type: str = "string"
    """As Agent Script spells it: `number`, `date`, `list[object]`."""
    mode: Literal["mutable", "constant", "linked"] = "mutable"
    default: Any = None
    description: str | None = None
    external: bool = False
    source: str | None = added(None)
    """The field that Salesforce fills a linked one from, such as `MessagingSession.Id`."""


def named_in_context(variables: Sequence[Variable], name: str) -> list[Variable]:
    """What Salesforce's `$Context.NAME` means: the one of that name, or else those with it as their source."""
    name = name.removeprefix(CONTEXT)
    field = _CONTEXT_FIELDS.get(name, name)
    linked = [each for each in variables if f".{each.source or ''}".removesuffix("__c").endswith(f".{field}")]
    return [each for each in variables if each.name == name] or (linked if name else [])


class Input(Placed):
    name: str
    type: str = "string"
    description: str | None = None
    required: bool | None = None
    """Unset, the model may fill the input even where no `with` names it. If False, only where one does."""
    default: Expression | None = None


class Output(Placed):
    name: str
    type: str = "string"
    description: str | None = None
    hidden: bool = False
    """Statements can read it, and the model cannot."""


class Action(Placed):
    """One operation, run by whatever is bound to its target."""

    name: str
    target: str = Field(default_factory=lambda fields: fields.get("name", ""))
    """The name of its binding, with or without a scheme. Unset, it is the action's own name."""
    description: str | None = None
    """Unset, it is the binding's, or else the name made readable."""
    inputs: list[Input] | None = None
    """Unset, they are the binding's own."""
    outputs: list[Output] = []
    confirm: bool = False
    progress_message: str | None = None


class ConnectedAgent(Action):
    """An agent that runs elsewhere, and is bound as an action is."""

    after_response: list[Statement] = []
    may_escalate: bool = added(False, format=2)
    """A result whose `escalated` is true escalates this conversation, which is the one that the user is in."""


class Topic(Placed):
    """One job of an agent, with the instructions and tools for it."""

    name: str
    description: str = ""
    examples: list[str] = []
    """Things a user might say that belong here."""
    system: Template | None = None
    """Replaces the agent's instructions in this topic."""
    instructions: str | list[Statement] = []
    actions: list[Action] = []
    tools: list[Tool] | None = None
    """Unset, each action is a tool under its own name."""
    before: list[Statement] = []
    after: list[Statement] = []
    router: bool = False
    """The model must pick a tool here, and cannot reply."""
    hosted: str | None = None
    """The `schema` of a node that only Salesforce can run."""

    def statements(self) -> list[Statement]:
        """Every statement in the topic, nested ones and those of its tools included."""
        instructions = [] if isinstance(self.instructions, str) else self.instructions
        callbacks = [statement for tool in self.tools or [] for statement in tool.then]
        return walk([*self.before, *instructions, *callbacks, *self.after])


class Agent(Placed):
    """Topics, and what they share."""

    name: str
    instructions: Template = ""
    topics: list[Topic]
    start: str | None = None
    """The topic where a turn begins. Unset, the Agent Router picks one."""
    reset_each_turn: bool = True
    """If False, a turn begins where the last one ended."""
    variables: list[Variable] = []
    connected: list[ConnectedAgent] = []
    welcome: Template = ""
    error: Template = DEFAULT_ERROR
    escalation: Template = ""

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        if faults := list(self._dangling_names()):
            raise ValueError("; ".join(faults))
        return self

    def _dangling_names(self) -> Iterator[str]:
        places = {topic.name for topic in self.topics} | {agent.name for agent in self.connected}
        if not self.topics:
            yield "an agent needs a topic"
        if len({topic.name for topic in self.topics}) < len(self.topics):
            yield "two topics share a name"
        if self.start is not None and self.start not in places:
            yield f'no topic "{self.start}" to start in{suggestion(self.start, places)}'
        for topic in self.topics:
            actions = {action.name for action in topic.actions}
            for use in [*topic.statements(), *(tool.does for tool in topic.tools or [])]:
                match use:
                    case Run(action=name) | UseAction(action=name) if name not in actions:
                        yield f'no action "{name}" in topic "{topic.name}"{suggestion(name, actions)}'
                    case Transition(to=name) | Delegate(to=name) if name not in places:
                        yield f'topic "{topic.name}" leads to "{name}", which is no topic{suggestion(name, places)}'


def actions_of(agent: Agent) -> list[Action]:
    return [*(action for topic in agent.topics for action in topic.actions), *agent.connected]


def tools_of(topic: Topic) -> list[Tool]:
    own = [Tool(name=action.name, does=UseAction(action=action.name), at=action.at) for action in topic.actions]
    return own if topic.tools is None else topic.tools
