"""Say what to edit next, from an arm's faults, unread files and checks that never vary."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from skillbench.analysis.records import Comparison
from skillbench.formatting.numbers import format_count
from skillbench.grading.scores import Design
from skillbench.report.runs import RunCatalog
from skillbench.report.tags import ANSWER_CHECK_PREFIX, SOUNDNESS_LABELS, build_runs_link
from skillbench.report.tallies import ALWAYS_FAIL, StudyTallies, TagTally
from skillbench.tasks.expectations import EXPECTED_OUTPUT_PREFIX
from skillbench.text import format_truncated_list

# With the words around it, a quote keeps its sentence within 25 words.
MAX_QUOTE_WORD_COUNT = 13
MAX_QUOTE_CHARACTERS = 120
MAX_NAMED_TASK_COUNT = 2


class Phrase(NamedTuple):
    """A part of a sentence, and the URL fragment to which it links, if any."""

    text: str
    link: str = ""


class Sentence:
    """A sentence of advice. Its string is the text without the links."""

    def __init__(self, *parts: str | Phrase) -> None:
        self.phrases = [Phrase(part) if isinstance(part, str) else part for part in parts]

    def __str__(self) -> str:
        return "".join(phrase.text for phrase in self.phrases)


class ReportAdvice:
    """Composes the advice on each comparison from a study's tallies."""

    def __init__(self, design: Design, catalog: RunCatalog, tallies: StudyTallies) -> None:
        self._design = design
        self._catalog = catalog
        self._tallies = tallies

    def describe_next_edit(self, comparison: Comparison) -> list[Sentence]:
        """Return sentences that name the fault to fix first, its tasks and its count in each arm.

        That is the arm's most frequent fault or, if the arm harms, the one that it adds most to the
        control's. If the arm has none, they suggest inspecting unverified answers, or other tasks.
        """
        control, arm = comparison.control, comparison.arm
        faults = rank_tallies(self._tallies.faults, arm)
        if not faults:
            return [self._describe_absence_of_faults(control, arm)]

        def compute_priority(tally: TagTally) -> float:
            is_harmful = comparison.verdict == "harms"
            return _count_excess(tally, control, arm) if is_harmful else tally.counts[arm].count

        top_fault = max(faults, key=compute_priority)
        sentences = list(_describe_fault(top_fault, control, arm))
        priorities = [round(compute_priority(fault), 9) for fault in faults]
        if tie_count := priorities.count(max(priorities)) - 1:
            others = Phrase(format_count(tie_count, "other fault"), "#faults")
            sentences.append(Sentence("It ties with ", others, "."))
        return sentences

    def generate_hints(self, arm: str) -> Iterator[Sentence]:
        """Yield a sentence for each hint that applies to `arm`.

        The hints are its most frequent error, the skill files that none of its runs read, and the
        checks that failed in every run of every arm.
        """
        tallies = self._tallies
        for error in rank_tallies(tallies.errors, arm)[:1]:
            count = error.counts[arm]
            yield Sentence(
                "The commonest error, in ",
                Phrase(format_count(count.count, "run"), error.build_count_link(arm)),
                f" of {arm}, was ",
                Phrase(_quote_text(error.name), error.build_evidence_link(count.runs[0])),
                ".",
            )
        [skill_files] = (summary.files for summary in self._design.arms if summary.name == arm)
        unread_files = [
            tally.name
            for tally in tallies.files
            if tally.name in skill_files and not tally.counts[arm].runs
        ]
        has_steps = any(run.steps for run in self._catalog.select_runs(self._catalog.tasks, [arm]))
        if unread_files and has_steps and not self._design.rehearsal:
            files = f"{len(unread_files)} of {format_count(len(skill_files), 'file')}"
            names = _truncate_text(", ".join(unread_files))
            yield Sentence(
                "Never read in the skill, ", Phrase(files, "#skill-files"), f": {names}."
            )
        if checks := tallies.checks.get(ALWAYS_FAIL):
            checks_phrase = Phrase(format_count(len(checks), "check"), f"#{ALWAYS_FAIL}")
            yield Sentence(checks_phrase, " never passed in any arm.")

    def _describe_absence_of_faults(self, control: str, arm: str) -> Sentence:
        """Return what to do about `arm`, none of whose runs has a fault."""
        control_runs = self._catalog.select_runs(self._catalog.tasks, [control])
        arm_runs = self._catalog.select_runs(self._catalog.tasks, [arm])
        if not arm_runs:
            return Sentence(f"There is no run of {arm} to learn from yet.")
        if unverified_count := sum(run.scored_run.score.sound is None for run in arm_runs):
            link = build_runs_link(arm=arm, tag=SOUNDNESS_LABELS[None])
            runs = Phrase(format_count(unverified_count, "run"), link)
            return Sentence("No fault was found, but see why ", runs, f" of {arm} went unverified.")
        if self._catalog.has_missing_runs:
            return Sentence("No fault was found so far, but some runs did not finish.")
        if control_runs and all(run.scored_run.score.sound for run in control_runs):
            return Sentence(
                "Nothing: every run passed in both arms, so only harder tasks can tell."
            )
        return Sentence(f"Nothing: every run of {arm} passed, so only new tasks can show a fault.")


