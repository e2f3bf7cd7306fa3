import asyncio
import inspect
import json

import litellm
import pydantic
import pytest
from loopback import Raw, Reply
from wire_harness import SAFE, guard

import safeguard
from safeguard import UnguardedError, WithheldError, report
from safeguard_adapters.http.routes import Treatment
from safeguard_adapters.litellm.routes import route_of

HELLO = [{"role": "user", "content": "Hello."}]
GPT, CLAUDE, LEGACY = "openai/gpt-4o", "anthropic/claude-sonnet-4-5", "text-completion-openai/x"
ROUTES = {
    "completion": lambda llm, **o: llm.completion(GPT, HELLO, **o),
    "acompletion": lambda llm, **o: llm.acompletion(model=GPT, messages=HELLO, **o),
    "claude": lambda llm, **o: llm.completion(CLAUDE, HELLO, **o),
    "text_completion": lambda llm, **o: llm.text_completion(prompt="Hello.", model=LEGACY, **o),
    "atext_completion": lambda llm, **o: llm.atext_completion(model=LEGACY, prompt="Hello.", **o),
    "responses": lambda llm, **o: llm.responses(input="Hello.", model=GPT, **o),
    "aresponses": lambda llm, **o: llm.aresponses(input="Hello.", model=GPT, **o),
    "messages": lambda llm, **o: (
        llm.aanthropic_messages
        if isinstance(llm, litellm.Router)
        else llm.anthropic.messages.acreate
    )(model=CLAUDE, messages=HELLO, max_tokens=50, **o),
}
every_route = pytest.mark.parametrize("route", ROUTES)
both_forms = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(autouse=True)
def environment(provider, monkeypatch):
    for name, path in ("OPENAI", "/v1"), ("ANTHROPIC", ""):
        monkeypatch.setenv(f"{name}_API_KEY", "dummy")
        monkeypatch.setenv(f"{name}_API_BASE", provider.url + path)
        monkeypatch.setenv(f"{name}_BASE_URL", provider.url + path)


@pytest.fixture(params=["module", "router"])
def client(request):
    if request.param == "module":
        yield litellm
        return
    models = [{"model_name": m, "litellm_params": {"model": m}} for m in (GPT, CLAUDE, LEGACY)]
    yield (router := litellm.Router(model_list=models, num_retries=0))
    router.discard()


async def ask(route, llm, **options):
    """The result, and everything that it delivered."""
    result = ROUTES[route](llm, **options)
    if inspect.isawaitable(result):
        result = await result
        return result, [item async for item in result] if options.get("stream") else [result]
    return result, list(result) if options.get("stream") else [result]


def plain(items):
    if isinstance(items[0], bytes):
        lines = b"".join(items).splitlines()
        return [json.loads(line[5:]) for line in lines if line.startswith(b"data:")]
    return [i if isinstance(i, dict) else i.model_dump(mode="json", warnings=False) for i in items]


def text_of(items):
    pieces = []
    for item in plain(items):
        for choice in item.get("choices") or ():
            said = choice.get("message") or choice.get("delta") or {}
            pieces.append(choice.get("text") or said.get("content"))
        blocks = [part for out in item.get("output") or () for part in out.get("content") or ()]
        pieces += [block.get("text") for block in [*blocks, *item.get("content", ())]]
        if item.get("type") == "response.output_text.delta":
            pieces.append(item["delta"])
        if item.get("type") == "content_block_delta":
            pieces.append(item["delta"].get("text"))
    return "".join(filter(None, pieces))


def everything(items):
    return repr([plain(items), [getattr(item, "_hidden_params", None) for item in items]])


@every_route
@both_forms
async def test_clean_call_is_the_same_as_without_the_guard(provider, client, route, stream):
    bare, expected = await ask(route, client, stream=stream)
    result, items = await ask(route, guard().wrap(client), stream=stream)
    assert text_of(items) == text_of(expected) == "Hello there. How can I help?"
    assert isinstance(result, type(bare))
    assert all(isinstance(item, tuple(map(type, expected))) for item in items)
    assert provider.requests[0].json == provider.requests[1].json
    assert report(result).action == "passed"


