"""Count, by arm, the runs that have each fault, error, file read and check result."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from skillbench.grading.scores import Design
from skillbench.report.filters import MISSING_VALUE
from skillbench.report.runs import RunCatalog, RunView
from skillbench.report.tags import (
    CheckKind,
    Fault,
    build_runs_link,
    format_check_tag,
    format_read_tag,
)

# The categories of checks. Each is also an element id in the page.
ALWAYS_FAIL = "always-fail"
ALWAYS_PASS = "always-pass"
MIXED = "mixed"
SKILL_ONLY = "skill-only"


@dataclass
class ArmCount:
    """The runs of one arm that have a tag, out of those for which that is known."""

    runs: list[RunView] = field(default_factory=list)
    known_count: int = 0
    unknown_count: int = 0

    @property
    def count(self) -> int:
        return len(self.runs)

    @property
    def share(self) -> float:
        return self.count / (self.known_count or 1)

    def __str__(self) -> str:
        """Return "2 of 3", "2 of 2, 1 unknown", "1 unknown", or a dash if no run is counted."""
        parts = [f"{self.count} of {self.known_count}"] if self.known_count else []
        if self.unknown_count:
            parts.append(f"{self.unknown_count} unknown")
        return ", ".join(parts) or MISSING_VALUE


@dataclass
class TagTally:
    """The runs that have one tag, by arm."""

    tag: str
    name: str
    tasks: Sequence[str] = ()
    """The tasks whose runs are counted. Empty for all."""
    check_kind: CheckKind | None = None
    """None unless `name` is a check, which only some runs have and which can be unknown."""
    counts: dict[str, ArmCount] = field(default_factory=lambda: defaultdict(ArmCount))

    @property
    def run_count(self) -> int:
        return sum(count.count for count in self.counts.values())

    def list_affected_tasks(self, *arms: str) -> list[str]:
        """List the tasks on which a run of `arms` has the tag."""
        return list(dict.fromkeys(run.task for arm in arms for run in self.counts[arm].runs))

    def build_count_link(self, arm: str) -> str:
        """Build the link to the runs of `arm` that have the tag."""
        return build_runs_link(task=self.tasks, arm=arm, tag=self.tag)

    def build_known_link(self, arm: str) -> str:
        """Build the link to the runs that `ArmCount.known_count` counts for `arm`."""
        results = (True, False) if self.check_kind else ()
        tags = [format_check_tag(self.name, result) for result in results]
        return build_runs_link(task=self.tasks, arm=arm, tag=tags)

    def build_unknown_link(self, arm: str) -> str:
        """Build the link to the runs of `arm` in which the check's result is unknown."""
        return build_runs_link(task=self.tasks, arm=arm, tag=format_check_tag(self.name, None))

    def build_evidence_link(self, run: RunView, tag: str | None = None) -> str:
        """Build the link to the line of `run` that shows `tag`, by default the tally's own."""
        return run.build_link(task=self.tasks, arm=run.arm, tag=tag or self.tag)


