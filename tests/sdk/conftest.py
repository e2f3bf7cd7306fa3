import pytest
from loopback import Provider
from sdk.doors import done, make_client, wrap


@pytest.fixture(scope="module")
def server():
    with Provider() as running:
        yield running


@pytest.fixture
def provider(server):
    server.script("Hello there. How can I help?")
    return server


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def is_async(request):
    return request.param


@pytest.fixture
async def connect(provider, is_async):
    """Makes unguarded clients, by their name in `doors`."""
    clients = []

    def make(name, **options):
        clients.append(make_client(name, provider.url, is_async, **options))
        return clients[-1]

    yield make
    for client in clients:
        await done(client.close())


@pytest.fixture
def ask(connect, provider):
    """Scripts the provider, then asks through a door of a newly wrapped client."""

    async def call(door, *answers, policy=None, **options):
        provider.script(*answers)
        return await door.ask(wrap(connect(door.client), **policy or {}), **options)

    return call


def pytest_itemcollected(item):
    # Legacy completions and the like warn on every call.
    item.add_marker(pytest.mark.filterwarnings("ignore:.*deprecated:DeprecationWarning"))
