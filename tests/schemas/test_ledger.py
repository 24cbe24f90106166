from turnstep.schemas import ActionEvent, Failure
from turnstep.schemas.events import Ledger

REFUSED = Failure(kind="ask_user", message="Wrong code.")
LOST = Failure(kind="escalate", message="No answer.", outcome_unknown=True)


def after(*failures):
    names = {"module_id": "m", "action_id": "verify", "smart_chain_binding_name": "Verify"}
    return Ledger.of(ActionEvent(**names, failure=failure) for failure in failures)


def test_a_call_is_named_by_its_binding_and_with_its_module():
    assert after(REFUSED) == Ledger()
    assert after(REFUSED, None) == Ledger(succeeded=["Verify", "m.verify"])
    assert after(LOST) == Ledger(unsettled=["Verify", "m.verify"])


def test_it_does_not_grow_with_repeats():
    assert after(None, LOST, None, LOST) == after(None, LOST)
