"""Reading an endpoint from the environment."""

import pytest

from skillbench.api.endpoints import Endpoint
from skillbench.errors import UserError
from support.fake_api import API_KEY

SECRET = "wrkspc_01AbCdEfGhIjKlMn"


@pytest.mark.parametrize("line", [SECRET, f"a b: {SECRET}", f"name: {SECRET}é"])
def test_malformed_header_error_gives_line_number_without_value(monkeypatch, api, line):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", api.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", API_KEY)
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", f"good: one\n{line}")
    with pytest.raises(UserError, match="line 2: expected `Name: value`") as exception_info:
        Endpoint.from_environment()
    assert SECRET not in str(exception_info.value)
