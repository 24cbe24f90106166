import pytest

from turnstep.app.specs.platform_names import action_name, topic_name


@pytest.mark.parametrize("name_of", [topic_name, action_name])
def test_a_name_matches_in_any_letter_case_unless_that_is_ambiguous(name_of):
    known = ["local_weather", "Refund", "refund"]
    spelt = ["Local_Weather", "Local_Weather_16j8eeef13560aa", "Refund", "REFUND"]
    assert [name_of(each, known) for each in spelt] == ["local_weather", "local_weather", "Refund", "REFUND"]
