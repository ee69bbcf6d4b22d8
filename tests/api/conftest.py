import pytest

from support.relays import open_relay_client


@pytest.fixture
def relay_client(api, tmp_path_factory):
    # Not `tmp_path`, which can exceed the maximum length of a socket path.
    with open_relay_client(api, tmp_path_factory.mktemp("relay")) as client:
        yield client
