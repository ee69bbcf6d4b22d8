"""Create plans for the study in the working directory."""

from skillbench.agents.registry import get_agent_version
from skillbench.study.config import load_config
from skillbench.study.paths import StudyPaths
from skillbench.study.planning import create_plan

PATHS = StudyPaths()


def create_test_plan(overrides=None):
    """Return the plan for `config.yaml`, if it exists, with `overrides` applied."""
    return create_plan(load_config(PATHS, overrides), PATHS, get_agent_version)
