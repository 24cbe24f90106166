import pytest

from turnstep.app.server.problems import Refused
from turnstep.app.server.visitors.limits import Rate


def test_a_rate_holds_in_any_minute_and_its_advice_is_enough():
    now = 0
    rate = Rate(2, "messages", lambda: now)
    rate.count("a")
    now = 50
    rate.count("a")
    for wait in (10, 50):
        with pytest.raises(Refused) as refused:
            rate.count("a")
        assert refused.value.retry_after == wait
        now += wait
        rate.count("a")
    rate.count("b")
