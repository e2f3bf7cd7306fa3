import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest


@contextmanager
def _serving(command, log, **options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = ["--host", "127.0.0.1", "--port", str(port)]
    with (
        log.open("w") as output,
        subprocess.Popen([*command, *address], stdout=output, stderr=output, **options) as server,
    ):
        try:
            deadline = time.monotonic() + 400
            while not _listens(port):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def _listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.fixture(scope="session")
def serving():
    """Runs a server's command on a free port of 127.0.0.1, and gives its URL."""
    return _serving
