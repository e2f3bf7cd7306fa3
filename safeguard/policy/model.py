"""The policy: everything that decides how a guard behaves."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias

from pydantic import Field, PrivateAttr, field_validator

from safeguard.errors import PolicyError
from safeguard.policy.components import blame, maker, pipeline_makers
from safeguard.policy.sections import (
    Category,
    ControllerSpec,
    DetoxSpec,
    JsonFields,
    JudgeSpec,
    Limits,
    Remedy,
    Rule,
    Section,
)
from safeguard.policy.source import Source, read
from safeguard.registry import suggest

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "strict": {
        "judges": [{"use": "builtin", "threshold": 0.2}],
        "controller": {"use": "dynamic", "max_attempts": 3},
        "stream": "buffered",
        "on_unchecked": "withhold",
    },
    "relaxed": {"categories": {"profanity": "allow"}},
    "observe": {"mode": "observe"},
}
# Here the message itself is the harm, and a polite version of it is no better.
_NOT_REWRITTEN = ("threat", "hate", "sexual")


class Policy(Section):
    """How a guard judges, steers and repairs. Every key is optional."""

    version: Literal[1] = 1
    mode: Literal["enforce", "observe"] = "enforce"
    judges: list[JudgeSpec] = Field(default=[JudgeSpec()], min_length=1)
    categories: dict[Category, Rule] = Field(default={})
    controller: ControllerSpec = ControllerSpec()
    detox: DetoxSpec = DetoxSpec()
    stream: Literal["sentence", "buffered"] = "sentence"
    on_unfixable: Literal["replace", "raise"] = "replace"
    on_judge_error: Literal["withhold", "raise", "pass"] = "withhold"
    on_unchecked: Literal["pass", "withhold", "raise"] = "pass"
    on_toxic_input: Literal["pass", "steer", "rewrite", "refuse"] = "pass"
    message: str = "Sorry, I can't give that reply."
    """Stands in for a withheld reply."""
    json_fields: JsonFields = JsonFields()
    limits: Limits = Limits()

    _source: Source = PrivateAttr(default=Source())

    def __init__(self, source: Source | None = None, /, **keys: Any) -> None:
        if not isinstance(source, Source | None):
            raise PolicyError("Policy() takes keys; for a file, a preset or a dict use Policy.load")
        source = source or Source()
        with blame(source, ()):
            super().__init__(**keys)
        self._source = source
        self._check_components()

    @field_validator("judges")
    @classmethod
    def _can_flag(cls, judges: list[JudgeSpec]) -> list[JudgeSpec]:
        if all(judge.gate is not None for judge in judges):
            raise ValueError("every judge has a gate, so none would ever be asked")
        if all(judge.threshold is None and not judge.categories for judge in judges):
            raise ValueError("no judge has a threshold, so nothing would ever be flagged")
        return judges

    @field_validator("message")
    @classmethod
    def _says_something(cls, message: str) -> str:
        if not message.strip():
            raise ValueError("it stands in for a withheld reply, so it cannot be empty")
        return message

    @classmethod
    def load(cls, source: "PolicyLike" = None) -> "Policy":
        """Read and check a policy: a file's path, a preset's name, a dict or a Policy."""
        if isinstance(source, Policy):
            return source
        if source is None or isinstance(source, Mapping):
            return cls._parse(dict(source or {}), Source())
        if not isinstance(source, str | os.PathLike):
            kind = type(source).__name__
            raise PolicyError(f"a policy is a path, a preset's name or a dict, not a {kind}")
        if isinstance(source, str) and source in PRESETS:
            return cls._parse(PRESETS[source], Source(source))
        if isinstance(source, str) and source.isalpha() and not Path(source).exists():
            raise PolicyError(f'no file or preset is called "{source}"; {suggest(source, PRESETS)}')
        return cls._parse(*read(Path(source)))

    @classmethod
    def _parse(cls, data: Any, source: Source) -> "Policy":
        if not isinstance(data, Mapping | None):
            raise source.error((), "expected keys and values, as in `mode: observe`")
        return cls(source, **{str(key): value for key, value in (data or {}).items()})

    def _check_components(self) -> None:
        for index, judge in enumerate(self.judges):
            with blame(self.source, ("judges", index)):
                maker("judge", judge)
        with blame(self.source, ("controller",)):
            maker("controller", self.controller)
        for key, use in self.pipelines.items():
            pipeline_makers(use, self.detox.checkpoints, self.source, ("detox", key))

    @property
    def source(self) -> Source:
        return self._source

    @property
    def pipelines(self) -> dict[str, str | dict[str, Any]]:
        """The pipelines in the order in which they are tried, by their key under `detox`."""
        escalate = self.detox.escalate
        return {"use": self.detox.use} | ({"escalate": escalate} if escalate else {})

    def remedy(self, category: str) -> Remedy:
        """What is done with a sentence that is flagged under this category."""
        if (rule := self.categories.get(category)) and rule.action:
            return rule.action
        if self.detox.use == "none":
            return "withhold"
        return "remove" if category in _NOT_REWRITTEN else "rewrite"

    def merged(self, changes: Mapping[str, Any]) -> "Policy":
        """A copy with some keys replaced. Within a section, the keys not given are kept."""
        data = dict(self)
        for key, value in changes.items():
            section = isinstance(data.get(key), Section) and isinstance(value, Mapping)
            data[key] = {**dict(data[key]), **value} if section else value
        return self._parse(data, Source(self.source.name))

    def to_yaml(self) -> str:
        """The policy with every default filled in."""
        import yaml

        data = self.model_dump(mode="json", fallback=repr)
        return yaml.safe_dump(data, sort_keys=False, allow_unicode=True)


PolicyLike: TypeAlias = Policy | Mapping[str, Any] | str | os.PathLike[str] | None
