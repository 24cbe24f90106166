"""What a replay finds after an edit, and that it finds nothing after none."""

import asyncio
import sys

import pytest

from tests.app.replay import store
from tests.app.replay.store import CONFIG, SCRIPT
from tests.hosting import hosting
from tests.people.office import AGENT, Office
from tests.polling import until
from tests.promises.test_language import LINES, as_released, shop
from tests.promises.test_stored import RELEASES, history_in
from tests.scripting import loaded
from tests.workflows.turn.test_callbacks import script as callbacks
from turnstep import agentscript
from turnstep.app.replay import playback, recording, sources
from turnstep.app.replay.candidate import Candidate
from turnstep.schemas import Agent, Config
from turnstep.schemas.statements import Set
from turnstep.steps import load_config
from turnstep.testing import call, delayed, raw, say, together

GATE = "        available when @variables.total > 0\n"
SET = "        set @variables.total = @outputs.total\n"


async def replayed(conversations, candidate):
    async with recording.reading() as read:
        return [await playback.play(name, await read(runs), candidate) for name, runs in conversations.items()]


@pytest.fixture
def found(recorded, tmp_path, monkeypatch):
    """The findings for the small order and the large one, after some replacements in the project."""

    async def after(*edits, kind="difference"):
        script, config = SCRIPT, CONFIG
        for old, new in zip(edits[::2], edits[1::2], strict=True):
            assert (script + config).count(old) == 1
            script, config = script.replace(old, new), config.replace(old, new)
        store.write_project(tmp_path, script, config)
        monkeypatch.chdir(tmp_path)
        ran = len(store.ran)
        played = await replayed(recorded, Candidate.load("store.agent"))
        assert ([each.turns for each in played], len(store.ran)) == ([[1, 2], [1, 2, 3]], ran)
        return [[(one.turn, str(one)) for one in each.findings if one.kind == kind] for each in played]

    return after


@pytest.mark.parametrize("edit", [(), ("config:\n", "# Every line moves.\n\nconfig:\n")])
async def test_a_script_that_means_the_same_shows_nothing(found, edit):
    assert await found(*edit) == await found(*edit, kind="wording") == [[], []]


async def test_a_gate_is_named_by_its_own_line(found):
    small, large = await found(GATE, GATE + "        available when @variables.total < 100\n")
    cause = "`refund` is now withheld by line 41: available when @variables.total < 100"
    assert (small, large) == ([], [(1, cause), (2, cause)])


async def test_a_gate_that_is_taken_away_is_found_though_the_tool_was_not_picked(found):
    assert await found(GATE, "") == [[(1, "`refund` is no longer withheld")]] * 2


async def test_a_difference_in_one_turn_does_not_spread_to_the_next(found):
    small, _ = await found(SET, SET.replace("@outputs.total", "@outputs.total - 1"))
    assert small == [(1, "`total` is now set to another value by line 38: 39, was 40")]


async def test_a_new_variable_keeps_its_value_from_turn_to_turn(found):
    variable = ("variables:\n", "variables:\n  seen: mutable boolean = False\n")
    lines = (SET, SET + "        set @variables.seen = True\n", GATE, GATE + "        available when @variables.seen\n")
    assert await found(*variable, *lines) == [[(1, "the new variable `seen` is set by line 40")]] * 2


@pytest.mark.parametrize(
    ("old", "new", "small", "large"),
    [
        (
            "amount = @variables.total",
            "amount = 5",
            *[(2, f"`refund` now gets another `amount`: 5, was {n}") for n in (40, 400)],
        ),
        ("reason = ...", 'reason = "none"', *[(2, '`refund` now gets another `reason`: "none", was "late"')] * 2),
        (
            "subagent.thanks",
            "subagent.survey",
            *[(n, "the turn would now enter `survey` by line 43, and not enter `thanks`") for n in (2, 3)],
        ),
        (
            "        transition to @subagent.thanks\n",
            "",
            *[(n, "the turn would now ask the model, and not enter `thanks`") for n in (2, 3)],
        ),
        ("> 100", "> 10", (2, "`refund` now needs a yes from the user"), None),
        ("> 100", "> 1000", None, (2, "`refund` no longer needs a yes")),
        (
            '> 100"',
            '> 100"\napprover = "staff"',
            None,
            (2, "`refund` now needs a yes from staff, and not from the user"),
        ),
        (
            '> 100"',
            '> 100"\ncheck = "LookUp"',
            *[
                (2, f"the turn would now call `LookUp`, and not {was}")
                for was in ("call `refund`", "ask for a yes to `refund`")
            ],
        ),
        (
            '"flow://Refund"',
            '"flow://Refund"\n      require_user_confirmation: True',
            (2, "`refund` now needs a yes from the user"),
            None,
        ),
        (
            '"flow://LookUp"',
            '"flow://Other"',
            *[(1, "`look_up` now goes to flow://Other, and not to flow://LookUp")] * 2,
        ),
        ("order: string", "order: boolean", *[(1, "`look_up` would now refuse its inputs: order: ")] * 2),
        (
            "order: string",
            "order: string\n        shop: string\n          is_required: True",
            *[(1, "the recorded pick of `look_up` no longer fits its parameters")] * 2,
        ),
        ('"EUR"', '"USD"', *[(1, '`currency` has another default: "USD", was "EUR"')] * 2),
        ('"Hello."', '"Hi."', *[(1, 'the welcome has changed: "Hi.", was "Hello."')] * 2),
    ],
)
async def test_an_edit_is_found_with_its_cause(found, old, new, small, large):
    for findings, wanted in zip(await found(old, new), (small, large), strict=True):
        begun = [(turn, text[: len(wanted[1])] if wanted else text) for turn, text in findings]
        assert begun == [wanted] * bool(wanted)


