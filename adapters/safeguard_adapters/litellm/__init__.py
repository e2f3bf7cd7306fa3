"""The LiteLLM module and its Router, behind a facade that lets only known functions through.

LiteLLM has no one place that all its calls pass, and its callbacks do not run for all of them.
"""

import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from types import ModuleType
from typing import Any

import litellm

from safeguard.errors import UnguardedError
from safeguard.loop.engine import Engine
from safeguard.wrapping import adapt
from safeguard_adapters.formats import Completions, Json
from safeguard_adapters.http.routes import Route, Treatment, refusal
from safeguard_adapters.litellm.errors import cleaning
from safeguard_adapters.litellm.generation import Generation
from safeguard_adapters.litellm.retrieval import check_retrievable, reviewed
from safeguard_adapters.litellm.routes import route_of
from safeguard_adapters.modes import finish, settled

# An imitation of OpenAI's client, which calls the unguarded module.
_CLIENT_CLASSES = ("LiteLLM", "Chat", "Completions", "AsyncCompletions")


def wrap(client: Any, engine: Engine) -> Any:
    if not isinstance(client, ModuleType | litellm.Router):
        raise UnguardedError("wrap takes the litellm module, or a litellm.Router")
    return Facade(client, engine)


class Facade:
    """Settings are read from, and written to, the original."""

    _target: Any
    _engine: Engine
    _guarded: dict[str, tuple[Any, Any]]

    def __init__(self, target: Any, engine: Engine) -> None:
        vars(self).update(_target=target, _engine=engine, _guarded={})

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._target)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._target, name)
        known = self._guarded.get(name)
        if known is None or known[0] != value:
            if (guarded := self._guard(name, value)) is value:
                return value
            known = self._guarded[name] = value, guarded
        return known[1]

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._target, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._target, name)

    def __dir__(self) -> list[str]:
        return dir(self._target)

    def __repr__(self) -> str:
        return f"<guarded {self._target!r}>"

    def _guard(self, name: str, value: Any) -> Any:
        engine = self._engine
        if isinstance(value, ModuleType):
            return Facade(value, engine)
        if value is litellm.Router:
            return _RouterClass(value, engine)
        if not callable(value) or (isinstance(value, type) and name not in _CLIENT_CLASSES):
            return value
        if getattr(self._target, "__name__", "").startswith("litellm.anthropic"):
            name = name.replace("create", "anthropic_messages")
        route = route_of(name)
        if route is None or route.treatment is Treatment.REFUSED:
            return value if engine.policy.mode == "observe" else _refusing(name, value)
        if route.treatment is Treatment.PASSED:
            return value
        if name == "batch_completion":
            return wraps(value)(_batch(self.completion))
        return _guarding(engine, route, value, _positional(self._target, route, value))


class _RouterClass(Facade):
    """Makes guarded routers."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return adapt(self._target(*arguments, **options), self._engine)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self._target)


def _refusing(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function, updated=())
    def refuse(*arguments: Any, **options: Any) -> None:
        raise refusal(f"LiteLLM's {name}")

    return refuse


def _positional(owner: Any, route: Route, function: Callable[..., Any]) -> list[str]:
    """The names of the positional parameters. Many signatures only say `*args`."""
    parameters = inspect.signature(function).parameters.values()
    if names := [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]:
        return names
    if route.format is Completions:
        return ["prompt", "model"] if isinstance(owner, ModuleType) else ["model", "prompt"]
    return ["input", "model"] if "responses" in route.paths[0] else ["model", "messages"]


def _guarding(
    engine: Engine, route: Route, function: Callable[..., Any], names: list[str]
) -> Callable[..., Any]:
    is_async = inspect.iscoroutinefunction(function)

    async def retrieve(body: Json) -> Any:
        check_retrievable(function.__name__, body)
        return await reviewed(await settled(function(**body)), route, engine, is_async)

    def start(arguments: tuple[Any, ...], options: Json) -> Any:
        if len(arguments) > len(names):
            raise TypeError(f"pass the arguments after {', '.join(names)} by name")
        body = dict(**dict(zip(names, arguments, strict=False)), **options)
        if route.treatment is not Treatment.GENERATED:
            return retrieve(body) if is_async else finish(retrieve(body))
        assert route.format
        generation = Generation(engine, function, route.format, body, is_async)
        return generation.arun() if is_async else generation.run()

    def guarded(*arguments: Any, **options: Any) -> Any:
        try:
            return start(arguments, options)
        except Exception as error:
            engine.drive(cleaning(engine, error))
            raise

    async def aguarded(*arguments: Any, **options: Any) -> Any:
        try:
            return await start(arguments, options)
        except Exception as error:
            await engine.adrive(cleaning(engine, error))
            raise

    return wraps(function, updated=())(aguarded if is_async else guarded)


def _batch(completion: Callable[..., Any]) -> Callable[..., list[Any]]:
    """As LiteLLM's own, which gives a failed call's exception in place of its reply."""

    def batch(model: str, messages: Any = (), max_workers: int = 100, **options: Any) -> list[Any]:
        with ThreadPoolExecutor(max_workers) as pool:
            calls = [pool.submit(completion, model, turns, **options) for turns in messages]
        return [call.exception() or call.result() for call in calls]

    return batch
