import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from skillbench.errors import UserError
from skillbench.tasks.expectations import EXPECTED_OUTPUT_PREFIX
from skillbench.tasks.readers.base import ReadContext
from skillbench.tasks.readers.evals import read_evals


@pytest.mark.parametrize(
    ("entry", "expectations"),
    [
        ({"expectations": ["A", " A", ""]}, ["A"]),
        ({"assertions": "A"}, ["A"]),
        ({"assertions": [{"name": "n", "text": "A", "type": "quality"}]}, ["A"]),
        ({"assertions": [{"id": 1, "description": "A"}], "expectations": ["B"]}, ["B", "A"]),
        ({"assertions": [{"name": "has-a-title"}]}, ["has-a-title"]),
        ({"assertions": [{"type": "regex", "value": "a+"}]}, ['{"type": "regex", "value": "a+"}']),
        ({"assertions": [{"type": "not_contains", "text": "A"}]}, ['A {"type": "not_contains"}']),
        ({"assertions": {"must": ["A"], "must_not": ["B"]}}, ["must: A", "must_not: B"]),
        ({"assertions": [{"description": "Short", "criterion": "The test"}]}, ["Short: The test"]),
        ({"assertions": None}, [f"{EXPECTED_OUTPUT_PREFIX}: Done."]),
    ],
)
def test_reader_parses_each_expectation_format(plan_single_eval, entry, expectations):
    task = plan_single_eval(**entry).task
    texts = [expectation.text for expectation in task.expectations]
    assert (texts, task.expected_output) == (expectations, "Done.")


@pytest.mark.parametrize(
    ("assertion", "expected_type"),
    [
        ({"type": "regex", "pattern": "a+", "description": "Has a"}, "regex"),
        ({"type": "file_exists", "path": "./out/*.md"}, "file_exists"),
        ({"type": "regex", "pattern": "a+", "negate": True}, None),
        ({"type": "regex", "pattern": "(?P<a>b)"}, None),
        ({"type": "file_exists", "path": "~/out.md"}, None),
        ({"type": "contains", "value": "a polite greeting"}, None),
    ],
)
def test_reader_makes_exact_check_only_of_unambiguous_assertion(
    plan_single_eval, assertion, expected_type
):
    [expectation] = plan_single_eval(assertions=[assertion]).task.expectations
    assert (expectation.check and expectation.check.type) == expected_type


def test_reader_converts_irregular_ids_to_unique_task_ids(plan_evals):
    eval_ids = [0, "Q 1/a", "q-1-a", "\u8868", None, "../up", 1.0]
    entries = [{"id": eval_id, "prompt": "Go.", "expected_output": "Gone."} for eval_id in eval_ids]
    task_ids = plan_evals({"skill_name": "My Skill!", "evals": entries}).tasks
    assert set(task_ids) == {
        f"my-skill-{suffix}" for suffix in (0, "q-1-a", "q-1-a-3", 4, 5, "up", 1)
    }


@pytest.mark.parametrize(
    ("declared_path", "prompt", "expected_path"),
    [
        ("evals/files/sales.csv", "Chart it.", "sales.csv"),
        ("files/sales.csv", "Chart `data/sales.csv`.", "data/sales.csv"),
        ("sales.csv", "\u770bevals/files/sales.csv\u3002", "evals/files/sales.csv"),
        ("evals\\files\\sales.csv", "Chart ./in/sales.csv, please", "in/sales.csv"),
        ("evals/files/sales.csv", "Chart /tmp/x/sales.csv or ../sales.csv", "sales.csv"),
        ("evals/files/app", "Fix it.", "app/src/a.py"),
        ("evals/files/app/src/a.py", "Fix evals/files/app/.", "evals/files/app/src/a.py"),
        ({"path": "lib/b.py", "content": "pass"}, "Fix lib/b.py", "lib/b.py"),
        ("evals/files/app/src/a.py", "The results are in `app/`.", "app/src/a.py"),
        ({"path": "sales.csv", "destination": "review/"}, "See review/.", "review/sales.csv"),
        ({"path": "sales.csv", "destination": "../in/q1.csv"}, "Chart it.", "in/q1.csv"),
        ({"path": "files/app", "destination": "."}, "Fix it.", "src/a.py"),
    ],
)
def test_input_file_is_at_path_that_prompt_mentions(
    plan_single_eval, declared_path, prompt, expected_path
):
    assignment = plan_single_eval(files=[declared_path], prompt=prompt)
    assert list(assignment.inputs) == [expected_path]
    assert assignment.inputs[expected_path].is_file()
    assert f"`{expected_path}`" in assignment.prompt


