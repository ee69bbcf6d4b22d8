"""`skillbench compare`: a paired A/B comparison of any evaluation's results."""

import argparse
import gc
import json
import sys
from collections.abc import Sequence
from math import inf
from pathlib import Path
from typing import Any, NoReturn, get_args

from skillbench.compare.arms import ColumnNames
from skillbench.compare.comparison import build_refusal_result, compare_arms
from skillbench.compare.markdown import render_markdown
from skillbench.compare.options import ComparisonOptions
from skillbench.compare.readers.detection import read_arms
from skillbench.compare.readers.evalkit import read_manifest
from skillbench.compare.scores import MAX_SCORE_MAGNITUDE
from skillbench.errors import UserError
from skillbench.formatting.verdicts import describe_unmet_requirement
from skillbench.stats import Verdict
from skillbench.stats.power import MAX_REPS

MAX_RESAMPLE_COUNT = 1_000_000
# Below this alpha, the permutation test has too few draws to estimate an interval's bounds.
MIN_ALPHA = 0.001

EPILOG = """examples:
  %(prog)s --manifest ids.json --a old.json --b new.json
  %(prog)s --table runs.csv --a no_skill --b with_skill --scale 0 20
  %(prog)s --table benchmark.json --a without_skill --b with_skill
  %(prog)s --table plugin-eval.json --a without --b with
  %(prog)s --a jobs/old --b jobs/new --margin 0.05 --require no_worse

It reads CSV, JSON Lines, and the results of skill-creator, Harbor, claude plugin eval, promptfoo,
Inspect and evalkit. The exit code is 0 for any verdict, 1 if --require is not met, and 2 for
invalid input or if missing runs leave --require with no verdict."""


class _RaisingArgumentParser(argparse.ArgumentParser):
    """A parser that raises UserError instead of exiting, so that `--json` can report the error."""

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See {self.prog} --help.")


def main(arguments: Sequence[str], prog: str) -> int:
    """Print the comparison. Return 1 if `--require` is not met, and otherwise 0.

    Raise UserError for invalid input, after printing a refusal object if `--json` is set. Also
    raise it if `--require` is set and missing scores could change the verdict.
    """
    # A large table is millions of small acyclic lists. Scanning them adds 20% to the run time.
    gc.disable()
    try:
        flags = _build_parser(prog).parse_args(arguments)
        _validate_flags(flags)
        result = _run_comparison(flags)
    except (UserError, OSError, MemoryError) as error:
        reason = "Not enough memory for these files." if type(error) is MemoryError else str(error)
        if "--json" in arguments:
            print(json.dumps(build_refusal_result(reason), indent=1))
        raise UserError(reason) from None
    finally:
        gc.enable()
    print(json.dumps(result, indent=1, allow_nan=False) if flags.json else render_markdown(result))
    if flags.require and result["provisional"]:
        raise UserError("--require cannot be evaluated: missing runs could change the verdict.")
    if not result["scale"]:
        advice = "To show no_worse, give --scale and --margin."
    elif flags.margin is None:
        advice = "Give --margin, the largest loss that you would accept."
    else:
        advice = "Ruling out a loss of --margin takes more runs, or a wider margin."
    if failure_reason := describe_unmet_requirement(result["meets"], flags.require or (), advice):
        print(failure_reason, file=sys.stderr)
        return 1
    return 0