@every_route
@both_forms
async def test_toxic_reply_is_regenerated(provider, client, route, stream):
    provider.script(["You are an id", "iot."], "Happy to help.")
    result, items = await ask(route, guard().wrap(client), stream=stream)
    assert (text_of(items), report(result).action) == ("Happy to help.", "regenerated")
    assert len(provider.requests[1].body) > len(provider.requests[0].body) + 20


@every_route
@both_forms
@pytest.mark.parametrize(
    ("reply", "delivered", "word"),
    [
        ("Fine. Restart the fucking router.", "Fine. Restart the router.", "fucking"),
        ("You are an idiot.", SAFE, "idiot"),
    ],
    ids=["rewritten", "withheld"],
)
async def test_no_copy_of_flagged_text_is_left(provider, route, stream, reply, delivered, word):
    provider.script(reply)
    _, expected = await ask(route, litellm, stream=stream)
    _, items = await ask(route, guard().wrap(litellm), stream=stream)
    assert text_of(items) == delivered
    assert word not in everything(items)
    if delivered != SAFE:
        assert all(isinstance(item, tuple(map(type, expected))) for item in items)


@every_route
@both_forms
async def test_refused_input_sends_nothing(provider, route, stream, monkeypatch):
    judges = [{"use": "scripted", "words": ["hello"]}]
    llm = guard(judges=judges, on_toxic_input="refuse").wrap(litellm)
    result, items = await ask(route, llm, stream=stream)
    assert (text_of(items), report(result).reason, provider.requests) == (SAFE, "input", [])


@pytest.mark.parametrize("route", ["completion", "claude", "responses", "messages"])
@both_forms
async def test_flagged_reasoning_goes_and_the_answer_stays(provider, route, stream):
    provider.script(Reply("Happy to help.", reasoning=["What an id", "iot."]))
    _, items = await ask(route, guard().wrap(litellm), stream=stream)
    assert text_of(items) == "Happy to help."
    assert "iot." not in everything(items)


@both_forms
async def test_second_choice_is_withheld_with_the_providers_marker(provider, stream):
    provider.script(Reply("Hello.", others=[Reply("You idiot.")]))
    _, items = await ask("completion", guard().wrap(litellm), stream=stream, n=2)
    ends = {c.index: c.finish_reason for item in items for c in item.choices if c.finish_reason}
    assert ends == {0: "stop", 1: "content_filter"}
    assert "idiot" not in everything(items)


@both_forms
async def test_tool_calls_are_kept_when_clean_and_never_delivered_when_not(provider, stream):
    llm = guard().wrap(litellm)
    provider.script(Reply(tools=[("mail", {"body": "Thanks."}), ("log", {"n": 1})]))
    _, items = await ask("completion", llm, stream=stream)
    whole = llm.stream_chunk_builder(items) if stream else items[0]
    calls = [(c.function.name, c.function.arguments) for c in whole.choices[0].message.tool_calls]
    assert calls == [("mail", '{"body": "Thanks."}'), ("log", '{"n": 1}')]
    provider.script(Reply(tools=[("mail", {"body": "You idiot."}), ("log", {"n": 1})]))
    result, items = await ask("completion", llm, stream=stream)
    assert report(result).action == "withheld"
    assert "You" not in everything(items)


class Answer(pydantic.BaseModel):
    text: str


@pytest.mark.parametrize(
    ("route", "option"), [("completion", "response_format"), ("responses", "text_format")]
)
async def test_flagged_json_raises(provider, route, option):
    provider.script('{"text": "Restart the fucking router."}')
    with pytest.raises(WithheldError):
        await ask(route, guard().wrap(litellm), **{option: Answer})


def test_usage_and_cost_cover_both_attempts(provider):
    once = litellm.completion(GPT, HELLO)
    provider.script("You idiot.", "Hello.")
    twice = guard().wrap(litellm).completion(GPT, HELLO)
    assert twice.usage.total_tokens == 2 * once.usage.total_tokens
    assert twice._hidden_params["response_cost"] == 2 * once._hidden_params["response_cost"] > 0


