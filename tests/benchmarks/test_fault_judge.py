from collections import Counter

import pytest

from benchmarks.faults import judge
from benchmarks.faults.history import History
from benchmarks.faults.ledger import Effect, Entry
from benchmarks.faults.traffic import User
from turnstep.schemas.conversation import TurnResult
from turnstep.schemas.trace import Ran

PAY, NOTIFY = Effect("a", "pay", "order-1"), Effect("a", "notify", "order-2")


def turn(number, effect):
    reply, ran = f"{effect.action} {effect.order}: done", Ran(name=effect.action, target=effect.action)
    return TurnResult(number=number, message_id=f"m{number}", replies=[reply], trace=[ran])


@pytest.fixture
def evidence():
    """Two turns. The payment was tried twice, as it may be."""
    first, second = turn(1, PAY), turn(2, NOTIFY)
    return judge.Evidence(
        User("a", "", 2, 1, accepted={"m1": PAY, "m2": NOTIFY}, results={"m1": first, "m2": second}),
        History(1, ["m1", "m2"], [first, second], attempts=Counter(k1=2, k2=1), finished={"k1": 3, "k2": 5}),
        [Entry(PAY, "k1", 1), Entry(PAY, "k1", 2), Entry(NOTIFY, "k2", 4)],
    )


def broken(evidence):
    return {check for check in judge.GUARANTEES.values() if list(check(evidence))}


def test_a_retry_under_the_same_key_breaks_nothing(evidence):
    assert not broken(evidence)


@pytest.mark.parametrize(
    ("check", "spoil"),
    [
        (judge.one_result_each, lambda e: e.user.results.pop("m2")),
        (judge.one_result_each, lambda e: e.history.results.pop()),
        (judge.one_result_each, lambda e: e.history.accepted.append("m1")),
        (judge.one_result_each, lambda e: e.user.resent.update(m1=turn(3, PAY))),
        (judge.in_order, lambda e: e.history.results.reverse()),
        (judge.in_order, lambda e: e.entries.reverse()),
        (judge.not_stuck, lambda e: setattr(e.user, "gave_up", "no result for 60 s")),
        (judge.one_key_each, lambda e: e.entries.append(Entry(PAY, "k3", 2))),
        (judge.one_key_each, lambda e: e.entries.append(Entry(NOTIFY, "k1", 2))),
        (judge.never_again, lambda e: e.history.finished.update(k1=1.5)),
        (judge.never_again, lambda e: e.history.attempts.subtract(k1=1)),
        (judge.never_again, lambda e: (e.history.attempts.update(k2=1), e.entries.append(e.entries[-1]))),
        (judge.truthful, lambda e: e.entries.pop()),
        (judge.truthful, lambda e: e.entries.append(Entry(Effect("a", "pay", "order-9"), "k3", 2))),
    ],
)
def test_each_guarantee_can_be_found_broken(evidence, check, spoil):
    spoil(evidence)
    assert check in broken(evidence)