class StudyTallies:
    """Tallies of a study's faults, errors, file reads and checks, each the most frequent first."""

    def __init__(self, design: Design, catalog: RunCatalog) -> None:
        self._catalog = catalog
        self._should_trigger = design.should_trigger
        tested_arms = {pair.arm for pair in design.pairs}
        self.faults = sorted(
            _sort_by_run_count(self._tally_faults()),
            key=lambda tally: -sum(tally.counts[arm].count for arm in tested_arms),
        )
        """Those of the arms under test precede those that only a control has."""
        self.errors = _sort_by_run_count(
            [self._tally_tag(tag, tag) for tag in catalog.list_tags("error_tags")]
        )
        # A trigger eval ends when the skill loads, before any of its files could be read.
        reading_arms = () if design.should_trigger else design.arms
        skill_files = dict.fromkeys(file for arm in reading_arms for file in arm.files)
        self.files = _sort_by_run_count(
            [self._tally_tag(format_read_tag(file), file) for file in skill_files]
        )
        self.checks: dict[str, list[TagTally]] = defaultdict(list)
        """By category, in the design's order. Each tally has the runs that passed the check."""
        for category, tally in self._classify_checks():
            self.checks[category].append(tally)

    def get_example_run(self, tally: TagTally) -> RunView:
        """Return the first run in `tally` of the last arm that has one, since controls come first.

        Raise StopIteration if `tally` has no run.
        """
        counts = (tally.counts[arm] for arm in reversed(self._catalog.arms))
        return next(count.runs[0] for count in counts if count.runs)

    def build_check_link(self, tally: TagTally) -> str:
        """Build the link to a failure of the check in `tally`, else an unknown, else a pass."""
        return next(
            tally.build_evidence_link(run, format_check_tag(tally.name, result))
            for result in (False, None, True)
            for run in self._catalog.select_runs(tally.tasks, self._catalog.arms[::-1])
            if run.check_results.get(tally.name, "absent") is result
        )

    def _tally_faults(self) -> list[TagTally]:
        """Tally each fault. A failed check is counted only among the runs that had that check.

        An expectation's text is its meaning, so it has one tally over all tasks that set it. Tests
        and answers that share a name in two tasks are unrelated, and have one for each.
        """
        faults: dict[tuple[str, str], Fault] = {}
        for run in self._catalog.runs:
            for fault in run.faults.values():
                task = run.task if fault.check_kind in ("test", "answer") else ""
                faults.setdefault((fault.tag, task), fault)
        tasks_by_check = defaultdict(list)
        for task, checks in self._catalog.checks_by_task.items():
            for name, is_skill_only in checks.items():
                if not is_skill_only:
                    tasks_by_check[name].append(task)
        return [
            self._tally_check(
                fault.name, False, [task] if task else tasks_by_check[fault.name], fault.check_kind
            )
            if fault.check_kind
            else self._tally_tag(tag, fault.name, self._list_susceptible_tasks(fault))
            for (tag, task), fault in faults.items()
        ]

    def _list_susceptible_tasks(self, fault: Fault) -> list[str]:
        """List the tasks that can have `fault` if it is a trigger error. Otherwise return []."""
        if not (fault.finding and fault.finding.kind == "trigger"):
            return []
        is_miss = fault.finding.check == "miss"
        return [
            task for task, should_load in self._should_trigger.items() if should_load == is_miss
        ]

    def _tally_tag(self, tag: str, name: str, tasks: Sequence[str] = ()) -> TagTally:
        """Tally the runs that have `tag` as `name`, out of those of `tasks` (default: all)."""
        tally = TagTally(tag, name, tasks)
        for run in self._catalog.runs_by_tag[tag]:
            tally.counts[run.arm].runs.append(run)
        for arm, run_count in self._catalog.run_counts.items():
            tally.counts[arm].known_count = (
                len(self._catalog.select_runs(tasks, [arm])) if tasks else run_count
            )
        return tally

    def _tally_check(
        self, name: str, result: bool, tasks: Sequence[str], kind: CheckKind
    ) -> TagTally:
        """Tally the runs of `tasks` in which the check `name` had `result`."""
        tally = TagTally(format_check_tag(name, result), name, tasks, kind)
        for run in self._catalog.select_runs(tasks, self._catalog.arms):
            if name not in run.check_results:
                continue
            count = tally.counts[run.arm]
            if run.check_results[name] is None:
                count.unknown_count += 1
            else:
                count.known_count += 1
            if run.check_results[name] is result:
                count.runs.append(run)
        return tally

    def _classify_checks(self) -> Iterator[tuple[str, TagTally]]:
        """Yield the category of each check of each task, with a tally of the runs that passed."""
        catalog = self._catalog
        for task, checks in catalog.checks_by_task.items():
            runs = catalog.select_runs([task], catalog.arms)
            has_every_arm = len({run.arm for run in runs}) == len(catalog.arms)
            for name, is_skill_only in checks.items():
                results = {run.check_results.get(name) for run in runs}
                category = MIXED
                if is_skill_only:
                    category = SKILL_ONLY
                elif has_every_arm and results in ({True}, {False}):
                    category = ALWAYS_PASS if True in results else ALWAYS_FAIL
                yield category, self._tally_check(name, True, [task], "check")


def _sort_by_run_count(tallies: list[TagTally]) -> list[TagTally]:
    return sorted(tallies, key=lambda tally: -tally.run_count)