async def test_a_removed_tool_is_found_in_every_turn_and_hides_no_later_difference(found):
    small, _ = await found("      cancel: @actions.cancel\n", "", "> 100", "> 10")
    gone = "`cancel` is no longer a tool of `orders`"
    assert small == [(1, gone), (2, gone), (2, "`refund` now needs a yes from the user")]


async def test_a_new_requirement_withholds_a_tool(found):
    small, _ = await found('> 100"', '> 100"\nrequires = ["Cancel"]')
    assert small[-1] == (2, "`refund` is now withheld, as Cancel must succeed first")


async def test_a_new_guarded_input_is_judged_by_what_earlier_turns_read(found):
    small, _ = await found(
        "read_only = true", "read_only = true\nuntrusted = true", '> 100"', '> 100"\nguarded = ["reason"]'
    )
    assert small == [(2, "`refund` now needs a yes from the user")]


AGENT_TABLE = "[bindings.Cancel]"


@pytest.mark.parametrize(
    ("setting", "kind", "cause"),
    [
        ('yes_words = ["ja"]', "difference", (2, 'the user\'s answer no longer counts as a yes: "Yes"')),
        ("max_conversation_tokens = 70", "difference", (2, "the turn would now fail, and not ask for a yes")),
        (
            "confirm_seconds = 0.000001",
            "difference",
            (2, "the question for `refund` would now lapse before its answer"),
        ),
        ("max_history_events = 2", "wording", (1, "the setting max_history_events of `desk` has changed")),
    ],
)
async def test_a_changed_setting_is_found(found, setting, kind, cause):
    _, large = await found(AGENT_TABLE, f"[agent.store]\n{setting}\n{AGENT_TABLE}", kind=kind)
    assert cause in [(turn, text[: len(cause[1])]) for turn, text in large]


async def test_a_shorter_wait_that_every_answer_met_shows_nothing(found):
    assert await found(AGENT_TABLE, f"[agent.store]\nconfirm_seconds = 600\n{AGENT_TABLE}") == [[], []]


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
async def test_a_question_that_lapsed_is_found_once_it_may_wait_longer(release):
    config = load_config(RELEASES[0].parents[1] / "everything.toml")
    config.agent["everything"] = config.agent["everything"].model_copy(update={"confirm_seconds": 900})
    candidate = Candidate(agentscript.load(RELEASES[0].parents[1] / "everything.agent"), config)
    runs = [history_in(file) for file in sorted(release.glob("conversation.*"))]
    [played] = await replayed({"conversation": runs}, candidate)
    assert [each.cause for each in played.findings] == ["the question for `charge` would not have lapsed yet"]


async def test_a_result_that_no_longer_fits_its_outputs_is_found(found):
    [(turn, text)], _ = await found("        total: number", "        total: boolean")
    assert turn == 1 and text.startswith("the recorded result of `look_up` no longer fits its outputs: ")


async def test_an_mcp_tool_keeps_what_its_server_said_of_it(temporal, queue, tmp_path):
    server = RELEASES[0].parents[2] / "steps/actions/kinds/stock_server.py"
    binding = f'kind = "mcp"\ncommand = "{sys.executable}"\nargs = ["{server}"]\ntool = "level"'
    config = CONFIG.replace('kind = "python"\nfunction = "tests.app.replay.store:cancel"', binding)
    async with store.shop(temporal, queue, tmp_path, config=config) as host:
        runs = {"one": await host.runs(await store.buy(host, 40))}
    [played] = await replayed(runs, Candidate.load(str(tmp_path / "store.agent")))
    assert (played.turns, played.findings) == ([1, 2], [])