def test_reader_omits_skill_files_from_inputs_with_one_note(plan_evals):
    files = ["SKILL.md", "scripts/recalc.py"]
    plan = plan_evals([{"prompt": "Do it.", "expected_output": "Done.", "files": files}])
    [assignment] = plan.tasks.values()
    assert assignment.inputs == {}
    assert sum("only to the skill's arm" in note for note in plan.notes) == 1


@pytest.mark.parametrize(
    ("prompt", "has_note"),
    [
        ("The results are in review/. Sum them.", True),
        ("Sum sales.csv into out/.", False),
        ("Sum and/or chart.", False),
    ],
)
def test_reader_notes_directory_that_prompt_names_and_no_file_is_in(plan_evals, prompt, has_note):
    plan = plan_evals([{"prompt": prompt, "expected_output": "Done.", "files": ["sales.csv"]}])
    assert any('"destination"' in note for note in plan.notes) is has_note


def test_reader_reports_unusable_eval_as_omitted(plan_evals):
    usable_entry = {"prompt": "Go.", "expected": "Gone."}
    plan = plan_evals([usable_entry, {"prompt": "Hi"}, usable_entry | {"files": ["no.csv"]}])
    assert plan.omitted == {
        "sheet-style-2": "it has no expectations and no expected output",
        "sheet-style-3": 'its input file "no.csv" does not exist',
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("```json\n[]\n```", "line 1 has a Markdown code fence"),
        ('{\n// mine\n"evals": []}', "line 2 has a comment"),
        (" \n", "the file is empty"),
        ("[{},]", "trailing comma"),
    ],
)
def test_reader_names_cause_of_invalid_json(evals_file, text, cause):
    evals_file.write_text(text)
    with pytest.raises(UserError, match=cause):
        read_evals(evals_file, ReadContext(Path("cache")))


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([{"query": "Hi", "should_trigger": "maybe"}], '"should_trigger" must be true or false'),
        ([{"prompt": "Hi"}], 'no eval has "expectations"'),
        ({"evals": "none"}, 'expected a list of "evals"'),
        ([{"id": 7, "expectations": ["A"]}], 'eval 7: "prompt" must be one message'),
        ([{"prompt": "Hi", "expected": "A", "files": ["no.csv"]}], '"no.csv" does not exist'),
        ([{"prompt": "Hi", "expected": "A", "files": ["../my tasks"]}], 'tasks" is outside'),
        ([{"prompt": "Hi", "expected": "A", "files": ["evals"]}], "expose the expectations"),
    ],
)
def test_unusable_evals_raise_user_error(plan_evals, document, message):
    with pytest.raises(UserError, match=message):
        plan_evals(document)


JSON_KEYS = st.sampled_from(
    ["evals", "id", "prompt", "assertions", "files", "text", "path", "content"]
)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4),
    lambda children: (
        st.lists(children, max_size=2) | st.dictionaries(JSON_KEYS, children, max_size=3)
    ),
    max_leaves=6,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(JSON_KEYS, JSON_VALUES, max_size=3))
def test_reader_returns_task_or_raises_user_error_for_any_json(evals_file, entry):
    evals_file.write_text(json.dumps([{"prompt": "Go.", "expected": "Gone.", **entry}]))
    try:
        [task] = read_evals(evals_file, ReadContext(Path("cache")))
    except UserError as error:
        assert str(evals_file) in str(error)
    else:
        assert all(Path(name).resolve().is_relative_to(Path.cwd()) for name in task.files)
