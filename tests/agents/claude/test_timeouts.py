"""The timeout that the model sets on a Bash call."""

import sys

import pytest

from support.fake_api import (
    create_script,
    create_tool_block,
)

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="only Linux has CPU affinity and wait times"
)


@pytest.mark.parametrize("sandbox", ["bubblewrap", pytest.param("none", marks=pytest.mark.slow)])
def test_bash_timeout_is_enforced_and_call_is_unchanged_for_model(api, execute_run, sandbox):
    calls = [
        create_tool_block("Bash", command="echo begun; sleep 100; echo ended", timeout=500),
        create_tool_block("Bash", command="cd data; cat <<'E' | tr a b\na\nE", timeout=60_000),
        create_tool_block("Bash", command="basename $PWD # remark", timeout=60_000),
    ]
    api.agent = create_script(*calls)
    assert execute_run(sandbox=sandbox).attempt.outcome == "completed"
    timeout_output, *other_outputs = api.list_tool_results()
    assert "begun\nCommand timed out after 0.5s" in timeout_output
    assert other_outputs == ["b", "data"]
    assert "# limit" not in api.requests_json
    assert '"timeout": 500' in api.requests_json
