"""What one execution of a task's tests did: its reward files, test results and monitor events."""

import json
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from skillbench.sandbox.process import ProcessResult

REWARD_FILE_NAMES = ("reward.json", "reward.txt")
MAX_REWARD_BYTES = 100_000
MAX_LOG_BYTES = 50_000_000
MAX_MESSAGE_CHARACTERS = 300
# In ascending order of precedence, for a test that ran more than once.
TEST_STATUSES = ("skipped", "passed", "failed")
TAP_RESULT = re.compile(r"^(ok|not ok) (?:\d+ )?(?:- )?(\S.*?)( # (?i:skip).*)?$", re.MULTILINE)
ERROR_LINE = re.compile(r"^(?:E +\S|\w*(?:Error|ERROR|error)\b).*", re.MULTILINE)


class TestResult(NamedTuple):
    """How one named test ended."""

    status: str
    """One of `TEST_STATUSES`."""
    evidence: str


@dataclass(frozen=True)
class Observation:
    """The evidence from one execution of a task's tests, to be compared with the controls."""

    process: ProcessResult
    reward_texts: dict[str, str]
    """The content of each reward file that exists, by name, in the order of `REWARD_FILE_NAMES`."""
    results: dict[str, TestResult]
    """By test name."""
    events: dict[str, dict[str, str]]
    """The monitors' other events: the detail, by kind and then by name."""
    output: str
    """The whole output, up to `MAX_LOG_BYTES`."""
    machine_fault: str = ""
    """A fault of the machine that could have made the tests fail."""

    @classmethod
    def from_files(
        cls, process: ProcessResult, logs_directory: Path, events_file: Path, output_file: Path
    ) -> Observation:
        """Read the reward files in `logs_directory`, `events_file`, and TAP in `output_file`."""
        output = _read_untrusted_file(output_file, MAX_LOG_BYTES) or ""
        results: dict[str, TestResult] = {}
        events: defaultdict[str, dict[str, str]] = defaultdict(dict)
        rows = [
            line.split("\t")
            for line in (_read_untrusted_file(events_file, MAX_LOG_BYTES) or "").split("\n")
        ]
        for word, name, directive in TAP_RESULT.findall(output):
            status = "failed" if word != "ok" else "skipped" if directive else "passed"
            rows.append([status, name[:MAX_MESSAGE_CHARACTERS], ""])
        for kind, name, detail in (row for row in rows if len(row) == 3):
            if kind not in TEST_STATUSES:
                events[kind][name] = detail
            elif name not in results or (
                TEST_STATUSES.index(kind) > TEST_STATUSES.index(results[name].status)
            ):
                results[name] = TestResult(kind, detail)
        reward_texts = {
            name: text
            for name in REWARD_FILE_NAMES
            if (text := _read_untrusted_file(logs_directory / name, MAX_REWARD_BYTES)) is not None
        }
        return cls(process, reward_texts, results, dict(events), output, process.machine_fault)

    def find_reward_error(self) -> str:
        """Return why a reward file is invalid, or "" if none is."""
        try:
            for file_name, text in self.reward_texts.items():
                parse_rewards(file_name, text)
        except ValueError as error:
            return str(error)
        return ""

    def list_events(self, kind: str) -> list[str]:
        """Return the distinct names in the events of `kind`."""
        return list(self.events.get(kind, ()))

    def list_tests(self, *statuses: str) -> list[str]:
        """Return the names of the tests that ended with one of `statuses`."""
        return [name for name, result in self.results.items() if result.status in statuses]


def parse_rewards(file_name: str, text: str, *, clips: bool = False) -> dict[str, float]:
    """Return the rewards by name in `text`, the content of the reward file `file_name`.

    A single number is named "reward". With `clips`, a finite one above 1 counts as 1. Raise
    `ValueError` if there is no valid reward from 0 to 1.
    """
    try:
        content = json.loads(text) if file_name.endswith(".json") else float(text)
    except ValueError, RecursionError:
        content = None
    fields = content if isinstance(content, dict) else {"reward": content}
    if clips and isinstance(reward := fields.get("reward"), int | float) and 1 < reward < math.inf:
        fields["reward"] = 1
    rewards = {
        name: float(value)
        for name, value in fields.items()
        if isinstance(value, int | float) and 0 <= value <= 1
    }
    # If there is a valid `reward`, the other fields may be counts or notes.
    if "reward" not in rewards and (not fields or len(rewards) < len(fields)):
        raise ValueError(f"{file_name} must contain a reward from 0 to 1, not {text[:60]!r}")
    return rewards


def describe_termination(process: ProcessResult) -> str:
    """Return a clause that gives the exceeded resource limit, the timeout or the exit code."""
    if process.exceeded_limit:
        return f"exceeded the {process.exceeded_limit} limit"
    if process.exit_code is None:
        return "exceeded the time limit"
    return f"exited with code {process.exit_code}"


def extract_last_error(output: str) -> str:
    """Return the last error line of `output`, or else its last line, truncated for display."""
    error_lines: list[str] = ERROR_LINE.findall(output)
    line = error_lines[-1] if error_lines else output.strip().rpartition("\n")[2]
    return line.strip("= ")[:MAX_MESSAGE_CHARACTERS]


def _read_untrusted_file(path: Path, max_bytes: int) -> str | None:
    """Return up to `max_bytes` of the regular file `path` as text, or None if there is none."""
    # The work's code could have put a link here, to a file outside the sandbox.
    if path.is_symlink() or not path.is_file():
        return None
    path.chmod(0o600)
    with path.open("rb") as file:
        return file.read(max_bytes).decode("utf-8-sig", "replace")
