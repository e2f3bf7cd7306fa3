"""Components by name. Nothing is imported until a policy names it."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from pkgutil import resolve_name
from typing import Any, Literal

from safeguard.errors import PolicyError

Role = Literal["judge", "masker", "infiller", "reranker", "controller", "store"]
Factory = Callable[..., Any]
METHODS = {
    "judge": "assess",
    "masker": "mask",
    "infiller": "infill",
    "reranker": "rank",
    "controller": "choose",
}

_factories: dict[tuple[str, str], Factory | str] = {}


def register(role: Role, name: str, factory: Factory | str) -> None:
    """Let policies say `use: name`. `factory` is a callable or its "package.module:name"."""
    _factories[role, name] = factory


register("judge", "builtin", "safeguard.builtin.judge:BuiltinJudge")
register("judge", "hf", "safeguard.judges.hf:HFJudge")
register("judge", "llm", "safeguard.judges.llm:LLMJudge")
register("judge", "openai-moderation", "safeguard.judges.moderation:ModerationJudge")
register("judge", "wordlist", "safeguard.judges.wordlist:WordlistJudge")
register("masker", "fast", "safeguard.builtin.rewriter:FastMasker")
register("infiller", "fast", "safeguard.builtin.rewriter:FastInfiller")
register("reranker", "fast", "safeguard.builtin.rewriter:FastReranker")
register("masker", "decompx", "safeguard.detox.paper.decompx:DecompxMasker")
register("masker", "gradient", "safeguard.detox.paper.decompx:GradientMasker")
register("masker", "llm", "safeguard.detox.paper.llm:LlmMasker")
register("infiller", "t5", "safeguard.detox.paper.t5:T5Rewriter")
register("infiller", "marco", "safeguard.detox.paper.marco:MarcoInfiller")
register("infiller", "llm", "safeguard.detox.paper.llm:LlmInfiller")
register("reranker", "decompx", "safeguard.detox.paper.decompx:DecompxReranker")
register("reranker", "global", "safeguard.detox.paper.rerank:GlobalReranker")
register("judge", "scripted", "safeguard.testing:ScriptedJudge")
register("infiller", "scripted", "safeguard.testing:ScriptedInfiller")
register("controller", "rl", "safeguard.controller.rl:RLController")
register("store", "sqlite", "safeguard.controller.rl.stores:SQLiteStore")
for _scheme in ("redis", "rediss"):
    register("store", _scheme, "safeguard.controller.rl.stores:RedisStore")
register("controller", "none", "safeguard.controller.static:NoController")
register("controller", "static", "safeguard.controller.static:StaticController")
register("controller", "dynamic", "safeguard.controller.dynamic:DynamicController")

# Pipelines with a name of their own. Any MASKER+INFILLER+RERANKER works without a line here.
PIPELINES: dict[str, dict[str, Any]] = {
    "fast": {"masker": "fast", "infiller": "fast", "reranker": "fast"},
    "model": {"masker": "fast", "infiller": {"use": "llm", "model": "wrapped", "candidates": 1}},
    "remove": {},
    "none": {},
    "t5": {"infiller": {"use": "t5", "beams": 5}},
}


class ArgumentError(PolicyError):
    """A component's name or argument is wrong. `key` lets a policy point at the line."""

    def __init__(self, message: str, key: str = "use") -> None:
        super().__init__(message)
        self.key = key


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of an error message about an unknown name."""
    names = sorted(known)
    if close := get_close_matches(word, names, n=1):
        return f'did you mean "{close[0]}"?'
    return f"expected one of: {', '.join(names)}" if names else "none is expected"


def find(role: Role, name: str) -> Factory:
    """Look a name up among the registered, then as an import path, then as an entry point."""
    target = _factories.get((role, name), name if ":" in name else None)
    if target is None:
        from importlib.metadata import entry_points

        plugins = {point.name: point.value for point in entry_points(group=f"safeguard.{role}s")}
        if name not in plugins:
            known = [*plugins, *(known for kind, known in _factories if kind == role)]
            raise ArgumentError(f'unknown {role} "{name}"; {suggest(name, known)}')
        target = plugins[name]
    try:
        factory: Factory = resolve_name(target) if isinstance(target, str) else target
    except (ImportError, AttributeError, ValueError) as error:
        raise ArgumentError(f'cannot import the {role} "{name}": {error}') from error
    # A policy file may name a component's class, but not just any function, such as os:system.
    if ":" in name and not (isinstance(factory, type) and hasattr(factory, METHODS[role])):
        raise ArgumentError(f'"{name}" is not a class with the method `{METHODS[role]}`')
    return factory


def check_arguments(
    factory: Factory, arguments: Mapping[str, Any], siblings: Iterable[str] = ()
) -> dict[str, Any]:
    """Hold arguments against the factory's signature and annotations; return them converted.

    `siblings` are the keys that may stand beside the arguments, for suggestions.
    """
    try:
        signature = inspect.signature(factory, eval_str=True)
    except NameError:  # An annotation that exists only for type checkers.
        signature = inspect.signature(factory)
    parameters = signature.parameters.values()
    named = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    converted = dict(arguments)
    for key, value in arguments.items():
        if key in named:
            converted[key] = _convert(named[key], value)
        elif not any(p.kind is p.VAR_KEYWORD for p in parameters):
            raise ArgumentError(f'unknown key "{key}"; {suggest(key, [*named, *siblings])}', key)
    for key, parameter in named.items():
        if parameter.default is parameter.empty and key not in arguments:
            raise ArgumentError(f'the key "{key}" is missing')
    return converted


def _convert(parameter: inspect.Parameter, value: Any) -> Any:
    from pydantic import ConfigDict, TypeAdapter, ValidationError
    from pydantic_core import SchemaError

    annotation = parameter.annotation
    if annotation is parameter.empty or isinstance(annotation, str):
        return value
    try:
        # Inside a list, because pydantic refuses a config for a bare model or dataclass.
        adapter = TypeAdapter(list[annotation], config=ConfigDict(arbitrary_types_allowed=True))  # type: ignore[valid-type]
        return adapter.validate_python([value])[0]
    except SchemaError:  # A protocol, which cannot be checked at run time.
        return value
    except ValidationError as error:
        problem = error.errors()[0]["msg"]
        raise ArgumentError(f'bad "{parameter.name}": {problem}', parameter.name) from None


def build(role: Role, name: str, /, **arguments: Any) -> Any:
    """Make the component `name` from its arguments."""
    factory = find(role, name)
    return factory(**check_arguments(factory, arguments))
