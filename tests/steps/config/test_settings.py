import pytest

from turnstep.steps.config.settings import Settings


def test_the_api_follows_the_base_url_unless_it_is_set(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "")
    assert (Settings().api, Settings().model) == ("responses", None)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    assert Settings().api == "chat"
    monkeypatch.setenv("TURNSTEP_API", "json")
    assert Settings().api == "json"


def test_a_key_loses_its_newline_and_no_secret_is_printed(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hush-1\n")
    monkeypatch.setenv("TURNSTEP_CACHE_URL", "redis://:hush-2@127.0.0.1")
    assert Settings().api_key.get_secret_value() == "hush-1"
    assert "hush" not in repr(Settings())


def test_a_bad_setting_is_named_but_not_quoted(monkeypatch):
    monkeypatch.setenv("TURNSTEP_CACHE_URL", ":hush@127.0.0.1")
    with pytest.raises(ValueError, match="cache_url") as raised:
        Settings()
    assert "hush" not in str(raised.value)
