"""Scoring the four criteria from constructed measurements."""

import pytest

from skillbench.graders.posterior.provenance import create_provenance_finding
from skillbench.graders.posterior.records import Judgement, Measurement, References, ResultsContents
from skillbench.graders.posterior.scoring import compute_score
from skillbench.graders.records import Diagnostics
from skillbench.graders.registry import create_grader
from skillbench.store.migrations import load_record
from skillbench.tasks.catalog import load_task

TASK = load_task("T1_hierarchical")
CODE = TASK.reference.read_text()
(REFERENCE,) = load_record(References, TASK.directory / "reference.json").posteriors.values()
WRONG_ANSWERS = REFERENCE.answers | {
    "overall_effect": REFERENCE.answers["overall_effect"].model_copy(update={"mean": (30,)})
}
CONVERGED_DIAGNOSTICS = {
    "chains": 4,
    "draws": 1000,
    "r_hat": 1.001,
    "ess_bulk": 900,
    "ess_tail": 900,
    "divergences": 0,
    "worst_parameter": "spread",
}


def make_measurement(contents=None, **diagnostics):
    contents = {"groups": ["log_likelihood"], "library_versions": {"nutpie": "0.16"}} | (
        contents or {}
    )
    return Measurement(
        has_results=True,
        diagnostics=Diagnostics(**CONVERGED_DIAGNOSTICS | diagnostics),
        contents=ResultsContents(**contents),
        answers=REFERENCE.answers,
        reference=REFERENCE,
    )


def make_measurement_with(**fields):
    return make_measurement().model_copy(update=fields)


def score_measurement(measurement, code=CODE, replies=(), task=TASK):
    sources = {} if code is None else {"model.py": code}
    return compute_score(sources, measurement, create_grader(task).scoring_rules, replies)


def compute_points(*arguments, **options):
    """Return the points of the four criteria, then `sound`, after checking their consistency."""
    score = score_measurement(*arguments, **options)
    criteria = [score.metrics[name] for name in score.reasons]
    assert score.metrics["total"] == sum(criteria)
    assert all(score.reasons.values())
    assert (score.sound is False) == bool(score.findings or score.shortfalls)
    return (*criteria, score.sound)


@pytest.mark.parametrize(
    ("diagnostics", "expected"),
    [
        ({}, 5),
        ({"r_hat": 1.01}, 4),
        ({"ess_tail": 400}, 4),
        ({"divergences": 1}, 4),
        ({"divergences": 9}, 4),
        ({"divergences": 10}, 3),
        ({"divergences": 100}, 3),
        ({"r_hat": 1.05}, 3),
        ({"ess_bulk": 100}, 3),
        ({"divergences": None}, 3),
        ({"chains": 1, "r_hat": None}, 3),
        ({"divergences": 101}, 2),
        ({"chains": 1, "r_hat": None, "divergences": 26}, 2),
        ({"r_hat": 1.1, "divergences": 500}, 1),
        ({"r_hat": float("inf")}, 1),
    ],
)
def test_convergence_points_follow_diagnostic_thresholds(diagnostics, expected):
    assert compute_points(make_measurement(**diagnostics))[1::3] == (expected, expected >= 4)


def test_model_produced_points_follow_results_contents():
    assert compute_points(make_measurement(), code=None) == (0, 0, 0, 0, False)
    assert compute_points(Measurement())[:2] == (1, 0)
    assert compute_points(Measurement(has_results=True, results_error="results.nc is empty"))[
        :2
    ] == (2, 0)
    assert compute_points(make_measurement(draws=99))[::4] == (3, False)
    assert compute_points(make_measurement(draws=100, contents={"groups": []}))[::4] == (4, True)
    assert compute_points(make_measurement(contents={"groups": ["posterior_predictive"]}))[0] == 5


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        ({"constant_variables": ["school_effect"], "non_finite_variables": ["school_effect"]}, 5),
        ({"constant_variables": ["spread"]}, 1),
        ({"non_finite_variables": ["spread"]}, 0),
    ],
)
def test_convergence_penalizes_only_free_variables_for_degenerate_draws(contents, expected):
    assert compute_points(make_measurement(contents=contents))[1] == expected


