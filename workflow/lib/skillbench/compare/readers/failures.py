"""Classify an error message as the agent's own failure or as an infrastructure error.

Each evaluation tool scores some errors as 0. Here a run keeps its score only if its error is known
to be the agent's. Any other error makes the score missing.
"""

import re

# Compiled on first use, which keeps it out of the start-up time.
AGENT_ERROR_PATTERN = (
    "^(Evaluation )?timed out after|maximum number of turns|prompt is too long|context.length"
    "|output token maximum|safeguards flagged|violate our Usage Policy"
)


def get_infrastructure_error(error_message: str) -> str:
    """Return `error_message` if it is an infrastructure error, and otherwise "".

    A message that matches `AGENT_ERROR_PATTERN`, such as a timeout, is the agent's own failure.
    """
    return "" if re.search(AGENT_ERROR_PATTERN, error_message, re.IGNORECASE) else error_message