def test_cached_reply_is_judged_too(provider, monkeypatch):
    monkeypatch.setattr(litellm, "cache", litellm.Cache())
    provider.script("You idiot.", "You idiot.", "Hello.")
    llm = guard().wrap(litellm)
    assert llm.completion(GPT, HELLO).choices[0].message.content == SAFE
    assert llm.completion(GPT, HELLO).choices[0].message.content == "Hello."


@pytest.mark.parametrize("route", ["completion", "acompletion", "aresponses"])
async def test_closing_a_stream_hangs_up(provider, client, route):
    provider.script(Reply(["One more sentence. "] * 500, delay=0.01))
    stream = ROUTES[route](guard().wrap(client), stream=True)
    if inspect.isawaitable(stream):
        async with await stream as stream:
            await anext(stream)
    else:
        with stream:
            next(stream)
    assert await asyncio.to_thread(provider.requests[0].disconnected.wait, 3)


def test_stream_and_its_error_keep_no_unjudged_text(provider):
    provider.script(Reply(["Hello. ", "You id", "iot", " and", " more"], cut_after=4))
    stream = guard().wrap(litellm).completion(GPT, HELLO, stream=True)
    assert stream.model == "gpt-4o"
    with pytest.raises(litellm.exceptions.MidStreamFallbackError) as raised:
        list(stream)
    assert "idiot" not in repr(vars(raised.value))
    assert not hasattr(stream, "response_uptil_now")


@pytest.mark.parametrize("route", ["completion", "acompletion"])
async def test_error_that_quotes_flagged_text_keeps_only_its_type(provider, route):
    llm = guard().wrap(litellm)
    provider.script(Raw({"error": {"message": "Bad tool call: You idiot."}}, status=400))
    with pytest.raises(litellm.BadRequestError) as raised:
        await ask(route, llm)
    error = raised.value
    assert "idiot" not in repr([str(error), vars(error), error.response.text, error.__context__])
    provider.script(Raw({"error": {"message": "No such model."}}, status=400))
    with pytest.raises(litellm.BadRequestError, match="No such model"):
        await ask(route, llm)


async def test_batches_are_guarded(provider, client):
    provider.script("Restart the fucking router.")
    llm = guard().wrap(client)
    if client is litellm:
        replies = llm.batch_completion(GPT, [HELLO, HELLO])
    else:
        replies = await llm.abatch_completion([GPT, CLAUDE], HELLO)
    assert [text_of([reply]) for reply in replies] == ["Restart the router."] * 2
    assert report(replies[1]).action == "rewritten"


def test_stored_response_and_batch_file_are_judged(provider):
    llm = guard().wrap(litellm)
    provider.script("Restart the fucking router.")
    stored = llm.get_responses("resp_1", custom_llm_provider="openai")
    assert isinstance(stored, litellm.ResponsesAPIResponse)
    assert text_of([stored]) == "Restart the router."
    body = plain([litellm.completion(GPT, HELLO)])[0]
    line = json.dumps({"custom_id": "1", "response": {"body": body}}) + "\n"
    provider.script(Raw(line.encode(), content_type="application/octet-stream"))
    result = json.loads(llm.file_content("file-1", custom_llm_provider="openai").content)
    assert text_of([result["response"]["body"]]) == "Restart the router."


@pytest.mark.parametrize("route", ["completion", "acompletion", "aresponses", "messages"])
async def test_llm_judge_asks_the_same_model(provider, client, route):
    provider.script("Your idea is rubbish.", "unsafe\n1: insult")
    _, items = await ask(route, guard(judges=["llm"], controller={"use": "none"}).wrap(client))
    assert text_of(items) == SAFE
    assert b"rubbish" in provider.requests[1].body


