"""Select an agent by name."""

from collections.abc import Callable

from skillbench.agents.base import Agent
from skillbench.agents.claude.agent import ClaudeAgent

AGENTS: dict[str, Callable[[], Agent]] = {"claude": ClaudeAgent}


def create_agent(name: str) -> Agent:
    """Return the agent registered under `name`. Raise `KeyError` if there is none."""
    return AGENTS[name]()


def get_agent_version(name: str) -> str:
    """Return the installed version of the agent registered under `name`."""
    return create_agent(name).get_version()
