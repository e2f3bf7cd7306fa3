import socket
import subprocess

import pytest
import redis
from tenacity import Retrying, stop_after_delay, wait_fixed


class RedisServer:
    """A real redis-server on loopback, which keeps nothing over a restart."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url, self._folder = f"redis://127.0.0.1:{self.port}", folder
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        self.process = subprocess.Popen(
            ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""],
            cwd=self._folder,
            stdout=subprocess.DEVNULL,
        )
        Retrying(stop=stop_after_delay(20), wait=wait_fixed(0.02))(self.client.ping)

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def redis_server(tmp_path):
    server = RedisServer(tmp_path)
    server.start()
    yield server
    server.kill()
    server.client.close()


@pytest.fixture
def sqlite(tmp_path):
    return f"sqlite:///{tmp_path / 'state.db'}"


@pytest.fixture(params=["sqlite", "redis_server"])
def store(request):
    """The URL of an empty store of each kind."""
    found = request.getfixturevalue(request.param)
    return getattr(found, "url", found)
