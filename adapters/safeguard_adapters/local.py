"""safeguard's own chat models, `LocalModel` and `RemoteModel`."""

import copy
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from safeguard.backends import LocalModel, RemoteModel
from safeguard.errors import UnguardedError
from safeguard.loop.engine import Engine
from safeguard.wire import Draft, Outcome, Part, Prompt, Request
from safeguard.wrapping import attach
from safeguard_adapters import function
from safeguard_adapters.formats.conversation import read_messages


class Replies(list[str]):
    """A plain `list` could not be given to `safeguard.report`."""


def wrap(model: Any, engine: Engine) -> Any:
    if not isinstance(model, LocalModel | RemoteModel):
        if callable(model):
            return function.wrap(model, engine)
        raise UnguardedError(f"a {type(model).__name__} is not a model; wrap(LocalModel()) is one")
    guarded: Any = copy.copy(model)
    guarded.stream = function.wrap(model.stream, engine, model)
    guarded.complete = partial(_complete, model, engine)
    if isinstance(model, LocalModel):
        guarded.complete_many = partial(_complete_many, model, engine)
    return guarded


def _complete(model: Any, engine: Engine, messages: Any, *, n: int = 1, **options: Any) -> Replies:
    def send(prompt: Prompt) -> Draft[list[str]]:
        return _draft(model.complete(function.steered(messages, prompt), n=n, **options))

    return _replies(engine.run(_request(model, messages, n), send))


def _complete_many(
    model: LocalModel, engine: Engine, conversations: Iterable[Any], **options: Any
) -> list[str]:
    """The first attempts are generated together. Each reply has a report of its own."""
    begun = [(messages, engine.begin(_request(model, messages))) for messages in conversations]
    asked = [function.steered(messages, call.opening) for messages, call in begun if call.opening]
    drafts = iter(model.complete_many(asked, **options))

    def send(messages: Any, first: list[str], prompt: Prompt) -> Draft[list[str]]:
        if first:
            return _draft([first.pop()])
        return _draft(model.complete_many([function.steered(messages, prompt)], **options))

    replies: list[str] = []
    for messages, call in begun:
        first = [next(drafts)] if call.opening else []
        replies += _replies(engine.run(call, partial(send, messages, first)))
    return replies


def _request(model: Any, messages: Sequence[Any], choices: int = 1) -> Request:
    return Request(read_messages(messages), model.name, choices, chat_model=model)


def _draft(texts: list[str]) -> Draft[list[str]]:
    return Draft(texts, [Part(index, text, choice=index) for index, text in enumerate(texts)])


def _replies(outcome: Outcome[list[str]]) -> Replies:
    changes, report = outcome.changes, outcome.report
    texts = dict(enumerate(outcome.reply or ())) | changes.texts | changes.withheld
    return attach(Replies(attach(function.Text(text), report) for text in texts.values()), report)
