"""One turn, from the user's message to the last reply.

    enter a topic ─▶ before ─▶ resolve instructions ─▶ gate and select ─▶ reply ─▶ after
         ▲                            ▲                       │
         └──────── transition ────────┴──── callbacks ◀─── use a tool

A transition at any point enters its topic in the same turn. Nothing here knows Temporal or a model: see `Effects`.
"""

from collections.abc import Callable
from typing import Any, assert_never

from turnstep.schemas import limits
from turnstep.schemas.agent import DEFAULT_ERROR, Action, ConnectedAgent
from turnstep.schemas.conversation import Memory, Status
from turnstep.schemas.events import ActionEvent, AgentMessage, UserMessage
from turnstep.schemas.expressions import Template
from turnstep.schemas.frozen import size_of
from turnstep.schemas.selection import Selection
from turnstep.schemas.statements import Transition
from turnstep.schemas.tools import CancelCollect, Delegate, EndSession, Escalate, SetVariables, UseAction
from turnstep.schemas.trace import Entered
from turnstep.workflows.turn import variables
from turnstep.workflows.turn.effects import Effects, Superseded, TurnFailed
from turnstep.workflows.turn.expressions import EvaluationError, render, show
from turnstep.workflows.turn.invoke import Caller, arguments
from turnstep.workflows.turn.program import Program, ReadyTool, ReadyTopic
from turnstep.workflows.turn.report import REPLIES_BYTES, Report, clip
from turnstep.workflows.turn.selection import Chooser
from turnstep.workflows.turn.statements import Procedure, located

Say = Callable[[AgentMessage], None]


class _Leave(Exception):
    """The agent's part is over, at whatever depth of delegation."""

    def __init__(self, status: Status) -> None:
        self.status = status


