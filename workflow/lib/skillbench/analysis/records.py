"""The schemas of `verdict.json` and `hierarchy.json`, which hold every statistic in the report.

A difference is always arm minus control, with tasks weighted equally. None means that the number
cannot be computed from the available runs. Sentences are plain text, and may contain user-defined
names. Field names are documented JSON keys.
"""

from typing import Literal

from skillbench.records import FrozenModel, Record
from skillbench.stats import Verdict
from skillbench.stats.sample import Scale

type Unit = Literal["points", "share", "usd", "tokens", "seconds", "tries"]
type Interval = tuple[float | None, float | None]


class IntervalPair(FrozenModel):
    """The two intervals for a difference in means.

    `test_low` to `test_high` holds the differences that the verdict's test does not reject. On a
    bounded scale, `low` to `high` is the worst-case bound, which allows for unobserved failures and
    decides `no_worse`. It can contain 0 when the test is significant.
    """

    low: float | None = None
    high: float | None = None
    test_low: float | None = None
    test_high: float | None = None

    @property
    def interval(self) -> Interval:
        """The interval to display."""
        return self.test_low, self.test_high


class InferenceSummary(IntervalPair):
    """A two-sided p-value for the typical run, and the intervals for the difference in means."""

    p: float | None = None


class UnknownRanges(FrozenModel):
    """The ranges of the means and of their difference. Each is None unless a score is unknown.

    Where one is set, the corresponding single figure is provisional and must not be displayed.
    """

    control_range: Scale | None = None
    arm_range: Scale | None = None
    delta_range: Scale | None = None


class StandardizedEffect(IntervalPair):
    """Cohen's d with its intervals, and Hedges' g."""

    d: float
    g: float
    band: Literal["negligible", "small", "medium", "large"]


class Effect(InferenceSummary, UnknownRanges):
    """The difference between two arms in one measure, over all of the study's tasks."""

    measure: str
    """One of the grader's metrics, `sound`, `cost_usd`, `tokens`, `wall_seconds` or `tries`."""
    label: str
    unit: Unit
    lower_is_better: bool = False
    sentence: str = ""
    """For a resource, the difference per run and per sound answer. Otherwise empty."""
    control_mean: float | None = None
    arm_mean: float | None = None
    delta: float | None = None
    differs: bool = False
    """Whether the tests of the mean and of the ranks are both significant in one direction."""
    p_unadjusted: float | None = None
    """The p-value without the Holm and early-stopping corrections, which `p` includes."""
    standardised: StandardizedEffect | None = None
    """None when the pooled SD is 0, or is estimated from three runs or fewer."""


class TaskEffect(UnknownRanges):
    """The difference in one measure on one task. Descriptive: not corrected for multiplicity.

    A figure that depends on an unknown score is None, and has a range instead.
    """

    task: str
    measure: str
    control_runs: int
    arm_runs: int
    control_mean: float | None = None
    arm_mean: float | None = None
    delta: float | None = None
    low: float | None = None
    high: float | None = None
    standardised: StandardizedEffect | None = None

    @property
    def interval(self) -> Interval:
        """The interval to display."""
        return self.low, self.high


class SkillEffect(IntervalPair, UnknownRanges):
    """The difference in the outcome on the tasks that supply one skill.

    It is descriptive: a task's other skills share the difference, and it is not corrected for
    multiplicity.
    """

    skill: str
    tasks: tuple[str, ...]
    control_mean: float
    arm_mean: float
    delta: float
    arm_runs: int
    loaded_runs: int | None
    """The number of the arm's runs that loaded the skill. None unless its delivery is native."""


class PartEffect(FrozenModel):
    """The difference in the share of met expectations of one kind, on the tasks that have some."""

    kind: Literal["asked", "convention"]
    expectations: int
    tasks: int
    effect: Effect


class UniformExpectation(FrozenModel):
    """A scored expectation that every run of its task met, or that none did, in every arm."""

    task: str
    expectation: str
    met: bool


class MissingBounds(FrozenModel):
    """The result with every unknown score imputed as the worst, or the best, case for the arm."""

    runs: int
    """The number of unknown scores."""
    worst_delta: float
    best_delta: float
    worst_verdict: Verdict
    best_verdict: Verdict
    sentence: str


