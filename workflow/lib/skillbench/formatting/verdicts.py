"""Describe verdicts, differences and intervals in English sentences of at most 25 words."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import isfinite

from skillbench.formatting.amounts import AmountFormatter
from skillbench.formatting.numbers import format_count, format_number, format_p_value_clause
from skillbench.stats import Inference, Verdict, is_requirement_met

# An interval within this fraction of the scale on both sides of 0 is a near tie.
NEAR_TIE_FRACTION = 0.05
# Unknown scores that span this fraction of the scale are the main reason for `cannot_tell`.
UNKNOWN_SPAN_FRACTION = 0.25
MAX_CHANGE_WORD_COUNT = 25


def describe_tasks(result: Inference) -> str:
    """Return the phrase for the tasks that the verdict of `result` is about: "these 6 tasks"."""
    difference = result.difference
    task_count = len(difference.tasks)
    if result.is_significant and 0 < difference.tied_count < task_count:
        repeated_tasks = format_count(task_count - difference.tied_count, "task")
        return f"the {repeated_tasks} where scores differed"
    return "this task" if task_count == 1 else f"these {task_count:,} tasks"


def is_near_tie(result: Inference) -> bool:
    """Return whether `result` is not significant, and its interval is narrow for its scale."""
    difference = result.difference
    max_size = NEAR_TIE_FRACTION * (difference.scale[1] - difference.scale[0])
    is_narrow = difference.is_bounded and max(map(abs, result.test_interval)) <= max_size
    return is_narrow and not result.is_significant


def get_unconfirmed_mean_direction(result: Inference) -> int:
    """Return 1 or -1 if only the worst-case bound shows B to be better or worse, and otherwise 0.

    That happens when a few runs move the mean, and the ranks do not agree.
    """
    if result.is_significant or not result.difference.is_bounded:
        return 0
    low, high = result.interval
    return result.difference.direction * ((low > 0) - (high < 0))


def is_obscured_by_unknown_scores(result: Inference, margin: float | None) -> bool:
    """Return whether unknown scores could change the verdict, or leave no figure worth giving."""
    if not result.is_verdict_robust(margin):
        return True
    difference = result.difference
    if not difference.extreme_cases or result.verdict(margin) != "cannot_tell":
        return False
    worst_case, best_case = difference.extreme_cases
    scale_width = difference.scale[1] - difference.scale[0]
    return abs(best_case.delta - worst_case.delta) >= UNKNOWN_SPAN_FRACTION * scale_width


@dataclass(frozen=True)
class ComparisonFormatter:
    """The names and the unit with which to describe one comparison of an arm with its control."""

    subject: str
    """What is tested: the skill's name, or the arm's."""
    control_name: str = ""
    """Empty if the control is simply the absence of `subject`."""
    measure_label: str = "the mean score"
    unit: str = ""
    """See `AmountFormatter.unit`."""
    is_resource: bool = False
    """Whether the measure is a cost, a time or a count of tries."""
    is_outcome: bool = True
    """Whether the measure is the one on which adaptive reps found their ties."""

    def describe_claim(self, verdict: Verdict, tasks_phrase: str, margin: float | None) -> str:
        """Return the opening sentence: "NAME helps on `tasks_phrase`."."""
        predicate = {
            "helps": "helps",
            "harms": "harms efficiency" if self.is_resource else "harms the results",
            "no_worse": "is no worse",
            "cannot_tell": "shows no clear effect",
        }[verdict]
        sentence = f"{self.subject} {predicate} on {tasks_phrase}{self._control_clause}"
        if verdict == "no_worse":
            sentence += f", within {self.describe_margin(margin)}"
        return f"{sentence}."

    def describe_no_verdict(self, reason: str) -> str:
        """Return the opening sentence of a comparison that has no verdict, because of `reason`."""
        return f"{self.subject} has no verdict{self._control_clause}: {reason}."

    def describe_change(self, result: Inference, *, has_interval: bool = True) -> str:
        """Return "Quality rose from 55% to 78% (a gain of 12 to 33 points, p = 0.002)."."""
        difference = result.difference
        amounts = self.create_amount_formatter(result)
        level_a, level_b = map(
            amounts.format_level, difference.means, difference.mean_ranges, strict=True
        )
        if difference.is_bounded and self.unit != "share" and difference.scale[0] == 0:
            level_b += f" out of {format_number(difference.scale[1])}"
        elif self.unit == "seconds":
            level_b += " seconds"
        if difference.delta or difference.delta_range:
            direction = "rose" if difference.delta > 0 else "fell"
            change = f"{direction if result.is_significant else 'went'} from {level_a} to {level_b}"
        else:
            change = f"stayed at {level_b}"
        sentence = f"{self.measure_label} {change}"
        if difference.tied_count and result.is_significant and self.is_outcome:
            tied_tasks = format_count(difference.tied_count, "tied task")
            sentence = f"counting {tied_tasks} as unchanged, {sentence}"
        sentence = sentence[0].upper() + sentence[1:]
        if not has_interval:
            return f"{sentence}."
        interval = self.describe_interval(result)
        details = ", ".join(filter(None, (interval, format_p_value_clause(result.p))))
        if interval and len(f"{sentence} {details}".split()) > MAX_CHANGE_WORD_COUNT:
            return f"{sentence}. That is {details}."
        return f"{sentence} ({details})."

    def describe_interval(self, result: Inference) -> str:
        """Describe `result.test_interval`, or return "" if it excludes no possible difference."""
        difference = result.difference
        low, high = result.test_interval
        if min(-low, high) >= difference.scale[1] - difference.scale[0]:
            return ""
        return self.create_amount_formatter(result).describe_interval(
            low, high, lower_is_better=difference.direction < 0
        )

    def list_qualifications(self, result: Inference, margin: float | None) -> list[str]:
        """List the sentences without which a robust verdict and its interval could be misread."""
        difference = result.difference
        verdict = result.verdict(margin)
        sentences = []
        if is_near_tie(result):
            sentences.append("That is a near tie.")
        elif mean_direction := get_unconfirmed_mean_direction(result):
            direction = "better" if mean_direction > 0 else "worse"
            sentences.append(f"Its mean is {direction}, though its usual run is not shown to be.")
        if verdict == "harms" and margin is not None and result.max_loss < margin:
            sentences.append(f"The loss is within {self.describe_margin(margin)}.")
        if difference.tied_count and self.is_outcome:
            sentences.append(_describe_tied_tasks(result))
        if difference.unknown_count:
            unknown_scores = format_count(difference.unknown_count, "unknown score")
            sentences.append(f"That allows for {unknown_scores}, at any value.")
        return sentences

    def describe_unknown_range(self, result: Inference) -> str:
        """Describe the differences that the unknown scores allow, or return "" if unbounded."""
        deltas = sorted(case.delta for case in result.difference.extreme_cases)
        if not deltas:
            return ""
        amounts = AmountFormatter(self.unit).fit_precision(*deltas)
        return (
            f"Depending on the unknown scores, the difference in {self.measure_label} could be "
            f"anything from {amounts.format_range(*deltas)}."
        )

    def describe_worst_case(self, result: Inference, margin: float | None) -> str | None:
        """Describe the bound that decides `no_worse`, or return None if it says nothing."""
        max_loss = result.max_loss
        if not isfinite(max_loss) or is_obscured_by_unknown_scores(result, margin):
            return None
        test_loss = -min(result.difference.direction * bound for bound in result.test_interval)
        # With very few runs the test's interval is the wider, and only a margin needs the bound.
        if margin is None and max_loss < test_loss:
            return None
        amount = self.create_amount_formatter(result).format_amount(abs(max_loss), signed=False)
        bound = f"could be {amount} worse" if max_loss >= 0 else f"is still {amount} better"
        sentence = (
            f"Worst-case bound: with failures too rare to have been seen, its mean {bound} than "
            "the control's."
        )
        if margin is not None and max_loss >= 0:
            relation = "within" if max_loss < margin else "not within"
            sentence += f" That is {relation} {self.describe_margin(margin)}."
        return sentence

    def describe_new_tasks(self, result: Inference, qualifier: str = "like these") -> str:
        """Return one sentence on whether the difference generalizes to "new tasks `qualifier`".

        `result` must have tasks as its sampling unit.
        """
        difference = result.difference
        if len(difference.tasks) == 1 or difference.min_attainable_p >= result.nominal_level:
            task_count = format_count(len(difference.tasks), "task")
            return f"Nothing can be said about new tasks from only {task_count}."
        p_clause = format_p_value_clause(result.p)
        if not result.is_significant:
            return f"No effect is shown for new tasks {qualifier} ({p_clause})."
        direction = "better" if result.verdict() == "helps" else "worse"
        return f"On typical new tasks {qualifier}, expect it to do {direction} too ({p_clause})."

    def describe_margin(self, margin: float | None) -> str:
        """Return "the margin of AMOUNT"."""
        amount = AmountFormatter(self.unit).format_amount(margin or 0, signed=False)
        return f"the margin of {amount}"

    def create_amount_formatter(self, result: Inference) -> AmountFormatter:
        """Create the formatter whose precision suits the difference and interval of `result`."""
        return AmountFormatter(self.unit).fit_precision(
            result.difference.delta, *result.test_interval
        )

    @property
    def _control_clause(self) -> str:
        return f", compared with {self.control_name}" if self.control_name else ""


def _describe_tied_tasks(result: Inference) -> str:
    """Describe what the tasks that adaptive reps did not repeat leave open."""
    if not result.is_significant:
        tied_tasks = format_count(result.difference.tied_count, "task")
        return f"{tied_tasks} tied and ran only once, so a gain or a loss there could be missed."
    same, opposite = ("gain", "loss") if result.verdict() == "helps" else ("loss", "gain")
    return (
        f"Tied tasks ran only once: the larger bound allows for a {same} there, but a {opposite} "
        "could be missed."
    )


def describe_unmet_requirement(
    satisfied: Sequence[Verdict], required: Collection[Verdict], no_worse_advice: str
) -> str | None:
    """Explain why a result fails `--require`, or return None if it meets `required`.

    `satisfied` is the result's `Inference.list_satisfied_verdicts`. Any one verdict in `required`
    suffices, and an empty `required` is always met. `no_worse_advice` is a sentence on what could
    make `no_worse` attainable.
    """
    if is_requirement_met(satisfied, required):
        return None
    reason = f"The verdict is {satisfied[0]}, not {' or '.join(required)}."
    if "no_worse" not in required or satisfied[0] == "harms":
        return reason
    if satisfied[0] == "helps":
        reason = "The usual run is better, but rare failures could still lower the mean."
    return f"{reason} {no_worse_advice}"
