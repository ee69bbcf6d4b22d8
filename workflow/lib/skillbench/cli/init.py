"""`skillbench init`: write the config.yaml of a new study."""

import argparse
import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from skillbench.errors import UserError
from skillbench.files import read_text, write_atomic
from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.study.paths import StudyPaths

IGNORED_DIRECTORIES = (".cache/", ".snakemake/", "results/")
EXAMPLE_DIRECTORY = SHIPPED_DIRECTORY / "data/example"


def main(arguments: Sequence[str], prog: str) -> int:
    """Create a study for the PyMC benchmark, for `--skill`, or as a copy of the example.

    Write config.yaml, and add to .gitignore. Raise `UserError` rather than overwrite.
    """
    parser = argparse.ArgumentParser(
        prog, description="Start a study: write a commented config.yaml. Nothing is overwritten."
    )
    parser.add_argument("directory", nargs="?", type=Path, default=Path(), help="default: this one")
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--skill",
        type=Path,
        metavar="PATH",
        help="measure this SKILL.md, skill, repository or plugin, on the evals found there; "
        "or the skills of these Harbor tasks",
    )
    source.add_argument("--example", action="store_true", help="copy a small study, not of PyMC")
    options = parser.parse_args(arguments)
    directory: Path = options.directory
    skill_path: Path | None = options.skill and Path(os.path.expanduser(options.skill))  # noqa: PTH111
    if skill_path and skill_path.resolve() == directory.resolve():
        directory /= "study"
    config_file = StudyPaths(directory).config_file
    output_paths = [config_file]
    if options.example:
        output_paths += [directory / path.name for path in sorted(EXAMPLE_DIRECTORY.iterdir())]
    for path in output_paths:
        if path.exists():
            raise UserError(f"{path} already exists. Edit it, or start in another directory.")
    if options.example:
        shutil.copytree(EXAMPLE_DIRECTORY, directory, dirs_exist_ok=True)
    else:
        config_text = read_text(SHIPPED_DIRECTORY / "config.yaml")
        if skill_path:
            # Imported here, so that the other forms of the command start quickly.
            from skillbench.cli.skill_config import initialize_skill_config

            config_text = initialize_skill_config(config_text, skill_path, directory)
        write_atomic(config_file, config_text)
    _update_gitignore(directory / ".gitignore")
    command = "skillbench run --cores 2 all"
    if directory != Path():
        command = f"cd {shlex.quote(str(directory))} && {command}"
    print(f"Wrote {config_file}. For a free rehearsal: {command}")
    return 0


def _update_gitignore(path: Path) -> None:
    """Append each of `IGNORED_DIRECTORIES` that the file `path` lacks, and say so if it exists."""
    content = path.read_bytes() if path.exists() else b""
    lines = {line.strip().strip(b"/") for line in content.splitlines()}
    missing_names = [name for name in IGNORED_DIRECTORIES if name[:-1].encode() not in lines]
    if not missing_names:
        return
    separator = "\n" if content and not content.endswith(b"\n") else ""
    with path.open("a") as file:
        file.write(separator + "".join(f"{name}\n" for name in missing_names))
    if content:
        print(
            f"Added {', '.join(missing_names)} to {path}, since results hold what the agent read."
        )