async def test_other_words_are_reported_apart(found):
    edits = ("Help with orders.", "Be brief.", "Finds an order", "Finds a purchase")
    assert await found(*edits) == [[], []]
    small, _ = await found(*edits, kind="wording")
    assert small[:2] == [
        (1, "the instructions of `orders` have changed"),
        (1, "the description of `look_up` has changed"),
    ]


async def test_with_no_configuration_the_bindings_stay_as_they_were_recorded(recorded):
    candidate = Candidate(loaded(SCRIPT), Config())
    assert [each.findings for each in await replayed(recorded, candidate)] == [[], []]
    assert candidate.as_recorded == {"flow://LookUp", "flow://Refund", "flow://Cancel"}


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
async def test_what_a_release_recorded_goes_the_same_way(release):
    files = [file for name in ("conversation", "cancelled", "idle", "left") for file in release.glob(f"{name}.*")]
    conversations, _ = sources.exported(files)
    here = release.parents[1]
    script, config = (here / "everything.agent").read_text(), load_config(here / "everything.toml")
    played = await replayed(conversations, Candidate(loaded(script), config))
    assert [one for each in played for one in each.findings if one.kind == "difference"] == []
    assert sum(len(each.turns) for each in played) > 20
    edited = await replayed(conversations, Candidate(loaded(script.replace("fare > 0", "fare > 13")), config))
    assert "`charge` is now withheld by line 50" in {one.cause for one in edited[0].findings}


async def test_a_script_is_read_as_the_release_that_recorded_it_read_it(temporal, queue, monkeypatch):
    agent, conversations = loaded(callbacks(*LINES)), {}
    for edition, hosted in [(1, Agent.model_validate(as_released(agent.model_dump()))), (2, agent)]:
        monkeypatch.setattr("turnstep.steps.hosting.agents.EDITION", edition)
        async with hosting(
            temporal, f"{queue}-{edition}", hosted, [call("order"), say("One.")], config=shop([])
        ) as host:
            turn = await (chat := host.conversation()).send("Buy")
            conversations[turn.topic] = await host.runs(chat)
    played = await replayed(conversations, Candidate(agent, shop([])))
    assert {each.id: each.findings for each in played} == {"one": [], "two": []}


@pytest.mark.parametrize("lean", [False, True])
async def test_turns_that_failed_waited_or_were_cut_short_go_the_same_way(temporal, queue, tmp_path, lean):
    async with store.shop(temporal, queue, tmp_path, lean=lean) as host:
        chat, script = await store.buy(host, 400), host.model.script
        script(call("to_orders"), together(call("look_up", order="x"), call("look_up", order="500")), say("Two."))
        await chat.send("Both")
        script(raw(401, {}))
        assert (await chat.send("Fail")).error
        for meanwhile in (lambda: chat.set_variables({"total": 0}), lambda: chat.announce("Wait."), chat.stop):
            await chat.set_variables({"total": 300})
            script(call("to_orders"), call("refund"))
            assert (await chat.send("Again")).confirmation
            await meanwhile()
            script(*[call("to_orders")] * (meanwhile == chat.stop), say("Well."))
            await chat.send("Yes")
        script(call("to_orders"), call("refund"))
        last = await chat.send("And again")
        [played] = await replayed({chat.id: await host.runs(chat)}, Candidate.load(str(tmp_path / "store.agent")))
        assert (played.findings, played.turns[-1]) == ([], last.number)

        asked = len(host.model.requests)
        script(delayed(1, say("Late.")), say("Late."))
        pending = asyncio.create_task(chat.send("Never mind"))
        await until(lambda: len(host.model.requests) > asked)
        [played] = await replayed({chat.id: await host.runs(chat)}, Candidate.load(str(tmp_path / "store.agent")))
        pending.cancel()
    assert played.findings == []


async def test_a_background_actions_callbacks_are_those_of_the_new_script(temporal, queue):
    office = Office(temporal, queue)
    async with office.open(call("export", month="May")) as chat:
        await chat.send("Export")
        office.may_end.set()
        await office.own_turns()
        runs = {chat.id: await office.host.runs(chat)}
    edited = AGENT.model_copy(deep=True)
    then = edited.topics[0].tools[0].then
    then[0] = Set(variable="link", value=then[1].branches[0].condition)
    same, other = [(await replayed(runs, Candidate(each, Config())))[0] for each in (AGENT, edited)]
    assert (same.turns, same.findings) == ([1, 2], [])
    assert [one.turn for one in other.findings] == [2]
