from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnstep.app.specs.comparison import FEWEST_TELLING, SIGNIFICANCE, sign_flip_p


@pytest.mark.parametrize(("better", "worse", "p"), [(0, 0, 1), (3, 3, 1), (6, 0, 2 / 64), (9, 1, 22 / 1024)])
def test_with_one_repeat_it_is_the_exact_binomial_test(better, worse, p):
    assert sign_flip_p([1] * better + [-1] * worse) == p


def test_repeats_of_a_few_cases_are_no_evidence():
    assert sign_flip_p([50]) == 1
    assert sign_flip_p([50] * (FEWEST_TELLING - 1)) >= SIGNIFICANCE > sign_flip_p([1] * FEWEST_TELLING)


@given(st.lists(st.integers(-5, 5), max_size=8))
def test_it_agrees_with_trying_every_flip(differences):
    totals = [sum(flipped) for flipped in product(*((each, -each) for each in differences))]
    assert sign_flip_p(differences) == sum(abs(total) >= abs(sum(differences)) for total in totals) / len(totals)