def rank_tallies(tallies: Iterable[TagTally], arm: str) -> list[TagTally]:
    """Return those of `tallies` that occur in `arm`, the most frequent there first.

    In a tie, a fault such as a timeout precedes the checks, since it may be why they failed.
    """

    def compute_rank(tally: TagTally) -> tuple[int, bool, float]:
        return -tally.counts[arm].count, bool(tally.check_kind), -tally.counts[arm].share

    return sorted((tally for tally in tallies if tally.counts[arm].runs), key=compute_rank)


def describe_tasks(tasks: list[str]) -> str:
    """Return "task a", or "tasks a, b and 3 more"."""
    noun = "task" if len(tasks) == 1 else "tasks"
    return f"{noun} {format_truncated_list(tasks, MAX_NAMED_TASK_COUNT)}"


def _describe_fault(fault: TagTally, control: str, arm: str) -> Iterator[Sentence]:
    """Yield sentences on `fault`: its name and tasks, its count in each arm, and its unknowns."""
    name = fault.name
    if fault.check_kind == "answer":
        name = name.removeprefix(ANSWER_CHECK_PREFIX)
    name = name.removeprefix(f"{EXPECTED_OUTPUT_PREFIX}: ")
    yield Sentence(
        f"Start with the {fault.check_kind or 'fault'} ",
        Phrase(_quote_text(name), fault.build_evidence_link(fault.counts[arm].runs[0])),
        f" in {describe_tasks(fault.list_affected_tasks(arm))}.",
    )

    def describe_count(arm_name: str) -> Phrase:
        count = fault.counts[arm_name]
        text = f"{count.count} of {format_count(count.known_count, 'run')}"
        return Phrase(text, fault.build_count_link(arm_name) if count.runs else "")

    parts: list[str | Phrase] = ["It failed in " if fault.check_kind else "It occurred in "]
    parts += [describe_count(arm), f" of {arm}"]
    if fault.counts[control].known_count:
        parts += [", and in ", describe_count(control), f" of {control}."]
    else:
        parts.append(f"; no run of {control} has a result for it.")
    yield Sentence(*parts)
    for arm_name in (arm, control):
        if unknown_count := fault.counts[arm_name].unknown_count:
            runs = Phrase(
                format_count(unknown_count, "other run"), fault.build_unknown_link(arm_name)
            )
            yield Sentence("Its result is unknown in ", runs, f" of {arm_name}.")


def _count_excess(fault: TagTally, control: str, arm: str) -> float:
    """Return how many more runs of `arm` have `fault` than would at the rate of `control`."""
    return fault.counts[arm].count - fault.counts[control].share * fault.counts[arm].known_count


def _quote_text(text: str) -> str:
    return f"\u201c{_truncate_text(text.rstrip('.'))}\u201d"


def _truncate_text(text: str) -> str:
    """Truncate `text` to the limits on a quote, ending with an ellipsis if it was longer."""
    words = text.split()
    prefix = " ".join(words[:MAX_QUOTE_WORD_COUNT])[:MAX_QUOTE_CHARACTERS]
    return prefix if prefix == " ".join(words) else prefix + "\N{HORIZONTAL ELLIPSIS}"
