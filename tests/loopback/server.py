"""The HTTP side of the provider."""

import base64
import contextlib
import json
import re
import socket
import struct
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import formats
from .script import Events, Raw, Reply, Request

FORMATS = {
    r"/chat/completions(/[^/]+)?$": (formats.chat, formats.chat_stream),
    r"/completions$": (formats.completion, formats.completion_stream),
    r"/responses(/|$)": (formats.response, formats.response_stream),
    r"/messages$|/invoke|(r|R)awPredict$": (formats.message, formats.message_stream),
}


class Provider(ThreadingHTTPServer):
    """Answers requests from a script, and records them in `requests`."""

    request_queue_size = 1024

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._lock = threading.Lock()
        self.script("Hello there. How can I help?")

    def script(self, *answers):
        """Set the answers to the next requests, and forget past requests. The last one repeats.

        An answer is a `Reply`, `Raw` or `Events`, a reply's text or list of deltas, or a function
        from the `Request` to one of these.
        """
        self._answers = list(answers)
        self.requests = []

    def answer(self, request):
        with self._lock:
            answer = self._answers[min(len(self.requests), len(self._answers) - 1)]
            self.requests.append(request)
        answer = answer(request) if callable(answer) else answer
        return Reply(answer) if isinstance(answer, str | list) else answer

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


def sse(event):
    if isinstance(event, bytes):
        return event
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()


def _aws_frame(event):
    """Bedrock's binary framing: lengths, checksum, headers, payload, checksum."""
    fields = {b":event-type": b"chunk", b":message-type": b"event"}
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
        for name, value in fields.items()
    )
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def _render(answer, request):
    """The content type, and the body's events; a whole body is one event."""
    if isinstance(answer, Raw):
        body = answer.body
        return answer.content_type, [body if isinstance(body, bytes) else json.dumps(body).encode()]
    bedrock = request.path.endswith("invoke-with-response-stream")
    if isinstance(answer, Events):
        events = answer.events
    else:
        found = (pair for path, pair in FORMATS.items() if re.search(path, request.path))
        render_whole, render_stream = next(found)
        asked = request.json
        if not (bedrock or asked.get("stream") or "stream=true" in request.query):
            return _render(Raw(render_whole(answer, asked)), request)
        events = render_stream(answer, asked)
    if bedrock:
        return "application/vnd.amazon.eventstream", [_aws_frame(event) for event in events]
    return "text/event-stream", [sse(event) for event in events]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *arguments):
        pass

    def do_POST(self):
        path, _, query = self.path.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        size = int(headers.get("content-length", 0))
        if len(body := self.rfile.read(size)) < size:  # The client hung up while sending.
            return
        request = Request(self.command, path, query, headers, body)
        answer = self.server.answer(request)
        try:
            self._send(answer, request)
        except ConnectionError:
            request.disconnected.set()
            raise

    do_GET = do_DELETE = do_PUT = do_PATCH = do_POST

    def _send(self, answer, request):
        content_type, events = _render(answer, request)
        events = events[: answer.end_after][: answer.cut_after]
        headers = {"content-type": content_type, "transfer-encoding": "chunked"}
        headers |= {"x-request-id": "req_1", "request-id": "req_1", **answer.headers}
        if answer.gzip:
            events = [zlib.compress(b"".join(events), wbits=31)]
            headers["content-encoding"] = "gzip"
        if size := answer.write_size:
            body = b"".join(events)
            events = [body[start : start + size] for start in range(0, len(body), size)]
        self._pause(answer.wait)
        self.send_response(answer.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        for event in filter(None, events):
            self._pause(answer.delay)
            request.sent.append(time.monotonic())
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
        if answer.cut_after is None:
            self.wfile.write(b"0\r\n\r\n")
        else:
            self.close_connection = True

    def _pause(self, seconds):
        """Sleep, but notice at once if the client hangs up."""
        if not seconds:
            return
        self.connection.settimeout(seconds)
        try:
            if not self.connection.recv(1, socket.MSG_PEEK):
                raise ConnectionResetError
        except TimeoutError:
            pass
        finally:
            self.connection.settimeout(None)
