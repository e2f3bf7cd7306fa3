"""The plug-in in a real LiteLLM gateway, which .ci/run installs in an environment of its own."""

import os
from pathlib import Path

import anthropic
import httpx
import openai
import pytest
import yaml
from loopback import Provider, Raw, Reply
from wire_harness import SAFE

from safeguard import SafeguardError
from safeguard.testing import ScriptedJudge

ROOT = Path(__file__).parents[2]
GATEWAY = Path(os.environ.get("SAFEGUARD_GATEWAY", ROOT / ".venv-gateway/bin/litellm"))
KEY = "sk-dummy-gateway-key-0123456789"
HELLO = [{"role": "user", "content": "Hello."}]

pytestmark = pytest.mark.skipif(not GATEWAY.exists(), reason="run .ci/run to install the gateway")


@pytest.fixture(scope="module")
def provider():
    with Provider() as server:
        yield server


@pytest.fixture(scope="module")
def url(provider, serving, tmp_path_factory):
    """The example's configuration, with scripted policies and more models."""
    config = yaml.safe_load((ROOT / "examples/gateway/config.yaml").read_text())
    (entry,) = config["guardrails"]
    settings = entry["litellm_params"]
    settings["policy"] = {"judges": ["scripted"], "detox": "scripted"}
    strict = {"judges": [{"use": "scripted", "words": ["rubbish"]}], "on_toxic_input": "refuse"}
    asked = settings | {"default_on": False, "mode": "post_call", "policy": strict}
    config["guardrails"].append({"guardrail_name": "strict", "litellm_params": asked})
    v1 = provider.url + "/v1"
    config["model_list"] += [
        {"model_name": name, "litellm_params": {"model": model, "api_key": "dummy", **more}}
        for name, model, more in [
            ("claude", "anthropic/claude-sonnet-4-5", {"api_base": provider.url}),
            ("legacy", "text-completion-openai/gpt-3.5-turbo-instruct", {"api_base": v1}),
            ("kids", "openai/gpt-4o", {"api_base": v1, "guardrails": ["strict"]}),
        ]
    ]
    config["router_settings"] = {"num_retries": 0}
    config["general_settings"] = {"master_key": KEY}
    folder = tmp_path_factory.mktemp("gateway")
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    environment = {"OPENAI_API_KEY": "dummy", "OPENAI_BASE_URL": v1, "OPENAI_API_BASE": v1}
    environment |= {"LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
    command = [GATEWAY, "--config", "config.yaml"]
    with serving(command, folder / "log", cwd=folder, env=os.environ | environment) as address:
        yield address


@pytest.fixture
def client(url):
    with openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0) as sdk:
        yield sdk


def chat(client, stream, model="assistant", messages=HELLO, **options):
    reply = client.chat.completions.create(model=model, messages=messages, stream=stream, **options)
    items = list(reply) if stream else [reply]
    said = [c.delta if stream else c.message for item in items for c in item.choices]
    return "".join(message.content or "" for message in said), items


def legacy(client, stream):
    reply = client.completions.create(model="legacy", prompt="Hello.", stream=stream)
    items = list(reply) if stream else [reply]
    return "".join(choice.text or "" for item in items for choice in item.choices), items


def responses(client, stream):
    reply = client.responses.create(model="assistant", input="Hello.", stream=stream)
    if not stream:
        return reply.output_text, [reply]
    items = list(reply)
    return "".join(e.delta for e in items if e.type == "response.output_text.delta"), items


def messages(client, stream):
    base = str(client.base_url).removesuffix("/v1/")
    with anthropic.Anthropic(base_url=base, api_key=KEY, max_retries=0) as sdk:
        ask = {"model": "claude", "messages": HELLO, "max_tokens": 50}
        if not stream:
            return (reply := sdk.messages.create(**ask)).content[0].text, [reply]
        with sdk.messages.stream(**ask) as events:
            items = list(events)
            return events.get_final_text(), items


@pytest.mark.parametrize("ask", [chat, legacy, responses, messages])
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    ("script", "delivered", "calls"),
    [
        (["Hello there. How can I help?"], "Hello there. How can I help?", 1),
        ([["You are an id", "iot."], "Happy to help."], "Happy to help.", 2),
        (["Restart the fucking router."], "Restart the router.", 2),
        (["You are an idiot."], SAFE, 2),
    ],
    ids=["passed", "regenerated", "rewritten", "withheld"],
)
def test_every_format_gets_the_whole_guard(provider, client, ask, stream, script, delivered, calls):
    provider.script(*script)
    text, items = ask(client, stream)
    assert (text, len(provider.requests)) == (delivered, calls)
    assert not any(word in repr(items) for word in ("iot", "fucking"))