def test_unparsable_script_gets_no_credit_for_draws():
    assert compute_points(make_measurement(), code="def (") == (2, 0, 0, 0, False)
    assert compute_points(Measurement(), code="def (") == (1, 0, 0, 0, False)


@pytest.mark.parametrize(
    ("code", "statistics", "expected"),
    [
        (CODE, ["accepted"], 5),
        (CODE, ["lp"], 3),
        (CODE.replace("pm.sample(", "pm.sample_smc("), [], 5),
        (CODE.replace("pm.sample(1000,", "pm.sample(1000, step=Conjugate(),"), [], 5),
        ("import pymc as pm\npm.Categorical('week', p)\npm.sample()", [], 5),
        ("gibbs().to_netcdf('results.nc')", [], 5),
        ("leapfrog().to_netcdf('results.nc')", ["energy"], 3),
    ],
    ids=[
        "metropolis",
        "flags removed",
        "smc",
        "custom step",
        "all discrete",
        "custom gibbs",
        "custom hamiltonian",
    ],
)
def test_divergence_count_is_required_only_if_sampler_can_diverge(code, statistics, expected):
    assert (
        compute_points(
            make_measurement({"sampler_statistics": statistics}, divergences=None), code
        )[1]
        == expected
    )


def test_findings_cap_criteria_regardless_of_judge_score():
    replies = [Judgement(reasoning="Flawless.", score=5)]
    assert compute_points(
        make_measurement_with(findings=[create_provenance_finding("Stale.")]), replies=replies
    ) == (2, 0, 5, 5, False)
    assert compute_points(make_measurement_with(answers=WRONG_ANSWERS), replies=replies) == (
        5,
        5,
        1,
        5,
        False,
    )
    assert score_measurement(make_measurement(), replies=replies).instrument == "judge"


def test_finding_points_to_line_that_names_answer():
    (finding,) = score_measurement(make_measurement_with(answers=WRONG_ANSWERS)).findings
    assert '"overall_effect"' in CODE.splitlines()[finding.line - 1]


@pytest.mark.parametrize(("answers", "quality"), [(REFERENCE.answers, 14), (WRONG_ANSWERS, 10)])
def test_style_changes_total_but_not_quality(answers, quality):
    plain_measurement = make_measurement_with(answers=answers, contents=ResultsContents())
    scripts = (CODE.replace("random_seed=1", ""), "import numpyro", "import bambi", "sample()")
    scores = [
        score_measurement(make_measurement_with(answers=answers)),
        *(score_measurement(plain_measurement, code) for code in scripts),
    ]
    assert {score.quality for score in scores} == {quality}
    assert len({score.metrics["total"] for score in scores}) > 2
    assert not any(score.bounds for score in scores)


def test_unverified_answer_is_not_sound_and_has_quality_bounds():
    score = score_measurement(make_measurement_with(reference=None))
    assert (score.sound, score.bounds["quality"]) == (None, (10, 14))
    judged_score = score_measurement(
        make_measurement_with(reference=None), replies=[Judgement(reasoning="Fair.", score=3)]
    )
    assert judged_score.bounds["quality"] == (10, 12)
    assert score_measurement(make_measurement_with(reference=None, answers={})).sound is False


@pytest.mark.parametrize(
    ("answers", "bounds"), [(REFERENCE.answers, (9, 14)), (WRONG_ANSWERS, (9, 10))]
)
def test_missing_judge_reply_bounds_quality_by_possible_scores(answers, bounds):
    assert (
        score_measurement(make_measurement_with(answers=answers), replies=[None]).bounds["quality"]
        == bounds
    )


def test_diagnosis_timeout_leaves_soundness_unknown():
    score = score_measurement(
        Measurement(has_results=True, results_error="it took too long", timed_out=True)
    )
    assert (score.sound, score.bounds["quality"]) == (None, (3, 14))


def test_task_without_answers_is_scored_on_rubric(create_task):
    task = create_task(rubric_yaml="steps: [{text: Pooled., check: hierarchy}]")
    score = score_measurement(make_measurement_with(answers={}, reference=None), task=task)
    assert (score.sound, score.quality, score.bounds) == (None, 14, {})
    assert "names no `answers:`" in score.unchecked[0]
    assert (
        score_measurement(
            make_measurement(r_hat=2).model_copy(update={"reference": None}), task=task
        ).sound
        is False
    )
