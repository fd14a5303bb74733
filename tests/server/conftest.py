from functools import partial

import pytest

from tests.server.fleet import ERAS, Fleet, http_client, mcp_url, over_http


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    """Shared, since a server takes a second to start. Each test adds agents of its own."""
    fleet = Fleet(tmp_path_factory.mktemp("fleet"))
    with fleet.host:
        yield fleet


@pytest.fixture(scope="session")
def url(fleet):
    with fleet.launch("serve") as server:
        yield mcp_url(server)


@pytest.fixture(params=ERAS)
def era(request):
    return request.param


@pytest.fixture
def connect(url, era):
    """Gives a client for an agent."""
    return partial(over_http, url, era=era)


@pytest.fixture
async def http():
    async with http_client() as client:
        yield client
