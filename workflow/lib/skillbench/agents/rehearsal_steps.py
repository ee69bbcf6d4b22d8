"""The actions that a rehearsal's scripted model can take, independent of any agent's tools."""

from dataclasses import dataclass


@dataclass(frozen=True)
class WriteStep:
    """Write `content` to the file at the workspace path `name`."""

    name: str
    content: str


@dataclass(frozen=True)
class CommandStep:
    """Run a shell command in the workspace."""

    command: str


@dataclass(frozen=True)
class SkillStep:
    """Load a natively delivered skill."""

    skill_id: str


type RehearsalStep = WriteStep | CommandStep | SkillStep
