"""A study must use one type of credential throughout."""

import pytest

from skillbench.errors import UserError
from skillbench.runner.credential_check import check_credential_unchanged
from support.fake_api import API_KEY


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY"),
        ("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"),
    ],
)
def test_credential_check_accepts_renewal_but_rejects_other_type(
    execute_run, create_paid_plan, monkeypatch, first, second
):
    monkeypatch.setenv(first, API_KEY)
    monkeypatch.delenv(second, raising=False)
    execute_run()
    monkeypatch.setenv(first, API_KEY + "-renewed")
    check_credential_unchanged(create_paid_plan())
    monkeypatch.delenv(first)
    monkeypatch.setenv(second, API_KEY)
    with pytest.raises(UserError, match=f"Set {first} and unset {second}"):
        check_credential_unchanged(create_paid_plan())
    check_credential_unchanged(create_paid_plan(timeout_seconds=5))
