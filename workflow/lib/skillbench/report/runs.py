"""Prepare each run for display: its values, its tags and its excerpts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from skillbench.agents.activity import find_files_read
from skillbench.agents.transcript import TranscriptStep
from skillbench.agents.transcript_cache import load_run_transcript
from skillbench.analysis.measures import RunTable
from skillbench.analysis.records import Analysis
from skillbench.grading.scores import ScoredRun, Scores
from skillbench.report import excerpts
from skillbench.report.tags import (
    SOUNDNESS_LABELS,
    Fault,
    LinkFilter,
    collect_check_results,
    encode_filters,
    format_caveat_tag,
    format_check_tag,
    format_error_tag,
    format_load_tag,
    format_read_tag,
    generate_faults,
)
from skillbench.study.paths import StudyPaths

type TagField = Literal["state_tags", "faults", "error_tags", "read_tags"]

TAP_FAILURE_PATTERN = re.compile(r"not ok (?:\d+ )?(?:- )?(.+)")


@dataclass(frozen=True)
class RunView:
    """The data that the report shows for one run."""

    index: int
    """The run's index in `RunCatalog.runs`."""
    scored_run: ScoredRun
    task: str
    arm: str
    rep: int
    state_tags: list[str]
    """The first is the run's label in `SOUNDNESS_LABELS`."""
    all_faults: list[Fault]
    check_results: dict[str, bool | None]
    """By name. An unverified run has None for each check of its task that it lacks."""
    error_tags: list[str]
    read_tags: list[str]
    """One for each of the skill's files that the agent read."""
    final_message_fragments: list[excerpts.TextFragment]
    files_directory: Path
    files: list[excerpts.FileExcerpt]
    steps: list[excerpts.StepExcerpt]

    @property
    def id(self) -> str:
        return str(self.scored_run.run.run_id)

    @cached_property
    def faults(self) -> dict[str, Fault]:
        """The first of `all_faults` with each tag, by that tag."""
        faults: dict[str, Fault] = {}
        for fault in self.all_faults:
            faults.setdefault(fault.tag, fault)
        return faults

    @cached_property
    def tags(self) -> list[str]:
        """Every tag of the run, including one for the result of each check."""
        check_tags = (format_check_tag(*item) for item in self.check_results.items())
        tags = (*self.state_tags, *self.faults, *self.error_tags, *self.read_tags, *check_tags)
        load_tags = map(format_load_tag, self.scored_run.run.attempt.skills_loaded)
        return list(dict.fromkeys([*tags, *load_tags]))

    @property
    def test_output_fragments(self) -> list[excerpts.TextFragment]:
        """The lines of the tests' output. A TAP line that reports a failed check has its tag."""
        output = excerpts.strip_ansi_codes(self.scored_run.score.test_output).strip("\n")
        fragments = []
        for line in output.splitlines(keepends=True):
            failure = TAP_FAILURE_PATTERN.match(line)
            tag = format_check_tag(failure[1], False) if failure else ""
            fragments.append(excerpts.TextFragment(0, line, tag))
        return fragments

    def build_link(self, **filters: LinkFilter) -> str:
        """Build the URL fragment of the run's page, within the run list that `filters` select.

        `filters` are those of `build_runs_link`. With a `tag` filter, the page scrolls to the lines
        that have the tag.
        """
        return f"#run?{encode_filters(**filters, id=self.id)}"


