"""The guards on what a user says and on what they are told."""

import pytest

from turnstep.schemas import PythonBinding
from turnstep.steps import ActionFailed
from turnstep.testing import call, say


def mask(text: str) -> object:
    match text.split()[0]:
        case "Refuse":
            raise ActionFailed("ask_user", "Not here, please.")
        case "Break":
            raise ActionFailed("escalate", "Down.")
        case "Bare":
            return text.replace("4111", "[card]")
        case "False":
            return False
        case "Number":
            return {"text": 5}
    return {"text": text.replace("4111", "[card]")} if "4111" in text else {}


def guarded(desk, side, *answers, **rules):
    return desk.open(*answers, settings={side: "Mask"}, bindings={"Mask": PythonBinding(function=mask)}, **rules)


ERROR = "Sorry, something went wrong. Please try again."
CASES = [
    ("Card", None),
    ("Bare", None),
    ("Refuse", "Not here, please."),
    ("Break", ERROR),
    ("False", ERROR),
    ("Number", ERROR),
]


@pytest.mark.parametrize(("word", "reply"), CASES)
async def test_the_model_never_sees_what_the_input_guard_removed(desk, word, reply):
    async with guarded(desk, "input_guard") as chat:
        assert (await chat.send(f"{word} 4111")).reply == (reply or "Right.")
        await chat.send("Hello")
    assert ("4111" in str(desk.host.model.requests), "[card]" in desk.seen, "Hello" in desk.seen) == (
        False,
        not reply,
        True,
    )


@pytest.mark.parametrize(("word", "reply"), CASES)
async def test_the_user_and_then_the_model_see_a_reply_as_the_output_guard_left_it(desk, word, reply):
    async with guarded(desk, "output_guard", say(f"{word} 4111")) as chat:
        assert (await chat.send("Hello")).reply == (reply or f"{word} [card]")
        await chat.send("Again")
    assert "4111" not in desk.seen


async def test_messages_are_guarded_while_a_person_or_staff_have_the_conversation(desk):
    async with guarded(
        desk, "input_guard", call("person"), call("refund", amount=1), confirm=True, approver="staff"
    ) as chat:
        await chat.send("A person")
        assert (await chat.send("First 4111")).replies == []
        await chat.hand_back()
        asked = await chat.send("Refund")
        await chat.send("Second 4111")
        await chat.confirm(asked.confirmation.id)
    assert ("First [card]" in desk.seen, "Second [card]" in desk.seen, "4111" in desk.seen) == (True, True, False)


async def test_a_connected_agents_reply_is_guarded_and_a_question_is_not(desk):
    def shout(text: str) -> str:
        return text.upper()

    bindings = {"Shout": PythonBinding(function=shout), "Billing": PythonBinding(function=desk.billing, confirm=True)}
    async with desk.open(call("to_billing"), settings={"output_guard": "Shout"}, bindings=bindings) as chat:
        replies = [(await chat.send(text)).reply for text in ("My bill", "yes")]
    assert replies == ["Please confirm: Billing\nAnswer yes or no.", "YOU OWE 5."]
