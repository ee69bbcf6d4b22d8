"""The code that the judge receives does not depend on the Python version."""

import ast
import json
import runpy
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from skillbench.files import compute_digest
from skillbench.graders.base import Submission
from skillbench.graders.posterior.anonymization import anonymize_code
from skillbench.graders.posterior.rendering import render_code
from skillbench.graders.posterior.sources import read_sources
from skillbench.graders.registry import create_grader
from skillbench.grading.judge import ReplyStore, StoredReply
from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.tasks.catalog import find_task_directories, load_task

TEST_DIRECTORY = Path(__file__).parent
accuracy = runpy.run_path(str(TEST_DIRECTORY / "accuracy.py"))


def test_anonymized_code_of_labelled_submissions_is_unchanged(tmp_path):
    tasks = {task_id: load_task(task_id) for task_id in find_task_directories(SHIPPED_DIRECTORY)}
    code_by_name = {}
    for collection in ("blind", "submissions"):
        for name, label in accuracy["load_labels"](TEST_DIRECTORY / collection).items():
            directory = tmp_path / collection / name
            accuracy["copy_submission"](TEST_DIRECTORY / collection / name, directory)
            files = sorted(path.name for path in directory.glob("*.py"))
            sources = read_sources(Submission(directory, files))
            code_by_name[f"{collection}/{name}"] = anonymize_code(sources, tasks[label["task"]])
    assert (len(code_by_name), compute_digest(code_by_name)) == (198, "c62967e0dcfbb2c4ffda"), (
        "The anonymized code changed, so stored judge replies would be paid for again. "
        "Update the expected digest only if a labelled submission was added or edited."
    )


@pytest.mark.parametrize(
    "code",
    [
        "f'{row['a']}'",
        "f'é {row['a']:.2f} {row['b']!r}'",
        "f'{f'{row['a']}'}'",
        "f'{', '.join(names)}\\n'",
        """f"it's {row['a']}\"""",
        """f'say "{row['a']}"'""",
        '''f"""it's "a" {row['a']}"""''',
        """f'''{row['a']} isn't "b"'''""",
    ],
)
def test_render_code_quotes_f_strings_as_python_3_12_1_did(code):
    assert render_code(ast.parse(code)) == code


LITERAL_TEXT = st.lists(
    st.sampled_from([*"a '\"\\\n{}é漢😀", "'''", '"""']), min_size=1, max_size=4
).map("".join)
FORMAT_SPECS = st.sampled_from(["", ":.2f", ":é>10", ":{width}", ":>{row['w']}", r":\'>9"])


def generate_f_strings(expressions):
    """Return a strategy for the source of f-strings whose fields contain `expressions`."""
    fields = st.builds(
        "f'{{{}{}{}}}'".format, expressions, st.sampled_from(["", "!r"]), FORMAT_SPECS
    )
    parts = st.lists(LITERAL_TEXT.map(repr) | fields, min_size=1, max_size=4)
    # Python parses adjacent literals as one f-string.
    return parts.map(lambda sources: f"(f'' {' '.join(sources)})")


EXPRESSIONS = st.just("x") | LITERAL_TEXT.map("row[{!r}]".format)
F_STRINGS = generate_f_strings(EXPRESSIONS | generate_f_strings(EXPRESSIONS))


@settings(max_examples=300)
@given(F_STRINGS, F_STRINGS)
@example("""f'''{x} isn't "b"'''""", "f'{x}'")
def test_render_code_output_parses_to_same_tree(first, second):
    tree = ast.parse(f"é = {first}, {second}\nprint({second})")
    assert ast.dump(ast.parse(render_code(tree))) == ast.dump(tree)


def test_reply_stored_under_plain_unparse_rendering_is_found(tmp_path):
    (tmp_path / "model.py").write_text('print(f"{row["a"]}")')
    grader = create_grader(load_task("T1_hierarchical"))
    (request,) = grader.build_judge_requests(Submission(tmp_path, ["model.py"]), {})
    fields = json.loads(request.text)
    assert fields["code"] == "print(f'{row['a']}')"
    old_fields = fields | {"code": """print(f"{row['a']}")"""}
    old_text = json.dumps(old_fields, indent=1, ensure_ascii=False)
    assert request.list_equivalent_texts() == [old_text]

    replies = ReplyStore(tmp_path / "replies", "judge-model")
    assert replies.load_reply(request) is None
    judgement = {"reasoning": "Stored earlier.", "score": 4}
    old_path = replies.resolve_reply_path(
        replace(request, text=old_text, list_equivalent_texts=tuple)
    )
    StoredReply(rehearsal=False, model="judge-model", judgement=judgement).save(old_path)
    assert replies.load_reply(request) == judgement