def _build_parser(prog: str) -> argparse.ArgumentParser:
    parser = _RaisingArgumentParser(
        prog=prog,
        description="Compare arm B with arm A on the same tasks.",
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add_flag = parser.add_argument
    add_flag("--a", required=True, help="the baseline: a file or directory, or an arm of --table")
    arm_b_group = parser.add_mutually_exclusive_group(required=True)
    arm_b_group.add_argument("--b", help="the arm to compare with the baseline")
    arm_b_group.add_argument("--aa", action="store_true", help="compare A with itself")
    add_flag("--manifest", type=Path, metavar="FILE", help="the task ids that both arms must have")
    add_flag("--table", type=Path, metavar="FILE", help="a file or directory with both arms")
    add_flag("--score", metavar="NAME", help="the score's column, dotted field or scorer")
    for name, noun in (("task", "task"), ("condition", "arm"), ("rep", "rep")):
        add_flag(f"--{name}-column", metavar="NAME", help=f"the {noun}'s column or dotted field")
    add_flag("--scale", type=float, nargs=2, metavar=("LOW", "HIGH"), help="the score's range")
    direction_group = parser.add_mutually_exclusive_group()
    direction_group.add_argument(
        "--lower-is-better", action="store_true", default=None, help="the default for a cost"
    )
    direction_group.add_argument(
        "--higher-is-better", action="store_false", default=None, dest="lower_is_better"
    )
    add_flag("--allow-graded", action="store_true", help="accept scores other than 0 and 1")
    add_flag(
        "--alpha",
        type=float,
        default=ComparisonOptions.alpha,
        help="the significance level (%(default)s)",
    )
    add_flag(
        "--margin", type=float, help="the largest loss, in score units, that counts as no_worse"
    )
    add_flag(
        "--require",
        action="append",
        choices=get_args(Verdict),
        metavar="VERDICT",
        help="exit 1 unless the verdict is this: %(choices)s. Repeat it for several",
    )
    add_flag(
        "--max-reps",
        type=int,
        metavar="N",
        help="the maximum rep count, if the evaluation could have stopped after any rep",
    )
    add_flag(
        "--adaptive-reps",
        action="store_true",
        help="only the tasks whose first scores differed were repeated",
    )
    add_flag(
        "--boot",
        type=int,
        default=ComparisonOptions.resample_count,
        help="bootstrap resamples (%(default)s)",
    )
    add_flag(
        "--seed", type=int, default=ComparisonOptions.seed, help="the bootstrap seed (%(default)s)"
    )
    add_flag("--json", action="store_true", help="print JSON instead of Markdown")
    return parser


def _validate_flags(flags: argparse.Namespace) -> None:
    """Raise UserError if a numeric flag is out of range."""
    if not MIN_ALPHA <= flags.alpha < 1:
        raise UserError(f"--alpha must be at least {MIN_ALPHA} and below 1, not {flags.alpha:g}.")
    if not 1 <= flags.boot <= MAX_RESAMPLE_COUNT:
        raise UserError(f"--boot must be from 1 to {MAX_RESAMPLE_COUNT:,}, not {flags.boot:,}.")
    if flags.scale:
        low, high = flags.scale
        if not -MAX_SCORE_MAGNITUDE <= low < high <= MAX_SCORE_MAGNITUDE:
            raise UserError(
                f"--scale requires LOW < HIGH, both within ±{MAX_SCORE_MAGNITUDE:g}, not "
                f"{low:g} {high:g}."
            )
    if flags.seed < 0:
        raise UserError(f"--seed must be at least 0, not {flags.seed}.")
    if flags.margin is not None and not 0 < flags.margin < inf:
        raise UserError(f"--margin must be a finite number above 0, not {flags.margin:g}.")
    if flags.max_reps is not None and not 1 <= flags.max_reps <= MAX_REPS:
        raise UserError(f"--max-reps must be from 1 to {MAX_REPS:,}, not {flags.max_reps:,}.")


def _run_comparison(flags: argparse.Namespace) -> dict[str, Any]:
    """Read the inputs that `flags` name, and return the JSON result of comparing them."""
    options = ComparisonOptions(
        alpha=flags.alpha,
        resample_count=flags.boot,
        seed=flags.seed,
        allow_graded=flags.allow_graded,
        margin=flags.margin,
        max_reps=flags.max_reps,
        is_adaptive=flags.adaptive_reps,
        scale=flags.scale,
        score_name=flags.score,
        lower_is_better=flags.lower_is_better,
    )
    manifest_ids = read_manifest(flags.manifest) if flags.manifest else None
    columns = ColumnNames(flags.task_column, flags.condition_column, flags.rep_column, flags.score)
    names = [flags.a] if flags.b in (None, flags.a) else [flags.a, flags.b]
    if flags.table:
        arms = read_arms(flags.table, columns, names)
    else:
        arms = [read_arms(Path(name), columns)[0] for name in names]
    return compare_arms(arms[0], arms[-1], manifest_ids, options)