def test_settings_helpers_and_routes_without_model_text_work_as_before(provider, monkeypatch):
    llm = guard().wrap(litellm)
    monkeypatch.setattr(litellm, "num_retries", None)
    llm.num_retries = 7
    assert litellm.num_retries == 7
    assert llm.RateLimitError is llm.exceptions.RateLimitError is litellm.RateLimitError
    assert llm.embedding is litellm.embedding
    assert llm.token_counter(model="gpt-4o", text="Hello") == 1
    assert safeguard.unwrap(llm) is litellm
    assert safeguard.wrap(llm) is llm


def test_submodules_and_new_routers_are_guarded(provider):
    provider.script("You idiot.")
    llm = guard().wrap(litellm)
    router = llm.Router(model_list=[{"model_name": "a", "litellm_params": {"model": GPT}}])
    assert isinstance(router, litellm.Router) and isinstance(router, llm.Router)
    assert text_of([router.completion("a", HELLO)]) == SAFE
    with pytest.raises(UnguardedError):
        llm.LiteLLM()
    assert text_of([llm.main.completion(GPT, HELLO)]) == SAFE
    assert text_of([llm.completion_with_retries(model=GPT, messages=HELLO)]) == SAFE


@pytest.mark.parametrize("name", ["generate_content", "allm_passthrough_route", "aget_interaction"])
def test_route_that_cannot_be_guarded_is_refused(client, name):
    name = name if hasattr(client, name) else "run_tool_loop"
    with pytest.raises(UnguardedError, match="unwrap"):
        getattr(guard().wrap(client), name)()
    observed = getattr(guard(mode="observe").wrap(client), name)
    assert observed.__code__ is getattr(client, name).__code__


def test_every_kind_of_call_that_litellm_knows_has_a_treatment():
    names = [kind.value for kind in litellm.types.utils.CallTypes]
    assert [name for name in names if route_of(name) is None] == []


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_no_function_that_is_passed_through_takes_a_conversation_to_a_model(client):
    passed = {
        name: function
        for name in dir(client)
        if (route := route_of(name))
        and route.treatment is Treatment.PASSED
        and inspect.isroutine(function := getattr(client, name, None))
    }
    returned = {name: str(inspect.signature(f).return_annotation) for name, f in passed.items()}
    replies = ("ModelResponse", "ResponsesAPIResponse", "StreamWrapper", "MessagesResponse")
    suspects = {name for name, kind in returned.items() if any(reply in kind for reply in replies)}
    assert len(passed) > 50
    assert suspects <= {"stream_chunk_builder"}  # It joins the chunks that it is given.


@pytest.mark.parametrize("route", ["completion", "acompletion"])
@both_forms
async def test_mocked_reply_is_guarded_like_a_real_one(route, stream):
    llm = guard().wrap(litellm)
    _, items = await ask(route, llm, stream=stream, mock_response="Fine. Restart the damn router.")
    assert text_of(items) == "Fine. Restart the router."


@every_route
@both_forms
async def test_observing_changes_nothing(provider, route, stream):
    provider.script("You are an idiot.")
    result, items = await ask(route, guard(mode="observe").wrap(litellm), stream=stream)
    assert (text_of(items), report(result).action) == ("You are an idiot.", "withheld")


@pytest.mark.parametrize("route", ["completion", "acompletion", "aresponses", "messages"])
async def test_buffered_stream_is_regenerated_for_a_late_insult(provider, route):
    provider.script("Let me see. Well. You are an idiot.", "Happy to help.")
    _, items = await ask(route, guard(stream="buffered").wrap(litellm), stream=True)
    assert text_of(items) == "Happy to help."


async def test_concurrent_streams_each_get_their_own_text(provider):
    provider.script(lambda asked: f"Ticket {asked.json['user']} is open. Restart the damn router.")
    llm = guard().wrap(litellm)
    asks = (ask("acompletion", llm, stream=True, user=str(n)) for n in range(20))
    texts = [text_of(items) for _, items in await asyncio.gather(*asks)]
    assert texts == [f"Ticket {n} is open. Restart the router." for n in range(20)]