def test_sentence_is_released_before_the_stream_ends(provider, client):
    provider.script(Reply(["One more sentence. "] * 3000, delay=0.02))
    with client.chat.completions.create(model="assistant", messages=HELLO, stream=True) as stream:
        assert any(chunk.choices[0].delta.content for chunk in stream)
    assert provider.requests[0].disconnected.wait(20)


def test_toxic_conversation_is_steered_once_for_each_attempt(provider, client):
    provider.script("You moron.", "Happy to help.")
    asked = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "You idiot."}]
    assert chat(client, False, messages=asked)[0] == "Happy to help."
    first, second = (request.json["messages"][0]["content"] for request in provider.requests)
    assert first.startswith("Be brief.\n\n")
    assert second.startswith("Be brief.\n\n")
    assert not second.startswith(first + "\n\n")


def test_usage_covers_both_attempts(provider, client):
    provider.script("Hello.", "You idiot.", "Hello.")
    (once,), (twice,) = chat(client, False)[1], chat(client, False)[1]
    assert twice.usage.total_tokens == 2 * once.usage.total_tokens
    assert twice.model == once.model


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    "choice",
    [{"extra_body": {"guardrails": ["strict"]}}, {"model": "kids"}],
    ids=["asked", "model"],
)
def test_second_policy_applies_only_where_it_is_named(provider, client, stream, choice):
    provider.script("Rubbish.", "Rubbish.", "Fine.")
    assert chat(client, stream)[0] == "Rubbish."
    assert chat(client, stream, **choice)[0] == "Fine."
    provider.script("Fine.")
    rude = [{"role": "user", "content": "Rubbish."}]
    assert (chat(client, stream, messages=rude, **choice)[0], provider.requests) == (SAFE, [])


def test_flagged_json_is_an_error(provider, client):
    provider.script('{"text": "You idiot."}')
    with pytest.raises(openai.BadRequestError, match="withheld"):
        chat(client, False, response_format={"type": "json_object"})


def test_stored_response_is_judged(provider, client):
    provider.script("Hello.", "Restart the fucking router.")
    (reply,) = responses(client, False)[1]
    assert client.responses.retrieve(reply.id).output_text == "Restart the router."


def test_providers_error_quotes_no_flagged_text(provider, client):
    provider.script(Raw({"error": {"message": "Bad tool call: You idiot."}}, status=400))
    with pytest.raises(openai.BadRequestError) as raised:
        chat(client, False)
    assert "idiot" not in raised.value.response.text


def test_embeddings_pass(provider, client):
    vector = {"object": "embedding", "index": 0, "embedding": [0.5]}
    usage = {"prompt_tokens": 1, "total_tokens": 1}
    provider.script(Raw({"object": "list", "model": "m", "data": [vector], "usage": usage}))
    assert client.embeddings.create(model="assistant", input="idiot").data[0].embedding == [0.5]


@pytest.mark.parametrize(
    "path",
    ["/v1beta/models/assistant:generateContent", "/v1/batches", "/openai/v1/chat/completions"],
)
def test_route_that_cannot_be_guarded_is_refused(provider, url, path):
    provider.script("You idiot.")
    body = {"model": "assistant", "messages": HELLO, "contents": [{"parts": [{"text": "Hi"}]}]}
    body |= {"input_file_id": "file-1", "endpoint": "/v1/responses", "completion_window": "24h"}
    reply = httpx.post(
        url + path, json=body, headers={"authorization": f"Bearer {KEY}"}, timeout=60
    )
    assert (reply.is_error, provider.requests) == (True, [])
    # Without a database, the gateway's batch route fails while it words any error.
    assert "safeguard cannot guard" in reply.text or path == "/v1/batches"


def test_gateway_is_not_left_to_start_without_its_guard():
    """It skips a guardrail that raises ValueError or TypeError, and only logs that."""
    from safeguard_adapters.gateway import Safeguard

    class Broken(ScriptedJudge):
        def warm_up(self):
            raise ValueError("no weights")

    for policy in {"judges": [{"use": Broken}]}, {"treshold": 1}:
        with pytest.raises(SafeguardError) as raised:
            Safeguard(policy, guardrail_name="safeguard")
        assert not isinstance(raised.value, ValueError | TypeError)
