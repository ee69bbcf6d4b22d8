"""The plan: a study's resolved tasks and arms, and the key of each run."""

import random
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from skillbench.records import FrozenModel, Record
from skillbench.sandbox.package_indexes import PackageIndexes
from skillbench.skills.skill import Skill
from skillbench.study.arms import Arm, ArmPair, apply_task_skills
from skillbench.study.config import PUBLISHED_TOOLS, Config
from skillbench.study.paths import StudyPaths
from skillbench.study.run_id import RunId
from skillbench.tasks.sandboxing import TaskResources
from skillbench.tasks.task import Task, TaskEnvironment

# Hashed and stored as the `confirm` value of screening runs, and never displayed.
SCREEN_CONFIRM_ID = "the runs of the screen"
AGENT_CONFIG_NAMES = (".claude", "AGENTS.md", "CLAUDE.md", "CLAUDE.local.md")


class TaskAssignment(FrozenModel):
    """A task as the agent receives it: with its full prompt, input files and tools."""

    task: Task
    prompt: str
    data: dict[str, Path]
    """The source of each file in the workspace's `data/`, by its path there."""
    digests: dict[str, str]
    """The SHA-256 of each file in `data`."""
    simulated: bool
    """Whether simulated data replaces one of its datasets."""
    file_digests: dict[str, str] = {}
    """The SHA-256 of each file in `task.files`."""
    tools: tuple[str, ...] = PUBLISHED_TOOLS
    skills: tuple[Skill, ...] = ()
    """The task's own skills, if an arm gets them."""
    max_user_replies: int = 0
    """The most turns that the simulated user may take."""

    @property
    def inputs(self) -> dict[str, Path]:
        """Every file that the workspace starts with, by its path there."""
        return self.task.map_workspace_paths(self.data)

    @property
    def input_digests(self) -> dict[str, str]:
        """The SHA-256 of each of `inputs`."""
        return {f"data/{name}": sha for name, sha in self.digests.items()} | self.file_digests

    @property
    def has_agent_config(self) -> bool:
        """Whether the workspace may start with instructions or settings for the agent's CLI."""
        top_level_names = {name.partition("/")[0] for name in self.inputs}
        return bool(self.task.image) or not top_level_names.isdisjoint(AGENT_CONFIG_NAMES)


class RunLimits(NamedTuple):
    """The limits on one run of the agent."""

    timeout_seconds: float
    cpus: int
    memory_mb: int


