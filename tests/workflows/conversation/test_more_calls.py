"""An answer with several calls: reads run side by side, and no call is dropped in silence."""

import asyncio

import pytest

from tests.hosting import hosting
from tests.promises.test_stored import replay
from tests.scripting import loaded
from turnstep.schemas import Config, PythonBinding
from turnstep.testing import call, say, together

AGENT = loaded("""
config:
  developer_name: "desk"
variables:
  last: mutable string = ""
  tries: mutable number = 0
start_agent desk:
  description: "The desk"
  actions:
    look:
      target: "flow://look"
      inputs:
        code: string
      outputs:
        code: string
    peek:
      target: "flow://peek"
      inputs:
        code: string
    pay:
      target: "flow://pay"
      inputs:
        code: string
  reasoning:
    actions:
      look: @actions.look
        set @variables.last = @variables.last + @outputs.code
      guess: @actions.look
        available when @variables.tries < 2
        set @variables.tries = @variables.tries + 1
      settle: @actions.look
        run @actions.pay
          with code = "paid"
      lock: @actions.look
        transition to @subagent.other
      flag: @actions.look
        set @variables.last = @inputs.code
        transition to @subagent.third
      close: @actions.pay
        transition to @subagent.other
      forward: @actions.look
        run @actions.pay
          with code = ...
      peek: @actions.peek
      pay: @actions.pay
      leave: @utils.transition to @subagent.other
subagent other:
  description: "Elsewhere"
subagent third:
  description: "Further off"
""")


class Shop:
    """A look at `wait-…` ends only once three have begun, and the first to begin ends last."""

    def __init__(self):
        self.calls, self.barrier = [], asyncio.Barrier(3)

    async def look(self, code: str) -> dict:
        self.calls.append(code)
        if code.startswith("wait"):
            await self.barrier.wait()
            await asyncio.sleep(0.2 * (code == "wait-1"))
        return {"code": code}

    def config(self):
        terms = {"look": {"read_only": True}, "peek": {"read_only": True, "confirm": True}, "pay": {}}
        return Config(bindings={name: PythonBinding(function=self.look, **each) for name, each in terms.items()})


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
async def host(temporal, queue, shop):
    async with hosting(temporal, queue, AGENT, lambda _: say("Done."), config=shop.config()) as host:
        yield host


def failures(turn):
    return [entry.failure.message for entry in turn.trace if entry.kind == "ran" and entry.failure]


def selected(turn):
    return next(entry for entry in turn.trace if entry.kind == "selected")


async def test_reads_run_at_once_and_are_told_and_stored_in_the_models_order(host):
    host.model.script(together(*(call("look", code=f"wait-{number}") for number in (1, 2, 3))))
    turn = await (chat := host.conversation()).send("hi")
    results = [message["content"] for message in host.model.requests[-1]["messages"] if message["role"] == "tool"]
    assert results == [f'{{"code":"wait-{number}"}}' for number in (1, 2, 3)]
    assert (turn.variables["last"], len(turn.actions), len(host.model.requests)) == ("wait-1wait-2wait-3", 3, 2)
    await replay(*await host.runs(chat))


async def test_a_further_write_an_invalid_call_and_a_repeat_do_not_run_and_the_trace_says_so(host, shop):
    calls = [("pay", "a"), ("pay", "b"), ("look", "c"), ("look", 7), ("nothing", "e"), ("look", "c")]
    host.model.script(together(*(call(name, code=code) for name, code in calls)))
    entry = selected(await host.conversation().send("hi"))
    assert shop.calls == ["a", "c"]
    assert [(more.name, more.not_run) for more in entry.more_calls] == [("pay", "it is not read-only"), ("look", None)]
    invalid, unknown, repeat = entry.dropped_calls
    assert ("7 is not of type" in invalid, "no tool" in unknown, "call 6: it repeats" in repeat) == (True,) * 3


async def test_many_calls_at_once_cannot_get_round_a_gate_that_counts_them(host, shop):
    host.model.script(together(*(call("guess", code=str(number)) for number in range(5))))
    turn = await host.conversation().send("hi")
    assert (shop.calls, turn.variables["tries"], len(selected(turn).more_calls)) == (["0", "1"], 2, 4)
    assert failures(turn) == ["Not run: available when @variables.tries < 2"] * 3


@pytest.mark.parametrize(
    ("tools", "calls", "topic", "last"),
    [
        ("lock settle look", "lock look paid settle", "other", "look"),
        ("lock flag", "flag lock", "third", "flag"),
        ("flag settle lock", "flag lock paid settle", "other", "flag"),
        ("close look", "close", "other", ""),
    ],
)
async def test_a_move_waits_for_a_batch_of_reads_and_the_last_wins(host, shop, tools, calls, topic, last):
    host.model.script(together(*(call(name, code=name) for name in tools.split())))
    turn = await host.conversation().send("hi")
    assert (sorted(shop.calls), turn.topic, turn.variables["last"]) == (calls.split(), topic, last)
    assert failures(turn) == ["Not run: the turn moved to other"] * (calls == "close")


async def test_a_read_waits_for_a_run_in_the_callbacks_before_it_which_takes_its_own_values(host, shop):
    host.model.script(together(call("look", code="a"), call("forward", code="b"), call("look", code="c")))
    await host.conversation().send("hi")
    assert (sorted(shop.calls[:2]), shop.calls[2:]) == (["a", "b"], ["b", "c"])


async def test_reads_that_need_a_yes_are_asked_about_one_at_a_time(host, shop):
    host.model.script(together(call("look", code="a"), call("peek", code="b"), call("peek", code="c")))
    chat = host.conversation()
    turns = [await chat.send(text) for text in ("hi", "no", "yes")]
    assert [turn.confirmation and turn.confirmation.parameters["code"] for turn in turns] == ["b", "c", None]
    assert shop.calls == ["a", "c"]


async def test_a_binding_that_has_gained_a_rule_does_not_run_beside_others(temporal, queue, shop):
    async with hosting(temporal, queue, AGENT, config=shop.config()) as host:
        await (chat := host.conversation()).open()
    config = Config(bindings=shop.config().bindings | {"look": shop.config().bindings["peek"]})
    answers = [together(call("look", code="a"), call("look", code="b")), say("Done.")]
    async with hosting(temporal, queue, AGENT, answers, config=config):
        turn = await chat.send("hi")
    assert (shop.calls, failures(turn)) == ([], ["look did not start. Call it on its own."] * 2)


async def test_reads_after_a_move_or_past_the_limit_are_left(host, shop):
    host.model.script(together(call("leave"), call("look", code="a")))
    [more] = selected(await host.conversation().send("hi")).more_calls
    assert (shop.calls, more.not_run) == ([], "the first call leaves the topic")
    host.model.script(together(*(call("look", code=str(number)) for number in range(2000))))
    entry = selected(await host.conversation().send("hi"))
    assert (len(shop.calls), entry.more_calls[-1].not_run) == (16, "only 15 further reads run")
    assert entry.dropped_calls[0].endswith("to 2000: there is no room for them")
