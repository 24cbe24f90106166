from tests.app.server.agent_api.shop import RAN, refused, said
from turnstep.testing import call, say

ASKED = [("Confirm", "Pay it?")]


async def test_a_reply_approves_and_a_cancel_declines_each_its_own_question(site, session):
    site.model.script(call("pay", payee="SECRET"), call("pay", payee="Cy"), call("pay", payee="Di"), say("Left."))
    reply = await session.ask()
    assert ("SECRET" in str(reply), reply["reply"][0]["type"]) == (False, "copilotActionInput/pay")
    first, again = [await session.send(sequenceId=10, **reply) for _ in range(2)]
    assert (said(first), first.json()) == (ASKED, again.json())
    assert "not waiting" in refused(await session.send(sequenceId=11, **reply))[1]
    assert "another message" in refused(await session.send(sequenceId=10, **reply | {"type": "Cancel"}))[1]

    cancel = {"type": "Cancel", "text": None, "inReplyToMessageId": first.json()["messages"][0]["id"]}
    assert [said(await session.send(sequenceId=12, **cancel)) for _ in range(2)] == [ASKED] * 2
    assert "another message" in refused(await session.send(sequenceId=12, **reply | cancel | {"type": "Reply"}))[1]
    streamed = [each async for each in session.stream(None, sequenceId=13, type="Cancel")]
    assert (streamed[-2][1]["message"], RAN) == ("Left.", ["SECRET"])


async def test_a_reply_that_is_edited_or_empty_approves_nothing(site, session):
    site.model.script(call("pay", payee="Bo"), say("Paid."))
    reply = await session.ask()
    edited = [reply["reply"][0] | {"value": {"payee": "Cy"}}]
    for change in ({"reply": edited}, {"reply": []}, {"inReplyToMessageId": None}, {"inReplyToMessageId": "other"}):
        assert (await session.send(**reply | change)).status_code == 400
    assert RAN == []
    assert (said(await session.send(**reply)), RAN) == ([("Inform", "Paid.")], ["Bo"])


async def test_a_yes_that_is_repeated_or_late_does_not_approve_the_next_question(site, session):
    site.model.script(call("pay", payee="Bo"), call("pay", payee="Cy"))
    assert said(await session.send("pay", sequenceId=1)) == ASKED
    assert [said(await session.send("yes", sequenceId=5)) for _ in range(2)] == [ASKED] * 2
    assert (await session.staff())["confirmation"]["parameters"] == {"payee": "Cy"}
    assert said(await session.send("yes", sequenceId=4)) == [("Inform", "re yes")]
    assert RAN == ["Bo"]


async def test_nothing_from_a_client_answers_a_question_for_staff_or_one_that_it_was_not_shown(site, session):
    site.model.script(call("refund"), call("pay", payee="Bo"))
    [(kind, waiting)] = said(await session.send("refund"))
    assert (kind, "SECRET" in waiting) == ("Inform", False)
    asked = (await session.staff())["confirmation"]
    named = {"inReplyToMessageId": asked["id"]}
    items = [{"type": "copilotActionInput/refund", "value": {"question": asked["question"]}}]
    for answer in ({"type": "Reply", "reply": items, **named}, {"type": "Cancel", **named}, {"type": "Cancel"}):
        assert "not waiting for the user" in refused(await session.send(None, **answer))[1]
    assert said(await session.send("yes", **named)) == said(await session.send("no")) == [("Inform", waiting)]
    assert (RAN, (await session.staff())["confirmation"]) == ([], asked)

    assert (await session.staff("POST", f"/confirmations/{asked['id']}", approved=True))["replies"] == ["Pay it?"]
    assert (said(await session.send("yes")), RAN) == ([("Inform", "re yes")], ["refund"])
