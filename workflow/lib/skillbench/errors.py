"""The error type that is reported to users as one line, without a traceback."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class UserError(Exception):
    """An error that the user can fix. Its message names the cause and the remedy."""


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Exit with a one-line message if the block raises `UserError` or `OSError`.

    Use it in code that Snakemake calls, because Snakemake prints a traceback for any exception.
    """
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit(f"skillbench: {error}")


def format_suggestion(invalid_name: str, valid_names: Iterable[str]) -> str:
    """Return a sentence that suggests the one of `valid_names` most similar to `invalid_name`.

    Case is ignored. If no name is similar enough, the sentence lists all of them.
    """
    names_by_lowercase = {name.lower(): name for name in valid_names}
    query = invalid_name.lower()
    matches = [name for name in names_by_lowercase if name.startswith(f"{query}_")]
    matches += get_close_matches(query, names_by_lowercase, n=1)
    if matches:
        return f'Did you mean "{names_by_lowercase[matches[0]]}"?'
    return f"Choose from: {', '.join(names_by_lowercase.values())}."
