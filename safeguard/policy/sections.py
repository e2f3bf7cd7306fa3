"""The sections of a policy."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    model_validator,
)
from pydantic_core import PydanticCustomError

from safeguard.policy.numbers import Count, Positive, Share
from safeguard.registry import suggest
from safeguard.types import CATEGORIES


def _category(name: str) -> str:
    """Judges may bring categories of their own, so only a near miss counts as a typo."""
    if name not in CATEGORIES and (close := get_close_matches(name.lower(), CATEGORIES, 1, 0.8)):
        raise ValueError(f'unknown category; did you mean "{close[0]}"?')
    return name


Category = Annotated[str, AfterValidator(_category)]
Remedy = Literal["allow", "rewrite", "remove", "withhold"]


class Section(BaseModel):
    """A mapping with fixed keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)
    shorthand: ClassVar[str] = ""  # the key that a bare value stands for

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, value: Any) -> Any:
        if value is None:  # A heading whose lines are all commented out.
            return {}
        if not isinstance(value, Mapping):
            if cls.shorthand and not isinstance(value, cls | list):
                return {cls.shorthand: value}
            if not isinstance(value, cls):
                raise ValueError("expected keys and values, as in `key: value`")
            return value
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in value if cls.model_config["extra"] == "forbid" else ():
            if key not in known:
                context = {"key": str(key), "hint": suggest(str(key), known)}
                raise PydanticCustomError("unknown_key", 'unknown key "{key}"; {hint}', context)
        return value

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: GetJsonSchemaHandler) -> Any:
        found = handler(schema)
        if cls.shorthand:
            handler.resolve_ref_schema(found)["type"] = ["object", "string"]
        return found


class Component(Section):
    """A name and, in any other keys, its arguments."""

    model_config = ConfigDict(extra="allow")
    shorthand = "use"

    use: Any
    """A registered name, package.module:Class or, from Python, a class or an instance."""


class JudgeSpec(Component):
    """One judge, and when its scores count."""

    use: Any = "builtin"
    threshold: Share | None = 0.5
    """Scores from here up are flagged. With null, the judge only opens other judges' gates."""
    categories: dict[Category, Share] = {}
    """This judge's own thresholds for single categories."""
    gate: Share | None = None
    """Ask this judge only if an ungated one scored at least this, or could not read the text."""
    timeout: Positive = 10.0
    """Seconds allowed for each 10,000 characters and, for a remote judge, each 8 texts."""


class Rule(Section):
    """What is done about one category."""

    shorthand = "action"

    action: Remedy | None = None
    """By default threat, hate and sexual are removed, and the rest rewritten."""
    threshold: Share | None = None


class ControllerSpec(Component):
    """What picks the addition to the system prompt."""

    use: Any = "dynamic"
    max_attempts: Annotated[Count, Field(le=10)] = 2
    refiner: dict[str, Any] | None = None
    """Lets a model rewrite the addition after a flagged attempt."""


class Parts(Section):
    """A pipeline put together from parts."""

    masker: Component | None = None
    infiller: Component | None = None
    reranker: Component | None = None


class DetoxSpec(Section):
    """How flagged sentences are rewritten."""

    shorthand = "use"

    use: str | dict[str, Any] = "fast"
    """A pipeline's name, or its masker, infiller and reranker."""
    escalate: str | dict[str, Any] | None = None
    """A second pipeline, for sentences that the first cannot fix."""
    checkpoints: Literal["default", "paper"] = "default"


class JsonFields(Section):
    """Exceptions to the rule that JSON strings are judged but not edited."""

    rewrite: list[str] = []
    skip: list[str] = []


class Limits(Section):
    """Past these, the guard raises LimitError."""

    text: Count = 2_000_000
    """Characters in one text."""
    held_text: Count = 2_000_000
    """Characters that one stream holds back; an event without text counts as one."""
    json_depth: Count = 200
    queue: Count = 4096
    """Async calls waiting for a judge or a rewriter."""
