"""The review of evals: its request, its file, and what a plan makes of it."""

import json
from pathlib import Path

import pytest

from skillbench.cli.main import main
from skillbench.errors import UserError
from skillbench.study.review import ExpectationReview, TaskReview, load_reviews, save_reviews
from support.evals import write_evals
from support.fake_api import create_error, create_review_script, read_request_fields
from support.plans import create_test_plan

REVIEW_FILE = Path("review.yaml")
KINDS = {"ZEBRA": "convention", "Loads": "skill_use", "MCP": "unavailable"}
NOTES_EVAL = {
    "prompt": "Write notes.",
    "expectations": ["Has a title", "Starts with ZEBRA", "Loads the skill", "Calls the MCP tool"],
}
LIVE_EVAL = {"prompt": "Deploy to production.", "expectations": ["Deploys"]}


@pytest.fixture
def run_review(create_paid_plan, api, capsys):
    """A function that writes a study of some evals, and returns the output of `review`."""
    api.review = create_review_script(KINDS, {"production": "It needs a live cluster."})

    def run_review(*evals, expected_code=0, **config):
        settings = write_evals(*evals) | {"reps": 4, "api_retries": 0} | config
        Path("config.yaml").write_text(json.dumps(settings))
        assert main(["review"]) == expected_code
        return "".join(capsys.readouterr())

    return run_review


def list_kinds(task_id="house-1"):
    return [item.kind for item in create_test_plan().tasks[task_id].task.expectations]


def test_review_sorts_expectations_in_one_charged_call_and_leaves_out_impossible_eval(
    run_review, api
):
    output = run_review(NOTES_EVAL, LIVE_EVAL)
    assert list_kinds() == ["asked", "convention", "skill_use", "unavailable"]
    assert create_test_plan().omitted == {"house-2": "It needs a live cluster"}
    assert "Left out house-2: It needs a live cluster." in output
    assert "enough to give a verdict" in output
    [request] = api.requests
    fields = read_request_fields(request)
    assert "Start notes with ZEBRA." in fields["skill"]["text"]["house/SKILL.md"]
    assert "no network" in fields["sandbox"]
    [charge] = Path("results/store/claude/ledger/settled").iterdir()
    assert json.loads(charge.read_text())["what"] == "the review"
    run_review(NOTES_EVAL, LIVE_EVAL)
    assert len(api.requests) == 1


@pytest.mark.parametrize(
    "text",
    [
        "Names the primary skill required for the job",
        "Lists welding as a relevant skill",
        "Distinguishes house notes from letters",
        "References SKILL.md or opt-in disclosure requirements",
    ],
)
def test_only_review_and_no_wording_sets_expectation_apart(working_directory, text):
    plan = create_test_plan(write_evals({"prompt": "Go.", "expectations": [text]}))
    assert plan.tasks["house-1"].task.expectations[0].is_scored
    assert any("not reviewed yet" in note for note in plan.notes)


def test_edits_survive_review_of_new_expectation_and_change_no_run_key(run_review, api):
    run_review(NOTES_EVAL, LIVE_EVAL)
    keys = create_test_plan().keys
    text = REVIEW_FILE.read_text().replace("kind: convention", "kind: Skill use")
    REVIEW_FILE.write_text(
        text.replace("left_out: It needs a live cluster.", "left_out:  # mocked")
    )
    run_review(NOTES_EVAL | {"expectations": [*NOTES_EVAL["expectations"], "Is short"]}, LIVE_EVAL)
    assert list_kinds() == ["asked", "skill_use", "skill_use", "unavailable", "asked"]
    assert read_request_fields(api.requests[-1])["evals"]["t1"]["expectations"] == {
        "e1": "Is short"
    }
    assert "# mocked" in REVIEW_FILE.read_text()
    plan = create_test_plan()
    assert (list(plan.tasks), plan.keys["house-1"]) == (["house-1", "house-2"], keys["house-1"])