class Plan(Record):
    """A study's settings, tasks and arms, resolved once so that later edits reach no job."""

    migration_name = "plan"

    paths: StudyPaths = Field(default_factory=StudyPaths, exclude=True)
    """Not stored, so that a study can be moved."""
    config: Config
    """With `agent_env` resolved to a pin file."""
    tasks: dict[str, TaskAssignment]
    arms: dict[str, Arm]
    pairs: tuple[ArmPair, ...]
    planted: dict[str, float]
    """In a rehearsal, the probability of a sound solution, by arm."""
    pins: tuple[str, ...]
    """The requirement lines of the agent environment's pin file."""
    agent_versions: dict[str, str] = {}
    """The installed version of each agent that an arm uses, by agent name."""
    keys: dict[str, dict[str, str]]
    """Run keys by task, then by arm. All reps share a key."""
    skipped: tuple[str, ...] = ()
    """Tasks that the screen excluded."""
    omitted: dict[str, str] = {}
    """The reason for each selected task that is unsupported or in `exclude_tasks`, by id."""
    unsampled_count: int = 0
    """The number of tasks that `task_sample_size` leaves out."""
    package_list: str = ""
    """The phrase that names the packages in the agent's environment."""
    package_indexes: PackageIndexes = PackageIndexes()
    """Empty unless a task has a network."""
    uses_shipped_pins: bool = Field(True, alias="shipped_pins")
    uses_shipped_preamble: bool = Field(True, alias="shipped_preamble")
    notes: tuple[str, ...] = ()
    """Warnings to show before any run is paid for, such as one about an excluded eval."""
    recorded_scores: Path | None = None
    """Archived scores that `partial` reports unchanged, since the runs cannot be graded again."""
    overrides: dict[str, Any] = {}
    """The command line's settings, so that the plan can be created again from the current files."""

    @property
    def is_screen(self) -> bool:
        """Whether this is the screening plan, which has no gate."""
        return self.config.confirm == SCREEN_CONFIRM_ID

    @property
    def is_rehearsal(self) -> bool:
        """Whether a scripted model answers in place of the paid API."""
        return self.config.is_rehearsal

    @property
    def is_adaptive(self) -> bool:
        """Whether `adaptive_reps` applies, which requires a second rep and a comparison."""
        return self.config.adaptive_reps and self.config.reps > 1 and bool(self.pairs)

    @property
    def store_directory(self) -> Path:
        """The store that holds this plan's attempts, ledger, measurements and judge replies."""
        return self.paths.get_store_directory(is_rehearsal=self.is_rehearsal)

    @property
    def has_skill_tool(self) -> bool:
        """Whether the agent gets the Skill tool. If one arm needs it, all arms get it."""
        return any(arm.is_native for arm in self.arms.values())

    @property
    def has_tool_hooks(self) -> bool:
        """Whether any arm may have a hook that rewrites the input of a tool."""
        sources: list[Arm | TaskAssignment] = [*self.arms.values(), *self.tasks.values()]
        return any(skill.has_tool_hooks for source in sources for skill in source.skills)

    @property
    def has_trigger_evals(self) -> bool:
        """Whether the tasks are trigger evals, which share a study with no other kind."""
        return any(assignment.task.grader == "triggers" for assignment in self.tasks.values())

    @property
    def task_resources(self) -> TaskResources:
        """The image cache and the allow-list, which are the same for every arm."""
        config = self.config
        return TaskResources(config.cache_dir, self.package_indexes, config.allowed_hosts or ())

    def get_arm(self, task_id: str, arm_name: str) -> Arm:
        """Return the arm `arm_name`, with the skills that it has on the task `task_id`."""
        return apply_task_skills(self.arms[arm_name], self.tasks[task_id].skills)

    def get_limits(self, task_id: str) -> RunLimits:
        """Return the limits that the task `task_id` declares, or else those of the config."""
        config = self.config
        declared = self.tasks[task_id].task.environment or TaskEnvironment()
        return RunLimits(
            declared.timeout_seconds or config.timeout_seconds,
            declared.cpus or config.cpus,
            declared.memory_mb or int(config.memory_gb * 1024),
        )

    def get_run_key(self, run: RunId) -> str:
        """Return the key under which the attempts of `run` are stored."""
        return self.keys[run.task][run.arm]

    def list_runs(
        self, rep_count: int | None = None, allocation: Mapping[str, int] | None = None
    ) -> list[RunId]:
        """Return the runs of the first `rep_count` reps (default: all) in execution order.

        The order is by rep, then by task, with a task's arms in seeded random order. `allocation`,
        unless None, limits the rep count of each task.
        """
        runs = []
        for rep in range(self.config.reps if rep_count is None else rep_count):
            for task in self.tasks:
                if allocation is not None and rep >= allocation.get(task, 1):
                    continue
                arm_names = sorted(self.arms)
                random.Random(f"{self.config.seed}/{task}/{rep}").shuffle(arm_names)
                runs += [RunId(task, arm_name, rep) for arm_name in arm_names]
        return runs

    def list_gate_runs(self) -> list[RunId]:
        """Return the runs that the gate checks: the first rep of the first task, in every arm.

        The other runs start only after the gate has passed.
        """
        return [RunId(next(iter(self.tasks)), arm_name, 0) for arm_name in self.arms]

    def exclude_gate_runs(self, runs: Iterable[RunId]) -> list[RunId]:
        """Return `runs` without those that the gate checks."""
        gate_runs = self.list_gate_runs()
        return [run for run in runs if run not in gate_runs]
