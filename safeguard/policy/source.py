"""Reading a policy file, and remembering the line of every key."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safeguard.errors import PolicyError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 100_000  # counted with aliases expanded

Place = tuple[str | int, ...]


@dataclass(frozen=True)
class Source:
    """Where a policy came from."""

    name: str = field(default="policy", compare=False)
    lines: Mapping[Place, int] = field(default_factory=dict, compare=False)

    def error(self, place: Place, problem: str) -> PolicyError:
        """An error that names the file, the nearest known line and the key."""
        known = (place[:size] for size in range(len(place), 0, -1))
        line = next((f", line {self.lines[key]}" for key in known if key in self.lines), "")
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in place)
        where = f"{path.lstrip('.')}: " if path else ""
        message = f"{self.name}{line}: {where}{problem}"
        return PolicyError("".join(c if c.isprintable() else ascii(c)[1:-1] for c in message))


def read(path: Path) -> tuple[Any, Source]:
    """Parse a YAML (or JSON) file as plain data."""
    import yaml

    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise PolicyError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise PolicyError(f"{path}: a policy may hold at most {MAX_BYTES // 1024} KB")
    if path.suffix.lower() == ".json":  # YAML reads all of JSON but its tabs.
        data = data.replace(b"\t", b" ")
    lines: dict[Place, int] = {}
    source = Source(str(path), lines)
    try:
        _check_depth(data, path)
        loader = yaml.SafeLoader(data)
        if (root := loader.get_single_node()) is None:
            return {}, source
        _survey(root, source, lines)
        return loader.construct_document(root), source
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise PolicyError(f"{path}{line}: not valid YAML: {problem}") from None
    except yaml.YAMLError as error:
        problem = str(error).splitlines()[0]
        raise PolicyError(f"{path}: not text, or not saved as UTF-8: {problem}") from None
    except ValueError as error:  # Such as the date 2024-13-01.
        raise PolicyError(f"{path}: not valid YAML: {error}") from None


def _check_depth(data: bytes, path: Path) -> None:
    """PyYAML builds its tree by recursion, so measure the depth first."""
    import yaml

    depth = 0
    for event in yaml.parse(data, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            line = event.start_mark and event.start_mark.line + 1
            raise PolicyError(f"{path}, line {line}: nested more than {MAX_DEPTH} levels deep")


def _survey(root: Any, source: Source, lines: dict[Place, int]) -> None:
    """Note each key's line, refuse repeated keys and runaway aliases, and tidy the values."""
    pending: list[tuple[Place, Any]] = [((), root)]
    while pending:
        place, node = pending.pop()
        if len(place) > MAX_DEPTH or len(lines) > MAX_VALUES:
            raise source.error(place[:1], "its aliases expand past the limit of size or depth")
        if node.id == "scalar":  # JSON writes an emoji as two escapes.
            node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
            continue
        for index, child in enumerate(node.value):
            label, value = child if node.id == "mapping" else (child, child)
            if node.id == "mapping" and label.id != "scalar":
                raise source.error(place, "a key must be plain text")
            inner = (*place, label.value if node.id == "mapping" else index)
            first, lines[inner] = lines.get(inner), label.start_mark.line + 1
            if first:
                raise source.error(inner, f"this key is given twice, first on line {first}")
            pending.append((inner, value))
        if node.id == "mapping":  # A key with nothing after it keeps its default.
            node.value = [(key, value) for key, value in node.value if not _blank(value)]


def _blank(node: Any) -> bool:
    return bool(node.tag.endswith(":null") and not node.value)
