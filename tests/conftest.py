import gc
import os

import pytest
import structlog
from hypothesis import settings
from loopback import Provider

from safeguard import loading

os.environ["LITELLM_OFFLINE_MODE"] = "true"
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"

settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.register_profile("long", max_examples=20_000, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


@pytest.fixture(autouse=True)
def unconfigured_structlog():
    """`capture_logs` leaves structlog configured, and later tests' events would be printed."""
    yield
    structlog.reset_defaults()


def pytest_runtest_teardown(item, nextitem):
    """Free the models between folders, so that their gigabytes do not add up."""
    if nextitem and nextitem.path.parent != item.path.parent:
        loading._loaded.clear()
        gc.collect()
