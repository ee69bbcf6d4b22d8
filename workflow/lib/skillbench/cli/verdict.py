"""`skillbench verdict`: print the verdicts, or turn them into an exit code."""

import argparse
import sys
from collections.abc import Sequence
from typing import get_args

from skillbench.analysis.caveats import EXPLORATORY_CAVEAT
from skillbench.analysis.records import Analysis
from skillbench.analysis.summary import generate_answer_lines
from skillbench.errors import UserError
from skillbench.formatting.verdicts import describe_unmet_requirement
from skillbench.grading.scores import Scores
from skillbench.stats import Verdict
from skillbench.store.migrations import load_record
from skillbench.store.records import RunRecord
from skillbench.study.paths import StudyPaths
from skillbench.workflow.outputs import compute_fingerprint, read_fingerprint
from skillbench.workflow.session import create_current_plan


def main(arguments: Sequence[str], prog: str) -> int:
    """Print each comparison's verdict. With `--require`, return 1 if one does not meet it.

    Raise `UserError` if the analysis is missing or out of date, or `check_requirements` rejects it.
    """
    parser = argparse.ArgumentParser(prog, description="Print this study's verdicts.")
    parser.add_argument(
        "--require",
        nargs="+",
        choices=get_args(Verdict),
        metavar="VERDICT",
        help="exit with 1 unless every verdict meets one of these (%(choices)s), and with 2 on a "
        "rehearsal, scores that could not be graded again, an exploratory verdict or none",
    )
    parser.add_argument(
        "--allow-exploratory",
        action="store_true",
        help="let --require accept a verdict that reuses an earlier verdict's runs",
    )
    options = parser.parse_args(arguments)
    analysis = _load_current_analysis(StudyPaths())
    print(*generate_answer_lines(analysis), sep="\n")
    if not options.require:
        return 0
    return check_requirements(analysis, options.require, options.allow_exploratory)


def check_requirements(
    analysis: Analysis, accepted_verdicts: Sequence[Verdict], allow_exploratory: bool
) -> int:
    """Return 0 if every comparison meets one of `accepted_verdicts`, else print why and return 1.

    Raise `UserError` if the runs were scripted, the scores were archived and could not be
    recomputed, or a comparison has no verdict. Unless `allow_exploratory`, also raise it for a
    comparison with `earlier_verdicts`, such as one that reuses an earlier verdict's runs.
    """
    comparisons = analysis.comparisons
    if analysis.rehearsal:
        raise UserError("A rehearsal meets no requirement.")
    if any(caveat.kind == "recorded_scores" for caveat in analysis.caveats):
        raise UserError("These scores are of the study as it once was, and meet no requirement.")
    if not comparisons or not all(comparison.meets for comparison in comparisons):
        raise UserError("Without a verdict on every comparison, no requirement is met.")
    if not allow_exploratory and any(comparison.earlier_verdicts for comparison in comparisons):
        raise UserError(f"An exploratory verdict meets no requirement. {EXPLORATORY_CAVEAT}")
    exit_code = 0
    advice = _advise_on_no_worse(analysis)
    for comparison in comparisons:
        if reason := describe_unmet_requirement(comparison.meets, accepted_verdicts, advice):
            arms = f"{comparison.arm} against {comparison.control}"
            print(f"{arms} fails --require. {reason}", file=sys.stderr)
            exit_code = 1
    return exit_code


def _advise_on_no_worse(analysis: Analysis) -> str:
    """Return a sentence on the setting that keeps the study from showing `no_worse`."""
    if analysis.decided_by == "cost":
        return "To show no_worse, set `outcome: quality` and `margin`."
    if analysis.skipped_tasks:
        return "To show no_worse, set `screen: false`, since a screen skips the easy tasks."
    if analysis.margin is None:
        return "Set `margin`, the largest loss that you would accept."
    if any(comparison.first_round for comparison in analysis.comparisons):
        return "To show no_worse, set `adaptive_reps: false`, or use a wider `margin`."
    return "Ruling out a loss of `margin` takes more runs: `skillbench plan` gives how many."


def _load_current_analysis(paths: StudyPaths) -> Analysis:
    """Return the stored analysis. Raise `UserError` if it is missing or the study has changed."""
    if not all(path.exists() for path in (paths.plan_file, paths.scores_file, paths.verdict_file)):
        raise UserError("There is no analysis here yet. `skillbench run all` makes one.")
    attempt_directories = [
        str(load_record(RunRecord, paths.get_run_record_path(scored.run.run_id)).directory)
        for scored in load_record(Scores, paths.scores_file).runs
    ]
    expected_fingerprint = compute_fingerprint(create_current_plan(paths), attempt_directories)
    if not read_fingerprint(paths.verdict_file).startswith(expected_fingerprint):
        raise UserError("The analysis is out of date. `skillbench run all` brings it up to date.")
    return load_record(Analysis, paths.verdict_file)
