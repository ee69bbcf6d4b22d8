"""`results/scores/scores.json`: the input of the analysis and the report."""

from typing import Literal

from pydantic import Field

from skillbench.files import compute_digest
from skillbench.graders.records import Metric, Score
from skillbench.records import FrozenModel, Record
from skillbench.store.records import RunRecord
from skillbench.study.arms import ArmPair


class ArmSummary(FrozenModel):
    """The description of one arm that is stored with the scores."""

    name: str
    description: str
    """Such as "pymc-modeling, appended to the system prompt"."""
    skill_names: tuple[str, ...] = ()
    """The names of the arm's own skills. Empty for a placebo."""
    is_placebo: bool = False
    model: str
    native: bool = False
    """Whether the agent must choose to load the skill, so that it has a trigger rate."""
    skill_sha256: str | None = None
    treatment: str = ""
    """A digest of the files of all its skills, their delivery and the effort."""
    files: tuple[str, ...] = ()
    """The skill's files that the agent may choose to read, as path suffixes."""
    has_task_skills: bool = False
    """Whether it gets `Design.task_skills`."""
    planted_sound: float | None = None
    """In a rehearsal, the probability that a run of this arm gets a sound script."""


class Design(FrozenModel):
    """The settings of a study that were fixed before any run."""

    rehearsal: bool
    tasks: dict[str, str]
    """Task titles, by task id."""
    prompts: dict[str, str] = {}
    metrics: tuple[Metric, ...] = ()
    """The metrics that every run has. The first is quality."""
    arms: tuple[ArmSummary, ...]
    pairs: tuple[ArmPair, ...]
    reps: int
    """With `stop_early` or `adaptive_reps`, the maximum number of repetitions."""
    outcome: str = "quality"
    """A metric, `sound`, `cost`, `time` or `tries`."""
    alpha: float = 0.05
    margin: float | None = None
    stop_early: bool = False
    adaptive_reps: bool = False
    seed: int = 0
    judge_model: str | None = None
    simulated_data: tuple[str, ...] = ()
    """Tasks that ran on simulated data instead of their dataset."""
    skipped: tuple[str, ...] = ()
    """Tasks that the screen excluded. They are not in `tasks`."""
    omitted: dict[str, str] = {}
    """The reason for each task that was unsupported or excluded, by id. They are not in `tasks`."""
    task_skills: dict[str, tuple[str, ...]] = {}
    """The names of each task's own skills, by task id. Empty unless an arm gets them."""
    unsampled_count: int = 0
    """The number of tasks that `task_sample_size` left out."""
    should_trigger: dict[str, bool] = {}
    """For each trigger eval, whether it should load the skill. Empty for other tasks."""
    unavailable: dict[str, dict[str, str]] = {}
    """Why an expectation cannot be checked here, by task id and expectation."""
    confirm: str | None = None

    @property
    def effective_margin(self) -> float | None:
        """None, which disables `no_worse`, if the screen skipped easy tasks: losses show there."""
        return None if self.skipped else self.margin

    def compute_design_digest(self) -> str:
        """Hash the tasks and the settings that decide a verdict on given scores."""
        return compute_digest(
            self.outcome,
            sorted(self.tasks),
            self.reps,
            self.effective_margin,
            self.alpha,
            self.stop_early,
            # Omitted when false, so that the digests of stored verdicts still match.
            *(["adaptive_reps"] if self.adaptive_reps else []),
        )

    def compute_confirmation_digest(self, pair: ArmPair) -> str | None:
        """Hash the two arms of `pair` and the tasks, or return None if `confirm` is not set."""
        arms = {arm.name: (arm.skill_sha256, arm.treatment, arm.model) for arm in self.arms}
        return self.confirm and compute_digest(
            arms[pair.control], arms[pair.arm], sorted(self.tasks)
        )


class ScoredRun(FrozenModel):
    """One run with its score."""

    run: RunRecord
    score: Score
    judge_error: str | None = None
    """Why the judge gave no reply for this run."""
    contamination: tuple[str, ...] = ()
    """Why this run's requests fail the isolation check. Any reason blocks the verdict."""


class MissingRun(FrozenModel):
    """A planned run that has no score."""

    task: str
    arm: str = Field(alias="condition")
    rep: int


class Scores(Record):
    """The design of a study, and the scores of all its runs."""

    migration_name = "scores"

    design: Design
    instrument: Literal["judge", "static"]
    """Whether any judge reply was used. A run without its reply has a `judge_error` and bounds."""
    blocks: int
    """The repetition count: below `design.reps` at an interim analysis or after an early stop."""
    runs: tuple[ScoredRun, ...]
    missing: tuple[MissingRun, ...] = ()
    spent_usd: float
    """The study's total cost, including the judge, failed attempts and earlier skill versions."""
    unknown_usd: float = 0
    """The part of `spent_usd` that is only an upper bound, for incomplete replies."""
    recorded: bool = False
    """Whether these are stored scores, because an upgrade or pruning prevents regrading."""
