"""Compose a comparison's answer: its verdict and its size, in sentences of at most 25 words."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from skillbench.analysis import cost_sentences
from skillbench.analysis.decisions import Decision, is_control_at_ceiling
from skillbench.analysis.effects import infer_difference
from skillbench.analysis.measures import SOUNDNESS, Measure, RunTable
from skillbench.analysis.subjects import create_formatter
from skillbench.formatting.numbers import format_count
from skillbench.formatting.verdicts import (
    ComparisonFormatter,
    describe_tasks,
    is_obscured_by_unknown_scores,
)
from skillbench.graders.records import QUALITY
from skillbench.grading.scores import ScoredRun
from skillbench.stats import Inference, UnknownScore
from skillbench.study.arms import ArmPair
from skillbench.text import format_single_line

NO_NEW_TASKS_SENTENCE = "Nothing can be said about new tasks."
MAX_QUOTED_WORD_COUNT = 14
MAX_QUOTED_CHARACTERS = 140


@dataclass(frozen=True)
class AnswerBuilder:
    """Composes the sentences about one comparison, without the qualifiers of a rehearsal."""

    table: RunTable
    pair: ArmPair
    decision: Decision

    @cached_property
    def formatter(self) -> ComparisonFormatter:
        """The formatter for the outcome."""
        return self._create_formatter(self.table.outcome)

    def list_verdict_sentences(self) -> list[str]:
        """List the sentences on the outcome: the verdict or why there is none, then the figures."""
        table = self.table
        decision = self.decision
        formatter = self.formatter
        inference = decision.inference
        if decision.has_confounded_saving:
            sentences = [
                f"{formatter.subject} is not shown to help on {self._describe_tasks()}.",
                formatter.describe_change(inference, has_interval=False),
                cost_sentences.describe_confounded_saving(table, self.pair),
            ]
            if decision.is_provisional:
                sentences += self._list_unknown_reasons(SOUNDNESS)
        elif is_obscured_by_unknown_scores(inference, table.margin):
            unknown_runs = format_count(inference.difference.unknown_count, "run")
            problem = "could not be graded"
            if any(run.arm in (self.pair.control, self.pair.arm) for run in table.scores.missing):
                problem = "had no score"
            elif table.outcome.lower_is_better:
                problem = "had no exact cost"
            sentences = [
                formatter.describe_no_verdict(f"{unknown_runs} {problem}"),
                *self._list_unknown_reasons(table.outcome),
                formatter.describe_unknown_range(inference),
            ]
        else:
            sentences = [
                formatter.describe_claim(decision.verdict, self._describe_tasks(), table.margin),
                *self._list_change_sentences(inference, table.outcome, table.margin),
                self._describe_skipped_tasks(),
            ]
        if self.pair.differs_by == "nothing":
            sentences.append("This is an A/A check: the two arms are set up alike.")
        return [*filter(None, sentences), *cost_sentences.list_charge_warnings(table.outcome)]

    def list_quality_sentences(self, inference: Inference) -> list[str]:
        """List the sentences on the quality, whose test is `inference`, beside a cost's verdict."""
        measure = self.table.answer_measure
        if is_obscured_by_unknown_scores(inference, None):
            return [self._create_formatter(measure).describe_unknown_range(inference)]
        return self._list_change_sentences(inference, measure, None)

    def describe_worst_case(self) -> str | None:
        """Describe the bound that decides `no_worse`, or return None if it does not apply."""
        if self.decision.is_provisional or self.table.design.skipped:
            return None
        return self.formatter.describe_worst_case(self.decision.inference, self.table.margin)

    def describe_generalization(self) -> str:
        """Describe whether the difference in the outcome can be expected on new tasks."""
        decision = self.decision
        if decision.is_provisional or decision.has_confounded_saving:
            return NO_NEW_TASKS_SENTENCE
        qualifier = "like these"
        if self.table.list_tied_tasks():
            qualifier = "like those that differed"
        elif self.table.design.skipped:
            qualifier = "that the screen would keep"
        return self.formatter.describe_new_tasks(decision.new_tasks_inference, qualifier)

    def describe_style_only_gain(self, quality_inference: Inference) -> str | None:
        """Return a warning if the outcome improved only through style, and otherwise None.

        That is a `helps` on an outcome that includes style, with no significant gain in soundness
        or in `quality_inference`, the test of the grader's quality metric.
        """
        table = self.table
        if not table.outcome.includes_style or self.decision.verdict != "helps":
            return None
        sound_difference = table.compute_difference(SOUNDNESS, self.pair)
        sound_inference = infer_difference(table.design, sound_difference)
        if "helps" in (quality_inference.verdict(), sound_inference.verdict()):
            return None
        change = self._create_formatter(table.measures[QUALITY]).describe_change(quality_inference)
        return f"The only gain shown is in style, and none in sound answers. {change}"

    def _list_change_sentences(
        self, inference: Inference, measure: Measure, margin: float | None
    ) -> list[str]:
        """List the change in `measure` with its interval, and the sentences that qualify it."""
        formatter = self._create_formatter(measure)
        sentences = [
            formatter.describe_change(inference),
            *formatter.list_qualifications(inference, margin),
        ]
        if not measure.lower_is_better and is_control_at_ceiling(inference):
            sentences.append(
                "The control is at the ceiling, so these tasks could not have shown a gain."
            )
        return sentences

    def _describe_skipped_tasks(self) -> str:
        """Return a sentence on the tasks that the screen skipped, or "" if there are none."""
        design = self.table.design
        if not design.skipped:
            return ""
        skipped_tasks = format_count(len(design.skipped), "task")
        consequence = ", so no_worse is not given" if design.margin else ""
        return f"Nothing is claimed for the {skipped_tasks} that the screen skipped{consequence}."

    def _list_unknown_reasons(self, measure: Measure) -> list[str]:
        """List a sentence for each cause of an unknown value of `measure`, with its run count."""
        arms = self.pair.control, self.pair.arm
        sentences = []
        if missing_count := sum(run.arm in arms for run in self.table.scores.missing):
            sentences.append(f"{format_count(missing_count, 'run')} did not finish.")
        reasons = Counter(
            _get_unknown_reason(run, measure)
            for run in self.table.list_arm_runs(*arms)
            if isinstance(measure.get_value_or_unknown(run), UnknownScore)
        )
        for reason, run_count in reasons.most_common(2):
            sentences.append(f"In {format_count(run_count, 'run')}, {reason}.")
        return sentences

    def _describe_tasks(self) -> str:
        """Return the phrase for the tasks that the verdict is about."""
        difference = self.decision.inference.difference
        if self.table.design.skipped and not difference.tied_count:
            return f"the {format_count(len(difference.tasks), 'task')} that the screen kept"
        return describe_tasks(self.decision.inference)

    def _create_formatter(self, measure: Measure) -> ComparisonFormatter:
        return create_formatter(self.table.design, self.pair, measure)


def _get_unknown_reason(run: ScoredRun, measure: Measure) -> str:
    """Return a clause on why the value of `measure` is unknown for `run`."""
    if measure.lower_is_better:
        return "a reply broke off"
    if run.judge_error:
        return "the judge gave no reply"
    if not run.score.unchecked:
        return "the grader could not verify the answer"
    text = format_single_line(run.score.unchecked[0]).rstrip(".")
    quote = " ".join(text.split()[:MAX_QUOTED_WORD_COUNT])[:MAX_QUOTED_CHARACTERS]
    return f'the grader could not check "{quote}{"" if quote == text else "..."}"'
