"""Quote values from input files in error messages."""

import reprlib
from collections.abc import Collection

quote_value = reprlib.Repr(maxstring=80, maxlevel=2).repr
"""Return the `repr` of an untrusted value, abbreviated and with control characters escaped."""


def quote_names(names: Collection[str], max_count: int = 5) -> str:
    """Sort and quote `names`, and list the first `max_count` with a count of the omitted ones."""
    # Imported here, because only errors need it and it compiles a large pattern at import time.
    from skillbench.text import format_truncated_list

    return format_truncated_list([quote_value(name) for name in sorted(names)], max_count)
