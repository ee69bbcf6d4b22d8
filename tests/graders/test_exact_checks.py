from io import BytesIO
from types import SimpleNamespace

import docx
import pytest

from skillbench.agents.transcript import TranscriptStep
from skillbench.graders.expectations import exact_checks
from skillbench.tasks.expectations import Expectation
from skillbench.tasks.readers.evals_fields import parse_expectations
from support.evals import GradedRun, create_call_steps

# A worker of pytest-xdist has threads, which the jobs that evaluate checks do not.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

STEPS = [
    TranscriptStep("text", "An early remark."),
    *create_call_steps("Read", "read", "a.py", arguments='{"file_path":"a.py"}'),
    *create_call_steps("Bash", "shell", "pytest -q", arguments='{"command":"pytest -q"}'),
    TranscriptStep("text", "feat: one\nFeat: two\n"),
]
FILES = {"out/report.md": "Total: 42", ".git/logs/HEAD": "commit: fix", "app/[id]/page.tsx": ""}
BASH = {"tool": "Bash"}
READ = {"tool": "Read"}


def grade_check(directory, check, steps=STEPS):
    run = GradedRun(directory, FILES, steps, expectations=[Expectation(text="x", check=check)])
    run.grader.validate_task(has_judge=False)
    assert run.build_requests() == []
    return run.grade_replies().sound


@pytest.mark.parametrize(
    ("check", "expected_result"),
    [
        ({"type": "regex", "pattern": "^(?<kind>feat):"}, True),
        ({"type": "regex", "pattern": "early"}, False),
        # Unlike Python's, JavaScript's `$` does not match before a final line break.
        ({"type": "regex", "pattern": "two$"}, False),
        (
            {"type": "regex", "pattern": "^feat", "flags": "im", "min_count": 2, "max_count": 2},
            True,
        ),
        ({"type": "regex", "pattern": "one", "min_count": 0, "max_count": 0}, False),
        ({"type": "regex", "pattern": "early|42", "target": "work", "min_count": 2}, True),
        ({"type": "regex", "pattern": "^out/", "flags": "m", "target": "files"}, True),
        ({"type": "regex", "pattern": "fix", "target": "file", "path": ".git/logs/HEAD"}, True),
        (
            {"type": "regex", "pattern": "x", "target": "file", "path": "none", "min_count": 0},
            False,
        ),
        ({"type": "regex", "pattern": "root", "target": "file", "path": "/etc/passwd"}, False),
        ({"type": "file_exists", "path": "**/*.md"}, True),
        ({"type": "file_exists", "path": "*.md"}, False),
        ({"type": "file_exists", "path": "out/{report,a}.md"}, False),
        ({"type": "file_exists", "path": "app/[id]/page.tsx"}, True),
        ({"type": "file_exists", "path": "out/*", "exists": False}, False),
        ({"type": "tool_used", "call": BASH | {"input_match": '"command":"pytest'}}, True),
        ({"type": "tool_used", "call": BASH | {"input_match": "ruff"}}, False),
        ({"type": "tool_used", "call": {"tool": "Write"}, "min_count": 0, "max_count": 0}, True),
        ({"type": "tool_order", "before": READ, "after": BASH}, True),
        ({"type": "tool_order", "before": BASH, "after": READ}, False),
        ({"type": "tool_order", "before": READ, "after": {"tool": "Edit"}}, False),
    ],
)
def test_exact_check_is_evaluated_without_judge(tmp_path, check, expected_result):
    assert grade_check(tmp_path, check) is expected_result


@pytest.mark.parametrize(("pattern", "expected_result"), [("42", True), ("not", False)])
def test_pattern_searches_rendered_document_and_no_mark(tmp_path, pattern, expected_result):
    document, content = docx.Document(), BytesIO()
    document.add_paragraph("Total 42")
    document.save(content)
    files = {"report.docx": content.getvalue(), "data.bin": b"\0", "corrupt.xlsx": b"\0"}
    expectations = parse_expectations({"type": "regex", "pattern": pattern})
    assert (
        GradedRun(tmp_path, files, expectations=expectations).grade_replies().sound
        is expected_result
    )


@pytest.mark.parametrize(
    ("path", "expected_result"), [("out", True), ("input.csv", True), ("missing", False)]
)
def test_file_exists_covers_directories_and_inputs_only_in_evals_json(
    tmp_path, path, expected_result
):
    check = {"type": "file_exists", "path": path}
    expectations = [*parse_expectations(check), Expectation(text="plugin case", check=check)]
    run = GradedRun(tmp_path, FILES | {"input.csv": "edited"}, expectations=expectations)
    source = tmp_path / "inputs/input.csv"
    task = SimpleNamespace(files={source.name: source}, layout=run.grader.task.layout)
    checks = [expectation.check for expectation in expectations]
    results = exact_checks.evaluate_on_workspace(checks, task, run.submission)
    assert [result.passed for result in results] == [expected_result, False]


def test_file_check_does_not_follow_link_to_host_file(tmp_path):
    (tmp_path / "secret").write_text("marmalade")
    (tmp_path / "workspace").mkdir()
    (tmp_path / "workspace/link").symlink_to(tmp_path / "secret")
    check = {"type": "regex", "pattern": "marmalade", "target": "file", "path": "link"}
    assert grade_check(tmp_path, check) is False


def test_pattern_that_backtracks_without_end_is_unknown(tmp_path, monkeypatch):
    monkeypatch.setattr(exact_checks, "PATTERN_TIMEOUT_SECONDS", 0.2)
    check = {"type": "regex", "pattern": "^(a+)+$"}
    assert grade_check(tmp_path, check, [TranscriptStep("text", "a" * 60 + "!")]) is None
