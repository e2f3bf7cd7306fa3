"""Lines and server-sent events, from bytes that arrive in any pieces."""

import codecs
import json
from dataclasses import dataclass

from safeguard.errors import LimitError
from safeguard_adapters.formats import Json

# Far above the largest real event, a generated image in base64.
MAX_BYTES = 64 * 2**20
DONE = b"data: [DONE]\n\n"
_FIELDS = (b"event:", b"id:", b"retry:", b":")


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise LimitError(f"the provider sent a line or event of over {MAX_BYTES // 2**20} MiB")


class Lines:
    """Splits at CR and LF only: `str.splitlines` would also split JSON at a raw U+2028."""

    def __init__(self) -> None:
        self.rest = bytearray()

    def feed(self, chunk: bytes | None) -> list[bytes]:
        """The lines that this chunk completes, with their ends. None stands for the end."""
        rest = self.rest
        if chunk and not (b"\n" in chunk or b"\r" in chunk or rest.endswith(b"\r")):
            rest += chunk
            _check_size(len(rest))
            return []
        lines = (bytes(rest) + (chunk or b"")).splitlines(keepends=True)
        # A final CR may be the first half of CRLF.
        unfinished = chunk is not None and lines and not lines[-1].endswith(b"\n")
        self.rest = bytearray(lines.pop() if unfinished else b"")
        return lines


@dataclass(slots=True)
class Frame:
    """One event as it was sent, and its data."""

    raw: bytes
    data: bytes
    cut: bool = False  # the body ended before its blank line


class Frames:
    """Reads events. Lines that the protocol does not define are left out, as a client would."""

    def __init__(self) -> None:
        self._lines = Lines()
        self._raw: list[bytes] = []
        self._data: list[bytes] = []
        self._size = 0

    @property
    def idle(self) -> bool:
        """Whether the next byte begins an event."""
        return not (self._raw or self._lines.rest)

    def feed(self, chunk: bytes | None) -> list[Frame]:
        frames = []
        for line in self._lines.feed(chunk):
            line = line.removeprefix(codecs.BOM_UTF8)
            if line.startswith(b"data:"):
                self._data.append(line[5:])
            elif line in (b"\n", b"\r\n", b"\r"):
                self._raw.append(line)
                frames.append(self._take())
                continue
            elif not line.startswith(_FIELDS):
                continue
            self._raw.append(line)
            self._size += len(line)
            _check_size(self._size)
        if chunk is None and self._raw:
            last = self._take()
            frames.append(Frame(last.raw.rstrip(b"\r\n") + b"\n\n", last.data, cut=True))
        return frames

    def _take(self) -> Frame:
        frame = Frame(b"".join(self._raw), b"".join(self._data).strip())
        self._raw, self._data, self._size = [], [], 0
        return frame


def frame(name: object, data: bytes) -> bytes:
    head = f"event: {name}\n" if isinstance(name, str) and name.isprintable() else ""
    return b"%bdata: %b\n\n" % (head.encode(), b"\ndata: ".join(data.splitlines()))


def encode(event: Json) -> bytes:
    return frame(event.get("type"), json.dumps(event, separators=(",", ":")).encode())
