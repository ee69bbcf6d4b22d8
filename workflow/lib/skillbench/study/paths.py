"""The locations of a study's files."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from skillbench.study.run_id import RunId

REHEARSAL_STORE_NAME = "rehearsal"
# The same for every agent, so that a study has one ledger. Existing stores depend on this name.
PAID_STORE_NAME = "claude"


@dataclass(frozen=True)
class StudyPaths:
    """The paths of the study at `root` that several modules use.

    Commands and jobs use the default, a relative root, because Snakemake's targets and the paths
    in messages are relative to the working directory.
    """

    root: Path = Path()

    @cached_property
    def config_file(self) -> Path:
        return self.root / "config.yaml"

    @cached_property
    def preamble_file(self) -> Path:
        return self.root / "data/preamble.md"

    @cached_property
    def review_file(self) -> Path:
        return self.root / "review.yaml"

    @cached_property
    def pins_directory(self) -> Path:
        return self.root / "envs"

    @cached_property
    def results_directory(self) -> Path:
        return self.root / "results"

    @cached_property
    def snakemake_directory(self) -> Path:
        return self.root / ".snakemake/skillbench"

    @cached_property
    def stores_directory(self) -> Path:
        return self.results_directory / "store"

    @cached_property
    def datasets_directory(self) -> Path:
        return self.results_directory / "data"

    @cached_property
    def runs_directory(self) -> Path:
        return self.results_directory / "runs"

    @cached_property
    def measurements_directory(self) -> Path:
        return self.results_directory / "measurements"

    @cached_property
    def interim_checks_directory(self) -> Path:
        return self.results_directory / "looks"

    @cached_property
    def scores_directory(self) -> Path:
        return self.results_directory / "scores"

    @cached_property
    def transcripts_directory(self) -> Path:
        return self.results_directory / "transcripts"

    @cached_property
    def logs_directory(self) -> Path:
        return self.results_directory / "logs"

    @cached_property
    def analysis_directory(self) -> Path:
        return self.results_directory / "analysis"

    @cached_property
    def plan_file(self) -> Path:
        return self.results_directory / "plan.json"

    @cached_property
    def gate_file(self) -> Path:
        return self.results_directory / "gate.json"

    @cached_property
    def screen_file(self) -> Path:
        return self.results_directory / "screen.json"

    @cached_property
    def scores_file(self) -> Path:
        return self.scores_directory / "scores.json"

    @cached_property
    def verdict_file(self) -> Path:
        return self.analysis_directory / "verdict.json"

    @cached_property
    def hierarchy_file(self) -> Path:
        return self.analysis_directory / "hierarchy.json"

    @cached_property
    def report_file(self) -> Path:
        return self.analysis_directory / "report.html"

    @cached_property
    def halt_file(self) -> Path:
        return self.logs_directory / "halt.txt"

    def get_store_directory(self, *, is_rehearsal: bool) -> Path:
        """Return the store of rehearsals, which use a scripted model, or else of real API runs.

        The two never share a directory.
        """
        return self.stores_directory / (REHEARSAL_STORE_NAME if is_rehearsal else PAID_STORE_NAME)

    def get_run_record_path(self, run: RunId) -> Path:
        """Return the path of the `run.json` that names the attempt selected for `run`."""
        return self.runs_directory / f"{run}/run.json"

    def get_measurement_path(self, run: RunId) -> Path:
        """Return the path of the grader's measurement of `run`."""
        return self.measurements_directory / f"{run}.json"

    def get_interim_check_path(self, rep_count: int) -> Path:
        """Return the path of the early-stopping decision made after `rep_count` reps."""
        return self.interim_checks_directory / f"{rep_count}.json"
