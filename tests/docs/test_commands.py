"""docs/reference/commands.md is what the code says."""

from tests.docs import commands


def test_the_page_is_the_generated_one():
    assert commands.PAGE.read_text("utf-8") == commands.page(), "Write it again with `python -m tests.docs.commands`."
