import time
import traceback

import pytest
from loopback import Raw, Reply

from safeguard import SafeguardError
from safeguard.backends import chat_model

KEY = "sk-dummy-0123456789"
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def model(provider, monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    return chat_model("openai/gpt-4o", api_base=provider.url + "/v1", api_key_env="TEST_KEY")


def test_n_replies_come_from_a_provider_that_gives_one_at_a_time(provider, model):
    provider.script("One.", "Two.")
    assert model.complete(HELLO, n=2, temperature=1) == ["One.", "Two."]
    assert provider.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_stream_yields_text(provider, model):
    provider.script(Reply(["Hel", "lo."]))
    assert list(model.stream(HELLO)) == ["Hel", "lo."]


def test_rate_limit_is_retried_no_sooner_than_asked(provider, model):
    provider.script(Raw({"error": {}}, status=429, headers={"Retry-After": "0.7"}), "Fine.")
    started = time.monotonic()
    assert model.complete(HELLO) == ["Fine."]
    assert time.monotonic() - started >= 0.7
    assert len(provider.requests) == 2


def test_rejected_key_is_not_retried_and_not_quoted(provider, model):
    provider.script(Raw({"error": {"message": f"Incorrect API key: {KEY}"}}, status=401))
    with pytest.raises(SafeguardError, match="check the API key") as caught:
        model.complete(HELLO)
    assert KEY not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None
    assert len(provider.requests) == 1


def test_key_given_in_place_of_its_variable_is_not_quoted():
    with pytest.raises(SafeguardError, match="is not set") as caught:
        chat_model("openai/gpt-4o", api_key_env=KEY)
    assert KEY not in str(caught.value)


def test_own_server_needs_no_prefix_and_gets_no_other_services_key(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert chat_model("Org/small", api_base=provider.url + "/v1").complete(HELLO)
    assert provider.requests[0].json["model"] == "Org/small"
    assert KEY not in provider.requests[0].headers["authorization"]
