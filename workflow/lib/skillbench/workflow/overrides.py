"""Parse the entries of `--config`, identically for Snakemake and for the other commands."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from skillbench.errors import UserError
from skillbench.study.config import reject_blank_settings


def parse_overrides(entries: Sequence[str]) -> dict[str, Any]:
    """Parse `KEY=VALUE` entries into settings.

    Raise `UserError` for an entry without "=", or with a blank `skill` or `tasks`.
    """
    overrides = {}
    for entry in entries:
        key, equals, text = entry.partition("=")
        if not equals:
            raise UserError(f'--config: "{entry}" is not of the form key=value.')
        overrides[key] = _parse_value(text)
    reject_blank_settings(overrides, "--config")
    return overrides


def _parse_value(text: str) -> Any:
    """Return the YAML list or mapping in `text`, or else `text` without enclosing quotes.

    Every scalar stays a string, so that 1.10 is not read as 1.1. An empty `text` gives None.
    """
    import yaml

    text = text.strip("'\"")
    with suppress(yaml.YAMLError):
        if isinstance(value := yaml.load(text, yaml.BaseLoader), list | dict):
            return value
    return text or None