def test_left_out_false_restores_eval(run_review):
    run_review(NOTES_EVAL, LIVE_EVAL)
    REVIEW_FILE.write_text(REVIEW_FILE.read_text().replace("It needs a live cluster.", "false"))
    assert list(create_test_plan().tasks) == ["house-1", "house-2"]


def test_expectation_with_unicode_line_breaks_is_reviewed_once(run_review, api):
    run_review({"prompt": "Go.", "expectations": ["ZEBRA\x85b", "Loads\u2028it"]})
    run_review({"prompt": "Go.", "expectations": ["ZEBRA\x85b", "Loads\u2028it"]}, NOTES_EVAL)
    assert (list_kinds(), len(api.requests)) == (["convention", "skill_use"], 2)


def test_review_sees_input_files_and_names_of_sibling_skills(run_review, api, write_files):
    write_files({"house/evals/in.txt": "QUOKKA", "emails/SKILL.md": "---\nname: emails\n---\nHi."})
    run_review(NOTES_EVAL | {"files": ["evals/in.txt"]}, skill=["house", "emails"])
    fields = read_request_fields(api.requests[0])
    assert fields["evals"]["t1"]["file_excerpts"] == {"in.txt": "QUOKKA"}
    assert fields["skill"]["names"] == ["emails", "house"]


def test_edited_prompt_is_reviewed_again(run_review):
    run_review(NOTES_EVAL, LIVE_EVAL)
    run_review(NOTES_EVAL, LIVE_EVAL | {"prompt": "Write a deployment plan."})
    assert list_kinds("house-2") == ["asked"]


def test_expected_output_is_scored_if_every_expectation_is_about_skill(run_review):
    run_review({"prompt": "Go.", "expectations": ["Loads it"], "expected_output": "A haiku."})
    assert list_kinds() == ["skill_use", "asked"]


def test_sample_replaces_eval_that_review_leaves_out(run_review):
    run_review(*[LIVE_EVAL] * 6, NOTES_EVAL, task_sample_size=1)
    assert list(create_test_plan().tasks) == ["house-7"]


def test_review_says_why_no_verdict_is_possible(run_review):
    assert "Set reps to at least 4" in run_review(NOTES_EVAL, LIVE_EVAL, reps=3)
    output = run_review({"prompt": "Go.", "expectations": ["Loads it"]}, LIVE_EVAL, expected_code=2)
    assert "house-1: every expectation is about the use of the skill itself" in output
    assert "house-2: It needs a live cluster" in output


def test_failed_review_writes_no_file(run_review, api):
    api.review = lambda _: create_error(500)
    assert "could not be reviewed" in run_review(NOTES_EVAL, expected_code=2)
    assert not REVIEW_FILE.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: {expectations: [{text: x, kind: askd}]}", "a: expectations.0.kind: unknown value"),
        ("a: {leftout: x}", 'Did you mean "left_out"'),
        ("a: {left_out: x}\na: {}", "more than one entry"),
        ("- a", "expected an entry for each eval"),
        ("a: [", "not valid YAML"),
    ],
)
def test_invalid_review_file_raises_user_error(working_directory, text, message):
    REVIEW_FILE.write_text(text)
    with pytest.raises(UserError, match=message):
        load_reviews(REVIEW_FILE)


@pytest.mark.parametrize(
    "text", ["yes", "1.10", "null", "a: b # c", "two\n\n# lines\n---", "\u8868\x1b\u2028\x85 x"]
)
@pytest.mark.parametrize("initial_text", ["", "{z: {}}"])
def test_review_file_round_trips_any_text(working_directory, text, initial_text):
    REVIEW_FILE.write_text(initial_text)
    review = TaskReview(expectations=[ExpectationReview(text=text, kind="asked", reason=text)])
    for task_id in ("1", "no", "1"):
        save_reviews(REVIEW_FILE, {task_id: review})
    reviews = load_reviews(REVIEW_FILE)
    assert (reviews["1"], reviews["no"], "z" in reviews) == (review, review, bool(initial_text))
