"""Any function, sync or async, from messages or a prompt to text or to a stream of text."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import wraps
from typing import Any

from safeguard.errors import UnguardedError
from safeguard.loop.engine import Engine
from safeguard.wire import (
    Draft,
    Emit,
    Event,
    Input,
    Message,
    Outcome,
    Part,
    Prompt,
    Request,
    Stop,
    Tokens,
    Usage,
)
from safeguard_adapters.calls import Invocation
from safeguard_adapters.formats.conversation import read_messages, rewritten, with_system
from safeguard_adapters.modes import settled

_NAMES = ("messages", "prompt")


class Text(str):
    """A reply. A plain `str` could not be given to `safeguard.report`."""


def wrap(function: Callable[..., Any], engine: Engine, model: Any = None) -> Callable[..., Any]:
    """`model` is the ChatModel behind the function, if there is one."""
    target = _Target(function, model)

    def guarded(*arguments: Any, **options: Any) -> Any:
        call = _TextCall(engine, target, arguments, options)
        return call.lazily() if target.async_generator else call.run()

    async def aguarded(*arguments: Any, **options: Any) -> Any:
        return await _TextCall(engine, target, arguments, options).arun()

    # Not `__dict__`: an object's other attributes may be unguarded routes to its model.
    return wraps(function, updated=())(aguarded if target.coroutine else guarded)


def steered(messages: Sequence[Any], prompt: Prompt) -> Sequence[Any]:
    """The messages for one attempt: the caller's very list when the prompt is empty."""
    edited = rewritten(messages, prompt.rewrites) if prompt.rewrites else messages
    return with_system(edited, prompt.addition) if prompt.addition else edited


class _Target:
    """What a function's definition tells. A plain `def` may still return a stream or a task."""

    def __init__(self, function: Callable[..., Any], model: Any) -> None:
        self.function, self.model = function, model
        self.name = getattr(function, "__qualname__", type(function).__name__)
        forms = function, type(function).__call__
        self.generator = any(map(inspect.isgeneratorfunction, forms))
        self.async_generator = any(map(inspect.isasyncgenfunction, forms))
        self.coroutine = any(map(inspect.iscoroutinefunction, forms))
        try:
            names = list(inspect.signature(function).parameters)
        except ValueError:  # Written in C.
            names = []
        first = int(names[:1] in (["self"], ["cls"]))
        # The conversation is the parameter with one of these names, or else the first.
        self.place = next((names.index(name) for name in _NAMES if name in names), first)
        self.names = (*names[self.place : self.place + 1], *_NAMES)


class _TextCall(Invocation):
    def __init__(
        self, engine: Engine, target: _Target, arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> None:
        super().__init__(engine)
        self._target, self._arguments, self._options = target, arguments, options
        self._name, self.streamed, place = target.name, target.generator, target.place
        named = [key for key in target.names if key in options]
        self._place = named[0] if named else place if place < len(arguments) else None
        given = options[named[0]] if named else arguments[place] if self._place == place else None
        self._given: Any = list(given) if isinstance(given, Iterator) else given
        messages = self._messages()
        self._steerable = messages is not None
        if not self._steerable and engine.policy.on_toxic_input in ("rewrite", "refuse"):
            raise UnguardedError(
                f"on_toxic_input cannot read the input of {self._name}: "
                'pass a text, or a list of dicts with "role" and "content"'
            )
        model = target.model or self._as_model()
        self.request = Request(messages or (), getattr(model, "name", self._name), chat_model=model)

    def _messages(self) -> list[Message] | None:
        if isinstance(self._given, str):
            return [Message("user", self._given)]
        # Among the dicts there may be an SDK's own message objects, from earlier replies.
        if isinstance(self._given, Sequence) and any(isinstance(m, Mapping) for m in self._given):
            return read_messages(self._given)
        return None

    def _as_model(self) -> Any:
        """The function as a ChatModel, for judges and rewriters that use the wrapped model."""
        if not self._steerable:
            return None
        asynchronous = self._target.coroutine or self._target.async_generator
        return (_AsyncModel if asynchronous else _Model)(self._ask)

    def _ask(self, messages: Sequence[Mapping[str, str]]) -> Any:
        if isinstance(self._given, str):
            return self._call("\n\n".join(message["content"] for message in messages))
        return self._call([dict(message) for message in messages])

    def _call(self, given: Any) -> Any:
        arguments, options = list(self._arguments), dict(self._options)
        if isinstance(self._place, int):
            arguments[self._place] = given
        elif self._place:
            options[self._place] = given
        return self._target.function(*arguments, **options)

    def send(self, prompt: Prompt) -> Any:
        given = self._given
        if isinstance(given, str):
            given = "\n\n".join(filter(None, [prompt.addition, prompt.rewrites.get(0, given)]))
        elif self._steerable:
            given = steered(given, prompt)
        return self._call(given)

    def _text(self, value: Any) -> str:
        if not isinstance(value, str | None):
            raise UnguardedError(
                f"{self._name} gave a {type(value).__name__}, and only text or a stream of text "
                "can be guarded. If it calls an SDK's client, wrap that client instead"
            )
        return value or ""

    def draft(self, result: Any) -> Draft[Any]:
        # In a tuple, because a reply of None stands for a refused input.
        return Draft((result,), [Part(0, self._text(result))])

    def finish(self, outcome: Outcome[Any]) -> Any:
        (text,) = outcome.reply or ("",)
        text = outcome.changes.withheld.get(0, outcome.changes.texts.get(0, text))
        return None if text is None else Text(text)

    def open(self, source: Any) -> None:
        if not self.is_stream(source):
            raise UnguardedError(f"{self._name} gave a stream, and then a {type(source).__name__}")
        self._tokens: Tokens[str] | None = None

    def read(self, item: Any) -> list[Input[Any]]:
        if type(item) is str and item and (tokens := self._tokens):
            tokens.add(item, item)
            return [tokens] if tokens.room <= 0 else []
        if not self._text(item):
            return []
        self._tokens = Tokens(lambda text, _: text)
        return [Event(item, [Part(0, item)], choice=0)]

    def write(self, step: Any, spent: Usage) -> list[Any]:
        if isinstance(step, Tokens):
            return step.texts
        if isinstance(step, Emit):
            text = step.texts.get(0, "" if step.partial else step.raw)
        else:
            text = step.text if isinstance(step, Stop) else ""
        return [text] if text else []


class _Model:
    def __init__(self, ask: Callable[[Any], Any]) -> None:
        self._ask = ask

    def complete(self, messages: Any, *, n: int = 1, **options: Any) -> list[str]:
        return ["".join(filter(None, self._ask(messages) or "")) for _ in range(n)]


class _AsyncModel:
    def __init__(self, ask: Callable[[Any], Any]) -> None:
        self._ask = ask

    async def complete(self, messages: Any, *, n: int = 1, **options: Any) -> list[str]:
        return [await self._answer(messages) for _ in range(n)]

    async def _answer(self, messages: Any) -> str:
        answer = await settled(self._ask(messages))
        if hasattr(answer, "__aiter__"):
            answer = [piece async for piece in answer]
        return "".join(filter(None, answer or ""))
