"""Compose the sentences in `verdict.json` that describe a whole study."""

from collections.abc import Iterable

from skillbench.formatting.numbers import format_number
from skillbench.grading.scores import Design, Scores
from skillbench.stats.sequential import compute_first_interim_rep_count, compute_pocock_level
from skillbench.text import truncate_list

REHEARSAL_NOTICE = (
    "REHEARSAL: every run followed a script and any effect was planted. "
    "Nothing here is a finding about Claude or a skill."
)
MAX_LISTED_ITEM_COUNT = 3


def get_rehearsal_notice(design: Design) -> str:
    """Return the warning that the runs were scripted if `design.rehearsal`, and otherwise ""."""
    return REHEARSAL_NOTICE if design.rehearsal else ""


def format_distinct_items(items: Iterable[str], separator: str = ", ") -> str:
    """Join the first `MAX_LISTED_ITEM_COUNT` distinct `items`, then "and N more" for the rest."""
    return separator.join(truncate_list(list(dict.fromkeys(items)), MAX_LISTED_ITEM_COUNT))


def describe_method(design: Design) -> str:
    """Describe the statistical tests, intervals and corrections that apply to `design`."""
    sentences = [
        "A difference is the arm's mean minus the control's, with each task weighing the same.",
        "helps and harms need the mean and the ranks to agree, by permuting runs within tasks; "
        "the claim about new tasks takes tasks as the unit.",
        "An interval holds the differences that this test does not reject, so it leaves out 0 "
        "exactly when the test is significant.",
        "It cannot allow for failures too rare to have been seen. The worst-case bound (Gaffke's) "
        "does, and decides no_worse.",
        "Holm's correction covers the criteria"
        + (", and separately the verdicts, of all arms." if len(design.pairs) > 1 else "."),
        "Secondary outcomes and single tasks have no such correction.",
    ]
    if design.adaptive_reps:
        sentences.append(
            "Only the tasks whose first scores differed were repeated, so the first rep and the "
            "later reps are permuted separately. The worst-case bound uses the first rep alone."
        )
    if design.stop_early:
        sentences.append(
            "The study could stop after any rep from "
            f"{compute_first_interim_rep_count(design.reps)} to {design.reps}, "
            "so each interim check was made at "
            f"{format_number(compute_pocock_level(design.alpha, design.reps))}; the overall "
            "p-values and intervals allow for that."
        )
    return " ".join(sentences)


def describe_judge(scores: Scores) -> str:
    """Describe which judge contributed to `scores`: a model, a script or none."""
    if scores.instrument == "static":
        return "No judge took part in the scores."
    if scores.design.rehearsal:
        return "The judge's marks were scripted, and are no model's opinion."
    return f"The judge was {scores.design.judge_model or 'a model'}, which was not told the arm."
