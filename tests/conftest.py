import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.runner.attempt import get_or_execute_run
from skillbench.sandbox.cpus import get_allowed_cpus, use_affinity
from skillbench.sandbox.scratch import open_scratch_directory
from skillbench.study.run_id import RunId
from skillbench.workflow import session
from support.fake_api import API_KEY, SKILL_TEXT, FakeApi
from support.harbor import import_base_image
from support.plans import create_test_plan
from support.studies import build_minimal_environment

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def require_program():
    """A function that returns a program's path, and skips the test without it, except in CI."""

    def find_program(program):
        path = shutil.which(program)
        if path is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
        return path

    return find_program


@pytest.fixture
def shared_directory(request):
    """The directory of public data beside the checkout, which only slow tests may use."""
    assert request.node.get_closest_marker("slow"), "quick tests use nothing outside the clone"
    directory = SHIPPED_DIRECTORY.parent / "shared"
    if not directory.is_dir():
        pytest.skip("there is no ../shared directory")
    return directory


@pytest.fixture
def single_cpu():
    """Restrict the test to one CPU. Request it before `api`, whose threads then inherit that."""
    with use_affinity(get_allowed_cpus()[-1:]):
        yield


@pytest.fixture
def api():
    server = FakeApi()
    yield server
    server.close()


@pytest.fixture(scope="session")
def minimal_environment(tmp_path_factory):
    """Settings for an agent environment without packages."""
    return build_minimal_environment(tmp_path_factory.mktemp("environment"))


@pytest.fixture(scope="session")
def cache_dir():
    """The checkout's own cache, where tests that really sample keep the agent's environment."""
    return SHIPPED_DIRECTORY / ".cache"


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """An empty working directory, with no credential in the environment."""
    monkeypatch.chdir(tmp_path)
    for name in ("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(session.PLAN_VARIABLE, "")
    yield tmp_path
    session.exit_callbacks.pop_all()


@pytest.fixture
def write_files(tmp_path, monkeypatch):
    """A function that writes files, by their path in an empty study."""
    monkeypatch.chdir(tmp_path)

    def write_files(files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)

    return write_files


@pytest.fixture
def create_paid_plan(tmp_path, monkeypatch, api, minimal_environment, require_program):
    """A function that plans a paid study in an empty directory, with `api` as its model."""
    require_program("bwrap")
    study_directory = tmp_path / "parent" / "study"
    (study_directory / "results").mkdir(parents=True)
    monkeypatch.chdir(study_directory)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", api.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", API_KEY)
    monkeypatch.delenv("CLAUDE_CODE_OAUTH_TOKEN", raising=False)
    monkeypatch.setattr("skillbench.runner.attempt.FIRST_BACK_OFF_SECONDS", 0)
    (study_directory / "SKILL.md").write_text(SKILL_TEXT)
    defaults = {
        "skill": "SKILL.md",
        "agent": "claude",
        "tasks": ["T1_hierarchical"],
        "api_retries": 0,
        "attempts": 1,
    }
    return lambda **config: create_test_plan({**defaults, **minimal_environment, **config})


@pytest.fixture
def execute_run(create_paid_plan):
    """A function that executes one run of such a plan, and returns its record."""

    def execute_run(arm="no_skill", rep=0, **config):
        return get_or_execute_run(create_paid_plan(**config), RunId("T1_hierarchical", arm, rep))

    return execute_run


@pytest.fixture(scope="session")
def podman_settings_file(require_program):
    """The settings of a private Podman store that has the base image of `support.harbor`."""
    for program in ("bwrap", "curl", "podman"):
        require_program(program)
    # A short path, because Podman limits the length of its run directory.
    with open_scratch_directory() as directory:
        yield import_base_image(directory)


@pytest.fixture
def base_image(podman_settings_file, monkeypatch):
    """Make Podman use the private store."""
    monkeypatch.setenv("CONTAINERS_STORAGE_CONF", str(podman_settings_file))
