"""A sandbox on an overlay of a root directory. No container engine is involved."""

import pytest

from skillbench.sandbox.base import ImageRoot, SandboxSpec
from skillbench.sandbox.process import run_sandboxed
from skillbench.sandbox.proxy import AllowList, serve_proxy
from skillbench.sandbox.python import PythonEnvironment
from skillbench.sandbox.registry import create_sandbox
from skillbench.sandbox.scratch import open_scratch_directory
from skillbench.sandbox.snapshot import restore_snapshot, save_snapshot
from support.file_server import serve_content
from support.harbor import create_root_directory

pytestmark = [pytest.mark.slow, pytest.mark.ci]


@pytest.fixture(scope="module")
def root_directory(tmp_path_factory, require_program):
    for program in ("bwrap", "curl"):
        require_program(program)
    root = tmp_path_factory.mktemp("odd,name:")
    create_root_directory(root)
    return root


def run_script(root_directory, scratch, script, *, variables=(), **options):
    spec = SandboxSpec(
        scratch,
        PythonEnvironment.from_current_interpreter(),
        create_sandbox("bubblewrap"),
        working_directory="/",
        variables={"PATH": "/bin", **dict(variables)},
        image=ImageRoot([root_directory], 0, 0),
        **options,
    )
    result = run_sandboxed(spec, ["bash", "-ec", script], timeout_seconds=30)
    assert result.exit_code == 0, result.output
    return result.output


def test_changes_are_restored_and_leave_image_intact(root_directory, tmp_path):
    work = (
        "rm /etc/passwd; rm -r /home; mkdir /home /locked; echo 1 > /locked/f; "
        "chown 5:5 /locked/f; chmod 0 /locked/f /locked"
    )
    with open_scratch_directory() as scratch:
        run_script(root_directory, scratch, work)
        changes = save_snapshot(scratch / "workspace", tmp_path, {})
    assert (list(changes.files), changes.removed) == (["locked/f"], ["etc/passwd"])
    with open_scratch_directory() as scratch:
        (scratch / "workspace").mkdir()
        restore_snapshot(tmp_path, {}, scratch / "workspace")
        output = run_script(root_directory, scratch, "find /etc /home; cat /locked/f; id -u")
    assert output.split() == ["/etc", "/home", "1", "0"]
    assert (root_directory / "home/dev").is_dir() and not scratch.exists()


def test_program_inherits_no_variable_of_host(root_directory, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "canary")
    with open_scratch_directory() as scratch:
        output = run_script(root_directory, scratch, "env; cat /proc/*/environ || true")
    assert "PATH=/bin" in output and "canary" not in output


def test_proxy_is_only_route_to_host(root_directory):
    with serve_content(b"index") as index, open_scratch_directory() as scratch:
        allow_list = AllowList((index.host,))
        with serve_proxy(allow_list, lambda fetch: None) as channel:
            output = run_script(
                root_directory,
                scratch,
                f"curl -s {index.host}; ! curl -s --noproxy '*' {index.host}",
                variables=allow_list.build_variables(),
                proxy_channel=channel,
            )
    assert (output, len(index.requests)) == ("index", 1)
