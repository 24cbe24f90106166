"""An agent keeps the meaning that it was recorded with."""

import asyncio

from tests.hosting import hosting
from tests.promises.test_stored import replay
from tests.scripting import loaded
from tests.workflows.turn.test_callbacks import GRADED, script
from turnstep.schemas import Agent, Config, PythonBinding
from turnstep.schemas.bundle import Bundle
from turnstep.testing import call, say

LINES = ["run @actions.log", "  with item = ...", *GRADED]


def as_released(value):
    """Data less what the first release did not write."""
    if isinstance(value, list):
        return list(map(as_released, value))
    if not isinstance(value, dict):
        return value
    added = {"run": "asked", "transition": "replaces"}.get(value.get("kind"))
    return {key: as_released(inner) for key, inner in value.items() if key != added}


def shop(logged, **terms):
    def place(item: str = "", count: int = 1) -> dict:
        return {"score": 95}

    def log(item: int = 0) -> None:
        logged.append(item)

    return Config(
        bindings={"place": PythonBinding(function=place, **terms), "log": PythonBinding(function=log, **terms)}
    )


async def test_an_open_conversation_keeps_its_rules_across_runs_until_it_is_upgraded(temporal, queue):
    agent, logged = loaded(script(*LINES)), []
    released = Agent.model_validate(as_released(agent.model_dump()))
    assert Bundle.unpack(Bundle(agent=released).pack()).format == 1
    async with hosting(temporal, queue, released, config=shop(logged), max_turns_per_run=1) as host:
        await (chat := host.conversation()).open()
    answers = [call("order"), say("One.")] * 2 + [call("order", log_item=7), say("Two.")]
    async with hosting(temporal, queue, agent, answers, config=shop(logged)) as host:
        chat = host.conversation(chat.id)
        topics = [(await chat.send("Buy")).topic for _ in range(2)]
        await chat.upgrade()
        topics.append((await chat.send("Buy")).topic)
        runs = await host.runs(chat)
    assert (topics, logged, len(runs) > 2) == (["one", "one", "two"], [0, 0, 7], True)
    await replay(runs[0])


async def test_callbacks_that_wait_for_a_background_action_keep_what_the_tool_was_given(temporal, queue):
    lines = ["set @variables.a = @inputs.item", "run @actions.log", "  with item = 1", "  transition to @subagent.one"]
    lines += ["  run @actions.log", "    with item = ...", "  if True:", "    transition to @subagent.two"]
    logged = []
    config = shop(logged, background=True)
    async with hosting(temporal, queue, loaded(script(*lines)), lambda _: say("Right."), config=config) as host:
        host.model.script(call("order", item="tent", log_item=7))
        await (chat := host.conversation()).send("Buy")
        async with asyncio.timeout(60):
            while (state := await chat.state()).turns < 4 or state.background:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
    assert (logged, state.variables["a"], state.topic) == ([1, 7], "tent", "two")