class RunCatalog:
    """The `RunView` of every run in the design's order. Construction reads the stored attempts."""

    def __init__(self, scores: Scores, analysis: Analysis, paths: StudyPaths) -> None:
        self.table = RunTable(scores)
        self.arms = [arm.name for arm in scores.design.arms]
        self.tasks = list(scores.design.tasks)
        self._paths = paths
        self._character_budget = excerpts.compute_character_budget(len(scores.runs))
        self.has_missing_runs = bool(scores.missing)
        self._skill_files_by_arm = {arm.name: arm.files for arm in scores.design.arms}
        self._caveat_tags_by_run = defaultdict(list)
        for caveat in analysis.caveats:
            for key in caveat.runs:
                self._caveat_tags_by_run[key].append(format_caveat_tag(caveat))
        scored_runs = self.table.list_arm_runs()
        self.checks_by_task: dict[str, dict[str, bool]] = defaultdict(dict)
        """Whether a check is only about the use of the skill, by task and name."""
        for scored_run in scored_runs:
            score = scored_run.score
            skill_only_names = {check.name for check in score.checks if check.skill_only}
            skill_only_names -= {check.name for check in score.checks if not check.skill_only}
            for name in collect_check_results(score):
                self.checks_by_task[scored_run.run.task][name] = name in skill_only_names
        self.runs = [self._load_view(index, run) for index, run in enumerate(scored_runs)]
        self.run_counts = Counter(run.arm for run in self.runs)
        self.runs_by_tag: dict[str, list[RunView]] = defaultdict(list)
        self._runs_by_cell = defaultdict(list)
        for run in self.runs:
            self._runs_by_cell[run.task, run.arm].append(run)
            for tag in run.tags:
                self.runs_by_tag[tag].append(run)

    def select_runs(self, tasks: Iterable[str], arms: Sequence[str]) -> list[RunView]:
        """Return the runs of `arms` on `tasks`, ordered by task, arm and rep."""
        return [run for task in tasks for arm in arms for run in self._runs_by_cell[task, arm]]

    def list_tags(self, field: TagField) -> list[str]:
        """List the distinct tags in the attribute `field` of all runs, sorted."""
        return sorted({tag for run in self.runs for tag in getattr(run, field)})

    def _load_view(self, index: int, scored_run: ScoredRun) -> RunView:
        """Build the view of `scored_run`, reading its transcript and files from the store.

        `index` is the view's index in `self.runs`.
        """
        record = scored_run.run
        attempt = record.attempt
        score = scored_run.score
        state_tags = [SOUNDNESS_LABELS[score.sound]]
        if attempt.outcome == "completed":
            state_tags.append("completed")
        if attempt.skills_loaded:
            state_tags.append("loaded the skill")
        state_tags += self._caveat_tags_by_run[record.task, record.arm, record.rep]
        check_results = collect_check_results(score)
        if score.sound is None:
            check_results = dict.fromkeys(self.checks_by_task.get(record.task, ())) | check_results

        steps = list(load_run_transcript(self._paths, record).steps)
        tags_by_step = _find_first_tag_occurrences(steps, self._skill_files_by_arm[record.arm])
        tagged_lines = [item for tags in tags_by_step.values() for item in tags.items()]
        error_tags = [tag for tag, line in tagged_lines if line]
        error_tags += map(format_error_tag, attempt.python_errors)
        files_directory = self._paths.results_directory / record.directory / attempt.files_directory
        names = sorted(attempt.files, key=lambda name: (name != score.main_file, name.count("/")))
        return RunView(
            index,
            scored_run,
            record.task,
            record.arm,
            record.rep,
            state_tags=state_tags,
            all_faults=list(generate_faults(scored_run)),
            check_results=check_results,
            error_tags=list(dict.fromkeys(error_tags)),
            read_tags=[tag for tag, line in tagged_lines if not line],
            final_message_fragments=excerpts.truncate_text(
                attempt.final_message, self._character_budget // 2
            ),
            files_directory=files_directory,
            files=excerpts.read_file_excerpts(files_directory, names, self._character_budget),
            steps=excerpts.truncate_transcript(steps, tags_by_step, self._character_budget),
        )


def sort_by_priority(runs: Iterable[RunView]) -> list[RunView]:
    """Sort `runs` in the order in which they get space in the page, if not all can.

    The first run of each task and arm precedes any second, and an unsound run is first in its own.
    """
    cell_counts: Counter[tuple[str, str]] = Counter()
    ranks = {}
    sorted_runs = sorted(runs, key=lambda run: run.scored_run.score.sound is True)
    for run in sorted_runs:
        ranks[run.index] = cell_counts[run.task, run.arm]
        cell_counts[run.task, run.arm] += 1
    return sorted(sorted_runs, key=lambda run: (ranks[run.index], run.index))


def _find_first_tag_occurrences(
    steps: list[TranscriptStep], skill_files: Sequence[str]
) -> dict[int, dict[str, str]]:
    """Map each step's index to the tags that first occur in it, omitting steps with none.

    An error's tag maps to its line, and the tag for reading one of `skill_files` to "".
    """
    tags_by_step: dict[int, dict[str, str]] = {}
    seen_tags: set[str] = set()
    for index, step in enumerate(steps):
        tags = {format_error_tag(error): excerpts.strip_ansi_codes(error) for error in step.errors}
        if skill_files:
            tags |= {format_read_tag(file): "" for file in find_files_read(step, skill_files)}
        if new_tags := {tag: line for tag, line in tags.items() if tag not in seen_tags}:
            tags_by_step[index] = new_tags
            seen_tags.update(new_tags)
    return tags_by_step
