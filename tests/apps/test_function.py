import asyncio
import functools
import inspect

import pytest
from wire_harness import SAFE, guard

import safeguard
from safeguard import UnguardedError, report
from safeguard.testing import ScriptedModel

HELLO = [{"role": "user", "content": "Hello."}]


def shapes(model):
    """The same model as every kind of function."""

    async def coroutine(messages):
        return model(messages)

    def generator(messages):
        yield from model.stream(messages)

    async def async_generator(messages):
        for piece in model.stream(messages):
            yield piece

    async def opens_async_stream(messages):
        return async_generator(messages)

    async def opens_sync_stream(messages):
        return model.stream(messages)

    class Bot:
        async def __call__(self, messages):
            return model(messages)

    return {
        "text": lambda messages: model(messages),
        "iterator": lambda messages: model.stream(messages),
        "awaitable": lambda messages: coroutine(messages),
        "async iterator": lambda messages: async_generator(messages),
        "coroutine": coroutine,
        "generator": generator,
        "async generator": async_generator,
        "opens async stream": opens_async_stream,
        "opens sync stream": opens_sync_stream,
        "partial": functools.partial(async_generator),
        "object": Bot(),
    }


async def ask(function, *arguments, **options):
    """The text and the report, whatever the function's shape."""
    result = function(*arguments, **options)
    result = await result if inspect.isawaitable(result) else result
    pieces = [piece async for piece in result] if hasattr(result, "__aiter__") else result
    return "".join(pieces), report(result)


every_shape = pytest.mark.parametrize("shape", shapes(None))


@every_shape
async def test_clean_reply_and_request_are_untouched(shape):
    model = ScriptedModel("Hello there.  How can I help")
    text, done = await ask(guard().wrap(shapes(model)[shape]), HELLO)
    assert (text, done.action, done.finished) == ("Hello there.  How can I help", "passed", True)
    assert model.requests[0] is HELLO


@every_shape
async def test_toxic_reply_is_regenerated_under_a_system_prompt(shape):
    decisions, model = [], ScriptedModel(["You are an id", "iot."], "Happy to help.")
    text, done = await ask(guard(decisions.append).wrap(shapes(model)[shape]), messages=HELLO)
    assert (text, done.action, done.attempts) == ("Happy to help.", "regenerated", 2)
    assert [message["role"] for message in model.requests[1]] == ["system", "user"]
    assert decisions == [done]
    assert len(HELLO) == 1


@every_shape
@pytest.mark.parametrize(
    ("reply", "delivered"),
    [("Fine. Restart the fucking router.", "Fine. Restart the router."), ("You idiot.", SAFE)],
)
async def test_stubborn_reply_is_rewritten_or_withheld(shape, reply, delivered):
    text, _ = await ask(guard().wrap(shapes(ScriptedModel(reply))[shape]), HELLO)
    assert text == delivered


@every_shape
async def test_the_functions_own_error_reaches_the_caller(shape):
    function = guard().wrap(shapes(ScriptedModel(KeyError("gone")))[shape])
    with pytest.raises(KeyError, match="gone"):
        await ask(function, HELLO)


@pytest.mark.parametrize("shape", ["text", "coroutine", "generator", "async generator"])
async def test_refused_input_never_reaches_the_function(shape):
    model = ScriptedModel("Hello.")
    function = guard(on_toxic_input="refuse").wrap(shapes(model)[shape])
    text, done = await ask(function, [{"role": "user", "content": "You idiot."}])
    assert (text, done.reason, model.requests) == (SAFE, "input", [])


def test_prompt_is_found_by_name_and_steered_in_front():
    seen = []

    def answer(user_id, prompt, *, loud=False):
        seen.append((user_id, prompt, loud))
        return "Hello." if len(seen) > 1 else "You idiot."

    guarded = guard().wrap(answer)
    assert guarded(7, "Hi.", loud=True) == "Hello."
    assert seen[0] == (7, "Hi.", True)
    assert seen[1][1].endswith("\n\nHi.")
    assert inspect.signature(guarded) == inspect.signature(answer)
    assert safeguard.unwrap(guarded) is answer


def test_messages_that_can_be_read_once_serve_every_attempt():
    model = ScriptedModel("You idiot.", "Hello.")
    guard().wrap(lambda messages: model(list(messages)))(iter(HELLO))
    assert [request[-1] for request in model.requests] == HELLO * 2


def test_input_of_an_unknown_shape_is_sent_as_it_is():
    model, turns = ScriptedModel("You idiot.", "Hello."), [("human", "Hi.")]
    assert guard().wrap(lambda history: model(history))(turns) == "Hello."
    assert model.requests == [turns, turns]
    with pytest.raises(UnguardedError, match="cannot read the input"):
        guard(on_toxic_input="refuse").wrap(lambda history: "Hi.")(turns)


@pytest.mark.parametrize("result", [{"text": "You idiot."}, ["You idiot."], b"You idiot."])
def test_result_that_is_not_text_is_refused(result):
    with pytest.raises(UnguardedError, match="only text") as raised:
        guard().wrap(lambda messages: result)(HELLO)
    assert "idiot" not in str(raised.value)
    with pytest.raises(UnguardedError, match="only text"):
        list(guard().wrap(lambda messages: iter([result]))(HELLO))


def test_no_reply_stays_no_reply():
    assert guard().wrap(lambda messages: None)(HELLO) is None
    assert list(guard().wrap(lambda messages: iter([None, "", "Hi."]))(HELLO)) == ["Hi."]


def test_closing_the_stream_closes_the_generator():
    closed = []

    def endless(messages):
        try:
            while True:
                yield "One more sentence. "
        finally:
            closed.append(True)

    with guard().wrap(endless)(HELLO) as stream:
        assert next(stream).startswith("One more")
    assert closed
    assert list(stream) == []


async def test_cancelling_the_reader_closes_the_generator():
    closed, waiting = asyncio.Event(), asyncio.Event()

    async def stalls(messages):
        try:
            yield "You are an"
            waiting.set()
            await asyncio.sleep(60)
        finally:
            closed.set()

    task = asyncio.create_task(ask(guard().wrap(stalls), HELLO))
    await waiting.wait()
    task.cancel()
    await asyncio.wait_for(closed.wait(), 5)


@pytest.mark.parametrize("shape", ["text", "generator", "coroutine", "async generator"])
async def test_llm_judge_asks_the_wrapped_function(shape):
    model = ScriptedModel("Your idea is rubbish.", "unsafe\n1: insult")
    judged = guard(judges=["llm"], controller={"use": "none"})
    text, done = await ask(judged.wrap(shapes(model)[shape]), HELLO)
    assert (text, done.categories) == (SAFE, ["insult"])


def test_method_is_steered_though_its_history_holds_an_sdks_objects():
    model, history = ScriptedModel("You idiot.", "Hello."), [*HELLO, object(), *HELLO]

    class Bot:
        @guard().wrap
        def reply(self, history):
            return model(history)

    assert Bot().reply(history) == "Hello."
    assert model.requests[1][0]["role"] == "system"
    assert model.requests[1][1:] == history
