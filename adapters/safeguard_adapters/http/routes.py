"""How each HTTP path of an API is treated."""

import re
from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import unquote, urlsplit

from safeguard.errors import UnguardedError
from safeguard_adapters.formats import Call
from safeguard_adapters.formats.stored import Finder

# Errors with these statuses come before any model has run, so they quote none.
WITHOUT_MODEL = (401, 403, 404, 429)


class Treatment(StrEnum):
    GENERATED = "generated"  # the whole guard: steered, judged, regenerated, repaired
    STORED = "stored"  # judged and repaired
    BATCH = "batch"  # JSON lines, each judged and repaired
    FILE = "file"  # written by a model's code: judged if it is text, never edited
    PASSED = "passed"  # holds no text that a model wrote
    REFUSED = "refused"


@dataclass(frozen=True, slots=True)
class Route:
    """Paths, each with an optional method. `*` is one segment; `/**` is any number, or none."""

    treatment: Treatment
    paths: tuple[str, ...]
    format: type[Call] | None = None
    replies: Finder | None = None


def refusal(what: str) -> UnguardedError:
    return UnguardedError(
        f"{what} cannot be guarded. To use it without the guard, call it on "
        "safeguard.unwrap(client)"
    )


def _pattern(path: str) -> str:
    method, _, path = path.rpartition(" ")
    escaped = re.escape(path).replace(r"/\*\*", "(?:/.*)?").replace(r"\*", "[^/]+")
    return f"(?:{method or '[A-Z]+'}) {escaped}"


class Routes:
    """An API's table. The first route that matches a path applies."""

    def __init__(self, *routes: Route) -> None:
        self.routes = routes
        groups = ("|".join(map(_pattern, route.paths)) for route in routes)
        self._pattern = re.compile("|".join(f"({group})" for group in groups))

    def find(self, method: str, path: str) -> Route | None:
        # The HTTP client would resolve dots, and so reach another route than the one matched.
        if ".." in unquote(path).split("/"):
            return None
        found = self._pattern.fullmatch(f"{method.upper()} {path}")
        return self.routes[found.lastindex - 1] if found and found.lastindex else None


def path_of(url: str, base_url: object) -> str:
    """A request's path below the client's base URL."""
    return "/" + urlsplit(url.removeprefix(str(base_url)) if "://" in url else url).path.strip("/")
