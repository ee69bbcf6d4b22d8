from pathlib import Path

import pytest

from skillbench.analysis.verdict import analyze_scores
from skillbench.graders.records import UNIT_QUALITY_METRIC, Answer, Check, Finding
from skillbench.graders.triggers import FALSE_LOAD_FINDING
from skillbench.report.advice import ReportAdvice
from skillbench.report.runs import RunCatalog
from skillbench.report.tallies import StudyTallies
from skillbench.study.paths import StudyPaths
from skillbench.tasks.expectations import EXPECTED_OUTPUT_PREFIX
from support.scores import edit_scores, fabricate_scores


def create_catalog(scores):
    return RunCatalog(scores, analyze_scores(scores), StudyPaths(Path("nonexistent")))


def create_tallies(scores):
    return StudyTallies(scores.design, create_catalog(scores))


def describe_next_edit(scores):
    """Return the advice on the one comparison in `scores`, checking each sentence's length."""
    advice = ReportAdvice(scores.design, create_catalog(scores), create_tallies(scores))
    [comparison] = analyze_scores(scores).comparisons
    sentences = list(map(str, advice.describe_next_edit(comparison)))
    assert max(len(sentence.split()) for sentence in sentences) <= 25
    return " ".join(sentences)


def fabricate_checked_scores(results_by_task, kind="expectation"):
    """Return scores with one check for each task: {task: (name, control's results, arm's)}.

    The results have a letter for each rep: passed, failed or unknown.
    """
    reps = len(next(iter(results_by_task.values()))[1])
    scores = fabricate_scores(
        list(results_by_task), reps=reps, baseline=1, effect=0, metrics=(UNIT_QUALITY_METRIC,)
    )
    for record in (run.run for run in scores.runs):
        name, *results = results_by_task[record.task]
        passed = {"p": True, "f": False, "u": None}[results[record.arm == "with_skill"][record.rep]]
        scores = edit_scores(
            scores,
            lambda other, key=record.key: other.key == key,
            sound=passed,
            metrics={"quality": float(bool(passed))},
            checks=(Check(name=name, passed=passed),),
            findings=(Finding(kind=kind, check=name, message=""),) if passed is False else (),
        )
    return scores


def test_errors_that_differ_only_in_numbers_share_one_tally():
    scores = edit_scores(fabricate_scores(1), python_errors=())
    errors = (
        "ValueError: shapes (487,) (4,)",
        "ValueError: shapes (8,) (3,)",
        "KeyError: 'hdi_3%'",
    )
    scores = edit_scores(scores, lambda run: run.arm == "no_skill", python_errors=errors[:2])
    scores = edit_scores(
        scores, lambda run: (run.arm, run.rep) == ("with_skill", 0), python_errors=errors
    )
    rows = create_tallies(scores).errors
    assert [
        (row.name, {arm: count.count for arm, count in row.counts.items()}) for row in rows
    ] == [
        ("ValueError: shapes (N,) (N,)", {"no_skill": 3, "with_skill": 1}),
        ("KeyError: 'hdi_3%'", {"no_skill": 0, "with_skill": 1}),
    ]


def test_advice_counts_fault_that_any_run_can_have_out_of_all_runs():
    scores = edit_scores(
        fabricate_scores(baseline=1, effect=0), lambda run: run.rep == 0, shortfalls={"slow": ""}
    )
    scores = edit_scores(scores, lambda run: run.arm == "no_skill", shortfalls={"wrong": ""})
    assert describe_next_edit(scores) == (
        "Start with the fault “slow” in tasks T1_hierarchical, T2_ordinal and 3 more. "
        "It occurred in 5 of 15 runs of with_skill, and in 0 of 15 runs of no_skill."
    )


def test_advice_counts_expectation_out_of_runs_that_had_it_and_names_tie():
    results = {task: (f"Does {task}", "p", "f" if task < "d" else "p") for task in "abcdefg"}
    assert describe_next_edit(fabricate_checked_scores(results)) == (
        "Start with the expectation “Does a” in task a. It failed in 1 of 1 run of with_skill, "
        "and in 0 of 1 run of no_skill. It ties with 2 other faults."
    )


