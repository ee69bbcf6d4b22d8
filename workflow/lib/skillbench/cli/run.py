"""`skillbench run`: start Snakemake on the shipped workflow."""

import os
import re
import sys
from collections.abc import Sequence
from itertools import takewhile

from skillbench.errors import UserError, format_suggestion
from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.study.paths import StudyPaths

SNAKEFILE = SHIPPED_DIRECTORY / "Snakefile"
LAUNCHER = SHIPPED_DIRECTORY / "scripts/launch.py"
CONFIG_OPTIONS = ("--config", "-C")
# With one of these, the study need not have a config.yaml in the working directory.
STUDY_OPTIONS = (*CONFIG_OPTIONS, "--directory", "-d")
HELP = """\
usage: {prog} [TARGET ...] [SNAKEMAKE OPTIONS]

Run the workflow in this directory. Only what is missing or changed is made.

targets:
  all                  everything, up to results/analysis/report.html (the default)
  screen               the control alone, once a task: is there room for a skill?
  validate             the gate: one run of the first task in each arm, checked
  runs, scores, analyze
                       up to that stage
  results/runs/TASK/ARM/repN/run.json
                       one run; reps count from 0

common options:
  --cores N            how many processors the jobs share (default: 2)
  --config KEY=VALUE   override config.yaml; give it after the targets
  --verbose            show Snakemake's own lines, which otherwise go to .snakemake/log
  --dry-run            list the jobs and run none
  --force              with a run.json: pay for a new attempt and keep the old one
  --report FILE.html   write Snakemake's provenance report
  --workflow-profile slurm
                       submit the jobs to Slurm

`{python} -m snakemake --help` lists the rest."""


def main(arguments: Sequence[str], prog: str) -> int:
    """Replace this process with Snakemake, passing `arguments` on. Return only after `--help`.

    Raise `UserError` for an unknown target, a malformed `--config` entry, or if there is no
    config.yaml and `arguments` has none of `STUDY_OPTIONS`.
    """
    if {"-h", "--help"} & set(arguments):
        print(HELP.format(prog=prog, python=sys.executable))
        return 0
    has_study_option = any(argument.startswith(STUDY_OPTIONS) for argument in arguments)
    if not has_study_option and not StudyPaths().config_file.exists():
        raise UserError("There is no config.yaml here. `skillbench init` writes one.")
    _validate_targets(arguments)
    arguments = _merge_config_options(arguments)
    command = [sys.executable, "-P", str(LAUNCHER), "--snakefile", str(SNAKEFILE), *arguments]
    # With exec, so that signals reach Snakemake itself.
    return os.execv(sys.executable, command)


def _validate_targets(arguments: Sequence[str]) -> None:
    """Raise `UserError` for an unknown target, which Snakemake reports with a traceback."""
    rule_files = [SNAKEFILE, *SHIPPED_DIRECTORY.glob("workflow/rules/*.smk")]
    rule_names = [
        name for path in rule_files for name in re.findall(r"(?m)^rule (\w+):", path.read_text())
    ]
    for target in _take_until_option(arguments):
        if "/" not in target and target not in rule_names:
            suggestion = format_suggestion(target, rule_names)
            raise UserError(f'there is no target "{target}". {suggestion}')


def _merge_config_options(arguments: Sequence[str]) -> list[str]:
    """Return `arguments` with the entries of every earlier `--config` repeated after each one.

    Snakemake reads only the last `--config`, whereas the other commands read all. Raise `UserError`
    for an entry without "=".
    """
    merged_arguments = []
    earlier_entries: list[str] = []
    for index, argument in enumerate(arguments):
        merged_arguments.append(argument)
        if argument in CONFIG_OPTIONS:
            merged_arguments += earlier_entries
            for entry in _take_until_option(arguments[index + 1 :]):
                if "=" not in entry:
                    raise UserError(f'--config: "{entry}" is not key=value. Put targets before it.')
                earlier_entries.append(entry)
    return merged_arguments


def _take_until_option(arguments: Sequence[str]) -> list[str]:
    """Return the leading `arguments`, up to the first that starts with "-"."""
    return list(takewhile(lambda argument: not argument.startswith("-"), arguments))
