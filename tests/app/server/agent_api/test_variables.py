import pytest

from tests.app.server.agent_api.shop import refused, said, variables


def typed(name, kind, value):
    return {"name": name, "type": kind, "value": value}


async def test_variables_of_every_type_arrive_as_the_script_declares_them(client):
    city = typed("city", "Text", "Oslo")
    given = [
        typed("$Context.RoutableId", "Ref", "0Mw1"),
        typed("$Context.EndUserLanguage", "Text", "nb"),
        typed("$Context.NotInTheScript", "Text", "skipped"),
        typed("$Context.verified", "Boolean", True),
        typed("receipt", "DateTime", "2026-03-31T14:30:00Z"),
        typed("day", "Date", "2026-03-31"),
        typed("budget", "Money", "USD 12.50"),
        typed("gift", "Boolean", True),
        typed("address", "Object", [city, typed("more", "Object", [typed("floor", "Number", 3)])]),
        typed("sizes", "List", [{"type": "Number", "value": 38}, 39, {"type": "Money", "value": "40.50"}]),
        typed("extra", "Json", {"as": [city]}),
    ]
    said(await client.start(variables=given))
    assert (await client.staff())["variables"] == {
        "customer": None,
        "RoutableId": "0Mw1",
        "CallId": None,
        "language": "nb",
        "verified": False,
        "receipt": "2026-03-31T14:30:00Z",
        "day": "2026-03-31",
        "budget": 12.5,
        "gift": True,
        "address": {"city": "Oslo", "more": {"floor": 3}},
        "sizes": [38, 39, 40.5],
        "extra": {"as": [city]},
    }


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"verified": "true"}, 'visibility: "External"'),
        ({"$application": {"verified": True}}, "no variable"),
        ({"reciept": "x"}, 'did you mean "receipt"'),
        ({"$Context.Id": "x"}, '"$Context.RoutableId" or "$Context.CallId"'),
        ({"day": "soon"}, "a date of the calendar"),
    ],
)
async def test_a_variable_that_an_application_may_not_set_is_refused(session, values, cause):
    for response in (await session.send(variables=variables(values)), await session.start(variables=variables(values))):
        assert (response.status_code, cause in response.json()["message"]) == (400, True), response.text
    assert (await session.staff())["turns"] == 0


async def test_the_context_is_fixed_for_a_session_except_for_its_language(session):
    changed = await session.send(sequenceId=1, variables=variables({"gift": "True", "$Context.Name": "Bo"}))
    assert "is fixed for the session" in refused(changed)[1]
    assert (await session.staff())["variables"]["gift"] is None
    allowed = {"gift": "True", "$Context.Name": "Ada", "$Context.EndUserLanguage": "fr"}
    said(await session.send(sequenceId=1, variables=variables(allowed)))
    assert {"gift": True, "customer": "Ada", "language": "fr"}.items() <= (await session.staff())["variables"].items()
