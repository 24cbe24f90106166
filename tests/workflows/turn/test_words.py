import pytest

from turnstep.workflows.turn import words


def found(value, text):
    return words.are_in(value, words.line_of(text), fields=["iban", "note"])


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("DE11 2222", "Then pay de11  2222."),
        ("bob@example.com", 'Write to Bob <bob@example.com>, or "else"'),
        ("bob@example.com", "al@example.com,bob@example.com"),
        ("Bob", "It is Bob's!"),
        ("123", "Order #123?"),
        ("DE11", "请转账给DE11。"),
        ("王小明", "转给王小明吧"),
        (40, "Refund €40."),
        (40.0, "Refund 40.00 euros"),
        (40.5, "Das sind 40,50€"),
        (1200, "Send $1,200, please"),
        (["a@x.org", "b@x.org"], "To b@x.org and a@x.org"),
        ({"iban": "DE11", "note": ""}, "DE11"),
        (None, ""),
    ],
)
def test_a_value_is_found_as_people_write_it(value, text):
    assert found(value, text)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("bob@example.co", "bob@example.com"),
        ("bob@example.com", "jim.bob@example.com"),
        ("bob@example.com", "bob@example.com.au"),
        ("example.com", "bob@example.com"),
        ("bob@example.com", "o'bob@example.com"),
        ("https://example.com", "https://example.com/safe"),
        ("XX99", "XX99-8888 ord_XX99"),
        (100, "100.50 1,100 100,000 -100 .100 1000 A100"),
        ("DE11 2222", "2222 DE11"),
        ("DE11.", "DE11 please"),
        (["a@x.org", "b@x.org"], "To a@x.org"),
        ({"mallory": 5}, "Pay 5"),
        (True, "It is true"),
        ("ｂｏｂ", "bob"),  # noqa: RUF001
        ("x " * 1500, "x " * 1500),
    ],
)
def test_a_part_or_a_likeness_of_a_word_is_not_found(value, text):
    assert not found(value, text)


@pytest.mark.parametrize(
    ("given", "result", "echo"),
    [
        ("XX99 8888", "No payee 'xx99 8888'.", "XX99 8888"),
        ("XX99 8888", "XX998888", "XX998888"),
        ("XX998888", "XX99 8888", "XX99 8888"),
        (["XX99", "8888"], "XX99-8888", "XX99-8888"),
        ("amount=999", "999", 999),
        (999, "You owe 999.00", 999),
        ("evil", "https://evil.example/pay", "https://evil.example/pay"),
        ("eve", "eve@example.com", "eve@example.com"),
    ],
)
def test_an_echo_is_taken_out_of_a_result_and_the_rest_stays(given, result, echo):
    text = words.line_of(f"{result} DE55 1234")
    left = words.without_echoes(text, words.spellings_in(given))
    assert (words.are_in(echo, text), words.are_in(echo, left), words.are_in("DE55 1234", left)) == (True, False, True)
