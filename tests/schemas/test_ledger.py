from turnstep.schemas import ActionEvent, Failure
from turnstep.schemas.ledger import Ledger

REFUSED = Failure(kind="ask_user", message="Wrong code.")
LOST = Failure(kind="escalate", message="No answer.", outcome_unknown=True)


def after(*failures):
    names = {"module_id": "m", "action_id": "verify", "smart_chain_binding_name": "Verify"}
    return Ledger.of(ActionEvent(**names, failure=failure) for failure in failures)


def test_only_a_success_meets_a_requirement_and_either_name_will_do():
    assert after(REFUSED).objection(["refund"], ["verify"]) == "verify must succeed first"
    assert after(REFUSED, None).objection(["refund"], ["verify", "Verify"]) is None


def test_only_an_unknown_outcome_bars_a_repeat():
    assert after(REFUSED).objection(["verify"], []) is None
    assert "unknown" in after(None, LOST).objection(["other_name", "Verify"], [])


def test_it_does_not_grow_with_repeats():
    assert after(None, LOST, None, LOST) == after(None, LOST)
