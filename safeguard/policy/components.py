"""From a policy's entries to the components that they name."""

import inspect
import reprlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from pydantic import ValidationError

from safeguard import registry
from safeguard.errors import MissingExtraError, PolicyError, SafeguardError
from safeguard.policy.sections import Component, Parts
from safeguard.policy.source import Place, Source

PART_ROLES: tuple[registry.Role, ...] = ("masker", "infiller", "reranker")


@contextmanager
def blame(source: Source, place: Place) -> Iterator[None]:
    """Turn a complaint about the entry at `place` into an error that points at its line."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        keys = [key for key in first["loc"] if key not in ("[key]", "str")]
        if first["type"] == "unknown_key":
            keys.append(first["ctx"]["key"])
        problem = first["msg"].removeprefix("Value error, ")
        if problem.startswith("Input "):
            problem = f"{problem.removeprefix('Input ')}; got {reprlib.repr(first['input'])}"
        raise source.error((*place, *keys), problem) from None
    except registry.ArgumentError as error:
        raise source.error((*place, error.key), str(error)) from error
    except (PolicyError, ValueError, OSError) as error:
        raise source.error(place, str(error)) from error
    except MissingExtraError:
        raise
    except SafeguardError as error:
        error.add_note(f"while building {source.error(place, 'this entry')}")
        raise


def maker(role: registry.Role, spec: Component, **offered: Any) -> Callable[[], Any]:
    """Check an entry, and return what builds it. It gets the `offered` arguments that it takes."""
    use, arguments = spec.use, dict(spec.model_extra or {})
    if not isinstance(use, str) and not hasattr(use, registry.METHODS[role]):
        raise registry.ArgumentError(
            f"expected the name of a {role}, or an object with `{registry.METHODS[role]}`"
        )
    if isinstance(use, str):
        factory = registry.find(role, use)
    else:
        factory = use if isinstance(use, type) else lambda: use
    taken = inspect.signature(factory).parameters if offered else ()
    arguments = {key: value for key, value in offered.items() if key in taken} | arguments
    return partial(factory, **registry.check_arguments(factory, arguments, type(spec).model_fields))


def pipeline_parts(use: str | Mapping[str, Any]) -> Parts:
    """The parts of a pipeline: a name of its own, [MASKER+]INFILLER[+RERANKER], or a mapping."""
    if not isinstance(use, str):
        parts = Parts.model_validate(use)
        if not parts.infiller:
            raise PolicyError('a pipeline needs an "infiller"')
        return parts
    if use in registry.PIPELINES:
        return Parts.model_validate(registry.PIPELINES[use])
    names = use.split("+")
    if len(names) > len(PART_ROLES):
        raise PolicyError(f'"{use}" has too many parts; expected MASKER+INFILLER+RERANKER')
    if len(names) == 1:
        try:
            registry.find("infiller", use)
        except registry.ArgumentError as error:
            if error.__cause__ or ":" in use:
                raise
            hint = registry.suggest(use, [*registry.PIPELINES, "MASKER+INFILLER+RERANKER"])
            raise PolicyError(f'unknown pipeline "{use}"; {hint}') from None
    roles = PART_ROLES if len(names) == len(PART_ROLES) else PART_ROLES[1:]
    return Parts.model_validate(dict(zip(roles, names, strict=False)))


def pipeline_makers(
    use: str | Mapping[str, Any], checkpoints: str, source: Source, place: Place
) -> dict[str, Callable[[], Any]]:
    """Check a pipeline, and return what builds each of its parts."""
    with blame(source, place):
        parts = pipeline_parts(use)
    makers: dict[str, Callable[[], Any]] = {}
    for role in PART_ROLES:
        if spec := getattr(parts, role):
            with blame(source, (*place, role)):
                makers[role] = maker(role, spec, checkpoints=checkpoints)
    return makers