class EffectRecovery(FrozenModel):
    """A rehearsal's positive control, as differences in the proportion of sound answers."""

    planted: float
    """The difference that the config specified."""
    drawn: float | None
    """The difference in the seeded random sample of scripts."""
    recovered: float | None
    """The difference that scoring measured, with the interval `low` to `high`."""
    low: float | None
    high: float | None
    covered: bool | None
    """Whether that interval contains `planted`."""
    misjudged_runs: int
    """The number of runs whose graded soundness contradicts their script's."""
    sentence: str


class Comparison(FrozenModel):
    """The verdict and all effects for one arm against its control."""

    control: str
    arm: str
    differs_by: Literal["skill", "model", "both", "nothing"]
    verdict: Verdict
    meets: tuple[Verdict, ...] = ()
    """The `--require` values that the result satisfies. Empty when there is no verdict."""
    provisional: bool = False
    """Whether unknown scores could change the verdict. If so, `verdict` is `cannot_tell`."""
    earlier_verdicts: int = 0
    """The number of earlier verdicts that share runs with this one. Any makes it exploratory."""
    answer: tuple[str, ...] = ()
    """The result in short sentences: the skill's name and verdict, the change, and its cost."""
    next_step: str = ""
    """Whether to ship, or what to do first."""
    worst_case_sentence: str | None = None
    """The bound that decides `no_worse`. None without a verdict, or without a bounded scale."""
    sentence: str
    """The verdict, with the effect and its interval. It equals one of the next two fields."""
    answers_sentence: str = ""
    cost_sentence: str = ""
    new_tasks_sentence: str
    at_ceiling: bool = False
    """Whether the control scores so high that these tasks could not have shown a gain."""
    win_chance: float | None = None
    """The probability that a run of the arm beats a control run on its task. Ties count half."""
    blocked: tuple[str, ...] = ()
    """The reasons for withholding a verdict. With any, it is `cannot_tell`, with no effects."""
    delta: float | None = None
    on_these_tasks: InferenceSummary = InferenceSummary()
    on_new_tasks: InferenceSummary = InferenceSummary()
    first_round: Effect | None = None
    """With `adaptive_reps`, the outcome in the first rep alone, which is an unbiased estimate."""
    tied_tasks: tuple[str, ...] = ()
    """The tasks that `adaptive_reps` did not repeat."""
    n_tasks: int = 0
    """The number of tasks with a run in both arms. Other tasks are excluded."""
    n_runs: int = 0
    primary: Effect | None = None
    """The outcome named in the config: the same numbers, with the arms' means and Cohen's d."""
    secondary: tuple[Effect, ...] = ()
    """Sound answers, and the grader's quality and other totals."""
    resources: tuple[Effect, ...] = ()
    """Dollars, tokens, time and tries, per run."""
    per_sound: tuple[Effect, ...] = ()
    """The same per sound answer, with no p-value. Empty if an arm has no sound answer."""
    criteria: tuple[Effect, ...] = ()
    """With Holm's correction across all criteria and comparisons."""
    tasks: tuple[TaskEffect, ...] = ()
    """The outcome on each task, in the design's order. `effects.csv` has the other measures."""
    skills: tuple[SkillEffect, ...] = ()
    """The outcome by skill, if the arm gets each task's own skills."""
    parts: tuple[PartEffect, ...] = ()
    """The quality on what the prompts ask for and on the skill's conventions, after a review."""
    parts_sentence: str | None = None
    only_style: bool = False
    style_sentence: str | None = None
    missing: MissingBounds | None = None
    recovery: EffectRecovery | None = None


class Proportion(FrozenModel):
    """`count` runs out of `of`, with an exact binomial interval."""

    count: int
    of: int
    share: float
    low: float
    high: float


class TriggerError(FrozenModel):
    """A trigger eval on which `count` of an arm's runs, out of `of`, decided wrongly."""

    task: str
    prompt: str
    should_trigger: bool
    count: int
    of: int


class TriggerResult(FrozenModel):
    """How often an arm loaded its skill wrongly. A rate is None without prompts of its kind."""

    misses: Proportion | None
    """The runs that did not load it, of those that should have."""
    false_loads: Proportion | None
    """The runs that loaded it, of those that should not have."""
    errors: tuple[TriggerError, ...]
    """Misses, then false loads, each with the most frequent first."""
    sentence: str


