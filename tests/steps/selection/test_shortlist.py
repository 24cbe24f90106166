import json

import pytest

from tests.steps.stepping import HOLD, TRACK, TRACKED, acted, agent, custom, stepping, user
from turnstep.steps.selection import InvalidRequest
from turnstep.testing import say

FILLER = [custom(f"report_{number}", "reports", description="Print a report of the sales.") for number in range(1000)]
LOCATE = TRACK | {"description": "Locate a parcel."}


async def offered(history, actions, size=1):
    async with stepping() as step:
        await step(say("ok"), history=history, custom_actions=actions, shortlist=size)
        return [tool["function"]["name"] for tool in step.sent["tools"]]


async def test_a_thousand_actions_fit_and_the_output_stays_small():
    async with stepping() as step:
        asked = {"history": [user("Locate P123")], "custom_actions": [*FILLER, LOCATE]}
        with pytest.raises(InvalidRequest, match="set the option shortlist"):
            await step(**asked)
        selection = await step(TRACKED, **asked, shortlist=20)
    assert len(step.sent["tools"]) == 20 and selection.action_id == "track"
    assert (selection.shortlist.offered[0], selection.shortlist.left_out) == ("parcels.track", 981)
    assert selection.shortlist.runners_up == [f"reports.report_{number}" for number in range(19, 24)]
    assert len(json.dumps(selection.shortlist.model_dump())) < 1024


async def test_a_catalogue_that_fits_is_offered_whole():
    async with stepping() as step:
        assert (await step(say("ok"), shortlist=2)).shortlist is None
    assert len(step.sent["tools"]) == 2


@pytest.mark.parametrize(
    ("message", "wanted"),
    [
        ("Cancelling my subscriptions", custom("cancelSubscription", description="")),
        ("I MOVED HOUSE", custom("edit", description="Update it.", examples=["We are moving house"])),
        ("Make it express", custom("ship", properties={"speed": {"enum": ["express", "standard"]}})),
        ("Ou\u0300 c\u0327a, l'e\u0301te\u0301?", custom("season", description="Été")),
        ("返品したいです", custom("send_back", description="商品を返品する")),
    ],
)
async def test_names_descriptions_examples_and_parameters_all_match(message, wanted):
    assert await offered([user(message)], [*FILLER[:5], wanted]) == [wanted["action_id"]]


async def test_a_bare_answer_is_ranked_by_what_came_before_it():
    history = [user("Locate my parcel"), agent("What is its code?"), user("P123")]
    assert await offered(history, [*FILLER[:5], LOCATE]) == ["track"]


async def test_a_new_subject_outranks_an_old_one_however_many_actions_follow():
    history = [user("Print a report"), agent("Done."), user("Locate P123"), *[acted("wait")] * 8]
    assert await offered(history, [FILLER[0], LOCATE]) == ["track"]


async def test_the_catalogues_order_and_names_are_kept():
    twin = custom("track", "music", description="Play a song.")
    names = await offered([user("Locate the parcel, do not hold it")], [HOLD, twin, *FILLER[:5], LOCATE], size=2)
    assert names[0] == "hold" and names[1].startswith("track_")


async def test_a_disabled_action_takes_no_place_and_a_left_out_one_is_never_returned():
    async with stepping() as step:
        asked = {"history": [user("Hold it, and print a report")], "custom_actions": [LOCATE, HOLD, FILLER[0]]}
        selection = await step(TRACKED, say("ok"), **asked, shortlist=1, disabled_action_ids=["hold"])
    assert (selection.shortlist.offered, selection.is_reply, selection.repairs) == (["reports.report_0"], True, 1)


async def test_an_empty_history_gets_the_first_actions():
    assert await offered([], FILLER[:5], size=2) == ["report_0", "report_1"]