def test_advice_counts_unknown_results_apart():
    scores = fabricate_checked_scores({"a": ("Is short", "fuf", "fff"), "b": ("x", "ppp", "ppp")})
    assert describe_next_edit(scores).endswith(
        "It failed in 3 of 3 runs of with_skill, and in 2 of 2 runs of no_skill. "
        "Its result is unknown in 1 other run of no_skill."
    )


@pytest.mark.parametrize(
    ("kind", "expected_text"),
    [
        ("expectation", "in tasks a, b. It failed in 3 of 6"),
        ("test", "task a. It failed in 2 of 2"),
    ],
)
def test_only_expectations_with_one_name_share_tally_across_tasks(kind, expected_text):
    results = {"a": ("x", "pp", "ff"), "b": ("x", "pp", "pf"), "c": ("x", "pp", "pp")}
    assert expected_text in describe_next_edit(fabricate_checked_scores(results, kind))


def test_advice_on_harmful_skill_names_fault_that_control_lacks():
    results = {"a": ("Old", "f" * 6, "f" * 6), "b": ("New", "p" * 6, "fffffp")}
    assert "expectation “New” in task b" in describe_next_edit(fabricate_checked_scores(results))


def test_advice_truncates_long_expectation():
    results = dict.fromkeys("abcd", ("so " * 40, "p", "f"))
    assert "so…” in tasks a, b and 2 more." in describe_next_edit(fabricate_checked_scores(results))


def test_advice_names_wrong_answer():
    answer = Answer(name="mu[1]", mean=0, sd=1, reference_mean=0, reference_sd=1, agrees=True)
    scores = edit_scores(fabricate_scores(2, baseline=1, effect=0), answers=(answer,))
    scores = edit_scores(
        scores,
        lambda run: str(run.run_id) == "T2_ordinal/with_skill/rep1",
        findings=(Finding(kind="answer", check="misplaced", message="", answer="mu"),),
    )
    assert describe_next_edit(scores).startswith(
        "Start with the answer “mu” in task T2_ordinal. It failed in 1 of 3 runs of with_skill"
    )


@pytest.mark.parametrize(
    ("arm", "sound", "expected_text"),
    [
        ("no_skill", True, "only harder tasks"),
        ("no_skill", False, "only new tasks"),
        ("with_skill", None, "15 runs of with_skill went unverified"),
    ],
)
def test_advice_without_faults_depends_on_soundness(arm, sound, expected_text):
    scores = edit_scores(
        fabricate_scores(baseline=1, effect=0), lambda run: run.arm == arm, sound=sound
    )
    assert expected_text in describe_next_edit(scores)


@pytest.mark.parametrize("exceptional_checks", [(), (Check(name="a", passed=None),)])
def test_check_with_one_unknown_or_absent_result_is_mixed(exceptional_checks):
    scores = fabricate_scores(1, metrics=(UNIT_QUALITY_METRIC,))
    scores = edit_scores(scores, checks=(Check(name="a", passed=True),))
    assert list(create_tallies(scores).checks) == ["always-pass"]
    assert list(
        create_tallies(
            edit_scores(scores, lambda run: run.rep == 1, checks=exceptional_checks)
        ).checks
    ) == ["mixed"]


def test_advice_quotes_expected_output_without_its_prefix():
    scores = fabricate_checked_scores({"a": (f"{EXPECTED_OUTPUT_PREFIX}: A haiku.", "p", "f")})
    assert "\u201cA haiku\u201d" in describe_next_edit(scores)


def test_advice_does_not_say_all_passed_when_runs_are_missing():
    scores = fabricate_scores(["a"], baseline=1, effect=0, missing=[("a", "with_skill", 2)])
    assert "did not finish" in describe_next_edit(scores)


def test_trigger_errors_are_counted_among_prompts_that_can_have_them():
    scores = fabricate_scores(
        ["yes", "no"],
        baseline=1,
        effect=0,
        metrics=(UNIT_QUALITY_METRIC,),
        should_trigger={"yes": True, "no": False},
        prompts={"yes": "Load it.", "no": "Do not."},
        adaptive_reps=True,
    )
    scores = edit_scores(
        scores,
        lambda run: (run.task, run.arm) == ("no", "with_skill"),
        sound=False,
        metrics={"quality": 0},
        findings=(FALSE_LOAD_FINDING,),
    )
    assert "3 of 3 runs of with_skill" in describe_next_edit(scores)
    assert analyze_scores(scores).arms[1].triggers.false_loads.of == 1
