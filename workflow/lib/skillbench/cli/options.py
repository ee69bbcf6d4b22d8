"""Option parsing and table output that several subcommands share."""

import argparse
from collections.abc import Sequence

from skillbench.text import replace_control_characters

MAX_LISTED_COUNT = 30
"""The length at which a list of tasks or files is cut without `--all`."""


def add_config_option(parser: argparse.ArgumentParser) -> None:
    """Add the repeatable `--config KEY=VALUE` option to `parser`."""
    parser.add_argument(
        "--config",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="override config.yaml, as with Snakemake",
    )


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print `rows` under `headings`, with control characters replaced and no markup applied."""
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None)
    for row in rows:
        table.add_row(*(replace_control_characters(str(cell)) for cell in row))
    # Names and titles are users' text, not markup.
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    console.print(table)