class Turn:
    def __init__(self, program: Program, memory: Memory, report: Report, effects: Effects) -> None:
        self.program, self.memory, self.report = program, memory, report
        self.caller = Caller(program, memory, report, effects)
        self.chooser = Chooser(program, memory, report, effects)
        self.model_calls = self.transitions = self.depth = 0
        self.cancelled_collects: set[str] = set()

    async def take(self, text: str) -> None:
        """Answer a message. Whatever goes wrong, the user gets a reply and the next turn can run."""
        memory, agent = self.memory, self.program.agent
        memory.history.append(UserMessage(text=text))
        memory.user_input = text
        try:
            await self.visit(self.first_topic(), self.say)
        except _Leave as leave:
            memory.status = leave.status
            if leave.status == "escalated":
                self.announce(fixed_message(agent.escalation, memory))
        except Superseded:
            pass
        except Exception as error:
            self.report.error = clip(
                str(error) if isinstance(error, TurnFailed) else f"{type(error).__name__}: {error}"
            )
            self.announce(fixed_message(agent.error, memory) or DEFAULT_ERROR)
        memory.failed_turns = memory.failed_turns + 1 if self.report.error else 0

    def first_topic(self) -> str:
        memory = self.memory
        if memory.failed_turns >= 2:  # a topic that keeps failing must not hold the conversation
            memory.collecting = None
        elif memory.collecting and memory.variables.get(memory.collecting[1]) is None:
            return memory.collecting[0]
        elif memory.topic and not self.program.agent.reset_each_turn:
            return memory.topic
        return self.program.start

    async def visit(self, name: str, say: Say) -> None:
        """Run a topic, then each topic that it leads to."""
        while True:
            self.enter(name)
            if ready := self.program.topics.get(name):
                moved = await Procedure(self.caller, ready).run(ready.topic.before) or await self.reason(ready, say)
            else:
                moved = await self.hand_over(self.program.connected[name], say)
            if not moved:
                return
            self.transitions += 1
            self.within("max_transitions", self.transitions, self.program.settings.max_transitions)
            name = moved

    async def reason(self, ready: ReadyTopic, say: Say) -> str | None:
        """Resolve, gate, pick and act, until the model replies or the topic is left. Return where to go next."""
        while True:
            instructions = Procedure(self.caller, ready)
            if moved := await instructions.run(ready.instructions):
                return moved
            prompt = instructions.text(ask=self.keep_collecting(ready.topic.name, instructions))
            self.model_calls += 1
            self.within("max_model_calls", self.model_calls, self.program.settings.max_model_calls)
            selection, offer = await self.chooser.choose(ready, prompt)
            if offer is None:
                say(AgentMessage(text=selection.text, opaque=selection.opaque))
                return await Procedure(self.caller, ready).run(ready.topic.after)
            with located(offer.tool, f'tool "{offer.tool.name}"'):
                if moved := await self.use(ready, offer, selection):
                    return moved

    async def use(self, ready: ReadyTopic, offer: ReadyTool, selection: Selection) -> str | None:
        """Run a tool and its callbacks, and tell the model the result. Return where to go next, if anywhere."""
        tool, topic, picked = offer.tool, ready.topic.name, selection.parameters
        event = ActionEvent(module_id=topic, action_id=tool.name, parameters=picked, opaque=selection.opaque)
        callbacks = Procedure(self.caller, ready, in_tool=True)
        if offer.action and isinstance(tool.does, UseAction | Delegate):
            parameters = arguments(offer.action, tool.does.bound, callbacks.scope, picked)
            if not await self.caller.permitted(offer.action, parameters, event):
                return None
            self.report.used(tool.name, topic, parameters)
            outcome = await self.caller.call(offer.action, tool.name, parameters)
            self.tell(event, result=_visible(offer.action, outcome.result), failure=outcome.failure)
            if outcome.failure:
                return None
            callbacks.outputs = outcome.result
            afterwards = offer.action.after_response if isinstance(offer.action, ConnectedAgent) else []
            return await callbacks.run([*tool.then, *afterwards])

        self.report.used(tool.name, topic, picked)
        match tool.does:
            case Transition(to=destination):
                # Routing recurs in every turn and would crowd the window. Other moves are shown, against loops.
                if topic != self.program.start:
                    self.tell(event, result=f"Moved to {destination}. The user's message is still to be answered.")
                callbacks.moved = destination
            case SetVariables():
                for name, value in picked.items():
                    callbacks.assign(name, value)
                self.tell(event, result="Stored.")
            case CancelCollect():
                self.cancelled_collects.add(topic)
                self.tell(event, result="Cancelled.")
            case Delegate(to=other):
                self.tell(event, result=await self.delegate(other, back_to=topic))
            case Escalate() | EndSession():
                escalating = isinstance(tool.does, Escalate)
                self.tell(event, result="Handed to a person." if escalating else "Ended.")
                await callbacks.run(tool.then)
                raise _Leave("escalated" if escalating else "ended")
            case UseAction():
                raise AssertionError("an offer for an action always holds it")
            case _:
                assert_never(tool.does)
        return await callbacks.run(tool.then)

    async def delegate(self, name: str, back_to: str) -> str:
        """Run another topic as a call. Its replies go to the caller, not to the user."""
        replies: list[AgentMessage] = []
        self.depth += 1
        self.within("delegation depth", self.depth, limits.DELEGATION_DEPTH)
        try:
            await self.visit(name, replies.append)
        finally:
            self.depth -= 1
            self.enter(back_to)
        return "\n\n".join(reply.text for reply in replies)

    async def hand_over(self, agent: ConnectedAgent, say: Say) -> str | None:
        """Let a connected agent answer the user."""
        after = Procedure(self.caller, None)
        with located(agent, f'connected agent "{agent.name}"'):
            outcome = await self.caller.call(agent, agent.name, arguments(agent, {}, after.scope, {}))
        if outcome.failure:
            raise TurnFailed(f'connected agent "{agent.name}" failed: {outcome.failure.message}')
        after.outputs = result = outcome.result
        say(AgentMessage(text=show(result.get("text", result) if isinstance(result, dict) else result)))
        return await after.run(agent.after_response)

    def keep_collecting(self, topic: str, instructions: Procedure) -> bool:
        """Whether this topic still has a variable to ask for. If so, the next turn starts here."""
        if instructions.missing and topic not in self.cancelled_collects:
            self.memory.collecting = (topic, instructions.missing.variable)
            return True
        if self.memory.collecting and self.memory.collecting[0] == topic:
            self.memory.collecting = None
        return False

    def enter(self, topic: str) -> None:
        self.memory.topic = topic
        self.report.note(Entered(topic=topic))

    def tell(self, event: ActionEvent, **outcome: Any) -> None:
        self.memory.history.append(event.model_copy(update=outcome))

    def say(self, message: AgentMessage) -> None:
        self.within("reply size", size_of([*self.report.replies, message.text]), REPLIES_BYTES)
        self.memory.history.append(message)
        self.report.replies.append(message.text)

    def announce(self, text: str) -> None:
        if text:
            self.memory.history.append(AgentMessage(text=text))
            self.report.replies.append(text)

    def within(self, name: str, amount: int, limit: int) -> None:
        if amount > limit:
            raise TurnFailed(f'the turn passed its limit of {limit} ({name}) in topic "{self.memory.topic}"')


def fixed_message(template: Template, memory: Memory) -> str:
    """A welcome, error or escalation message, or nothing. This cannot fail, since it is how failures are told."""
    try:
        return str(clip(render(template, variables.scope(memory)), limits.MESSAGE_CHARACTERS))
    except EvaluationError:
        return ""


def _visible(action: Action, result: Any) -> Any:
    hidden = {output.name for output in action.outputs if output.hidden}
    return {name: value for name, value in result.items() if name not in hidden} if isinstance(result, dict) else result