class ArmResult(FrozenModel):
    """Summary statistics of one arm's runs."""

    name: str
    runs: int
    missing: int
    means: dict[str, float]
    """By measure (see `Effect`), with tasks weighted equally. Empty without runs."""
    mean_ranges: dict[str, Scale] = {}
    """The range of each of `means` that unknown scores leave undetermined."""
    sound: Proportion | None
    unknown_sound: int = 0
    """The number of runs whose soundness is unknown. `sound` counts them as not sound."""
    cost_usd: float
    """The total that the ledger was charged for the arm's runs."""
    cost_per_sound_usd: float | None
    """By the compared cost, like `means` and `per_sound`. See `Analysis.cost_basis`."""
    per_sound: dict[str, float] = {}
    """Each resource's total divided by the number of sound answers. Empty if there are none."""
    outcomes: dict[str, int]
    """The number of runs by attempt outcome: `completed`, `timeout` and so on."""
    unchecked: int
    """The number of answers that the grader could not check completely."""
    triggered: Proportion | None = None
    """The proportion of runs that loaded the skill. None unless its delivery is native."""
    triggers: TriggerResult | None = None
    """None unless the tasks are trigger evals."""


class Caveat(FrozenModel):
    """A limitation that weakens the study's result."""

    kind: Literal[
        "rehearsal",
        "contaminated",
        "exploratory",
        "recorded_scores",
        "simulated_data",
        "omitted_tasks",
        "sampled_tasks",
        "unavailable_expectations",
        "open_questions",
        "missing_runs",
        "redone_runs",
        "judge_fallback",
        "unchecked_answers",
        "unsandboxed",
        "different_days",
        "different_versions",
        "order_dependent_costs",
        "unknown_costs",
        "other_endpoint",
        "other_model",
        "early_stop",
        "adaptive_reps",
        "a_a_differs",
    ]
    message: str
    runs: tuple[tuple[str, str, int], ...] = ()
    """The task, arm and rep of each affected run. Empty if the caveat is about the study."""


class Analysis(Record):
    """The content of `verdict.json`."""

    rehearsal: bool
    notice: str
    """The rehearsal warning. Empty for a paid study."""
    outcome: str
    outcome_label: str
    decided_by: Literal["answers", "cost"] = "answers"
    """Which of a comparison's two sentences is the verdict."""
    cost_basis: Literal["standalone", "charged"] = "charged"
    """Whether the compared cost is each run's cost had it run alone, or the ledger's charge."""
    alpha: float
    margin: float | None
    skipped_tasks: tuple[str, ...] = ()
    """The tasks that the screen excluded."""
    comparisons: tuple[Comparison, ...]
    arms: tuple[ArmResult, ...]
    caveats: tuple[Caveat, ...]
    """In descending order of severity."""
    uniform_expectations: tuple[UniformExpectation, ...] = ()
    method: str
    """A few sentences on how the verdict and the intervals were computed."""
    appropriateness_by: str
    """A sentence that names the judge, if one was used."""


class PosteriorEstimate(FrozenModel):
    """A posterior mean, with an equal-tailed credible interval."""

    mean: float
    low: float
    high: float

    @property
    def interval(self) -> Interval:
        """The interval to display."""
        return self.low, self.high


class PooledComparison(FrozenModel):
    """The hierarchical model's estimates for one arm against its control."""

    control: str
    arm: str
    withheld: str | None = None
    """The reason why there are no estimates, or None if the model was fitted."""
    sentence: str
    tasks: dict[str, PosteriorEstimate] = {}
    """Shrunken effects, in the outcome's units."""
    mean_effect: PosteriorEstimate | None = None
    new_task_effect: PosteriorEstimate | None = None
    p_helps_new_task: float | None = None
    """This and `new_task_effect` are None unless the test on new tasks is significant."""


class Hierarchy(Record):
    """The content of `hierarchy.json`."""

    rehearsal: bool
    notice: str
    outcome: str
    probability: float
    """The mass of each credible interval."""
    comparisons: tuple[PooledComparison, ...]
