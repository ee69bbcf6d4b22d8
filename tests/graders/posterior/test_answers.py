"""Summarizing named answers, and comparing them with a reference posterior."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from skillbench.graders.posterior.answers import (
    MAX_REPORTED_ELEMENT_COUNT,
    Tolerance,
    compare_answers,
    find_mistyped_data,
)
from skillbench.graders.posterior.records import AnswerSummary, Measurement, ReferencePosterior
from skillbench.graders.posterior.sandbox_scripts.diagnose import summarize_answer
from skillbench.graders.posterior.sandbox_scripts.results_file import ResultsFile


def make_summary(mean, sd, is_integer=False):
    mean, sd = np.broadcast_arrays(mean, sd)
    return AnswerSummary(
        shape=mean.shape, mean=mean.ravel().tolist(), sd=sd.ravel().tolist(), is_integer=is_integer
    )


def compare_answer(answer, reference, **tolerance):
    measurement = Measurement(
        answers={"a": answer} if answer else {},
        reference=ReferencePosterior(answers={"a": reference}),
    )
    reported, findings = compare_answers(measurement, {"a": Tolerance(**tolerance)})
    return reported, findings.get("a")


def get_violation(*arguments, **tolerance):
    finding = compare_answer(*arguments, **tolerance)[1]
    return finding and finding.check


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (make_summary(11.9, 2), None),
        (make_summary(7.9, 2), "misplaced"),
        (make_summary(13, 4), None),
        (make_summary(15, 4), "misplaced"),
        (make_summary(10, 1.3), None),
        (make_summary(10, 1.1), "overconfident"),
        (make_summary(10, 0), "overconfident"),
        (make_summary(10, 4.9), None),
        (make_summary(10, 5.1), "vague"),
        (None, "missing"),
        (make_summary([10, 10], 2), "missing"),
        (AnswerSummary(shape=()), "missing"),
    ],
)
def test_compare_answers_checks_location_and_width(answer, expected):
    assert get_violation(answer, make_summary(10, 2)) == expected


def test_finding_message_quotes_both_posteriors():
    reported, finding = compare_answer(
        make_summary([1, 1045.2], 0.5), make_summary([1, 1041.1], [0.5, 0.51])
    )
    assert finding.message == (
        "`a[1]` is 1045.2 ± 0.5, and the reference has 1041.1 ± 0.51: "
        "8.04 SDs apart, where 1 is allowed."
    )
    assert [(answer.name, answer.agrees) for answer in reported] == [
        ("a[0]", True),
        ("a[1]", False),
    ]


@pytest.mark.parametrize(
    ("means", "expected_text"),
    [
        ([-0.2, -0.7], "sign"),
        ([0.8, 0.3], "one minus"),
        ([20, 70], "percent"),
        ([0.04, 0.49], "square"),
        ([0.7, 0.2], "another order"),
    ],
)
def test_finding_message_names_common_mistake(means, expected_text):
    assert (
        expected_text
        in compare_answer(make_summary(means, 0.01), make_summary([0.2, 0.7], 0.01))[1].message
    )


@given(st.floats(-3, 3), st.floats(0, 3), st.floats(-1e3, 1e3), st.floats(-6, 6), st.booleans())
def test_compare_answers_is_invariant_to_units(shift, width, offset, exponent, is_negated):
    shift = round(shift, 1) + 0.05
    width = round(width, 1) + 0.03
    unit = 10**exponent
    sign = -1 if is_negated else 1
    answer = make_summary(sign * unit * (offset + shift), unit * width)
    expected = get_violation(make_summary(shift, width), make_summary(0, 1))
    assert get_violation(answer, make_summary(sign * unit * offset, unit)) == expected


def test_compare_answers_handles_near_zero_variance():
    assert get_violation(make_summary(3.02, 0.1), make_summary(3, 0, is_integer=True)) is None
    assert get_violation(make_summary(4, 0), make_summary(3, 0, is_integer=True)) == "misplaced"
    assert get_violation(make_summary([0, 0.1 + 1e-8], 0), make_summary([0, 0.1], 0)) is None
    assert get_violation(make_summary([5.0, 0.1], 0), make_summary([0, 0.1], 0)) == "misplaced"


def test_compare_answers_reports_worst_elements_of_long_vector():
    reported, _ = compare_answer(
        make_summary(np.arange(100) == 77, 0.1), make_summary(np.zeros(100), 0.1)
    )
    assert len(reported) == MAX_REPORTED_ELEMENT_COUNT
    assert [answer.name for answer in reported if not answer.agrees] == ["a[77]"]


@pytest.mark.parametrize(
    ("observed", "is_mistyped"),
    [
        ([28, 8, 3, 7, -1, 1, 18, 12], True),
        ([28, 8, -3, 7, -1, 1, 18, 12], False),
        ([28, 8, -3, 7, 1, -1, 18, 12], False),
        ([2.8, 0.8, -0.3, 0.7, -0.1, 0.1, 1.8, 1.2], False),
        ([28], False),
    ],
)
def test_find_mistyped_data_reports_only_certain_typos(observed, is_mistyped):
    reference = ReferencePosterior(observed={"estimate": [28, 8, -3, 7, -1, 1, 18, 12]})
    finding = find_mistyped_data(Measurement(observed={"y": observed}, reference=reference))
    assert bool(finding) == is_mistyped


def test_summarize_answer_handles_axis_order_outliers_and_non_finite_draws(tmp_path):
    draws = np.random.default_rng(0).normal([1, 5], [1, 2], (4, 1000, 2))
    with_outliers = draws.copy()
    with_outliers[0, :5] = 1e9
    with_outliers[1, :5] = np.nan
    non_finite = draws.copy()
    non_finite[0, :100] = np.inf
    posterior = {
        "plain": (("chain", "draw", "k"), draws),
        "transposed": (("k", "one", "draw", "chain"), draws.T[:, None]),
        "outliers": (("chain", "draw", "k"), with_outliers),
        "non_finite": (("chain", "draw", "k"), non_finite),
    }
    xr.DataTree.from_dict({"posterior": xr.Dataset(posterior)}).to_netcdf(tmp_path / "r.nc")
    variables = ResultsFile(str(tmp_path / "r.nc")).posterior
    summaries = {name: summarize_answer(variable) for name, variable in variables.items()}
    for name in ("plain", "transposed", "outliers"):
        assert summaries[name]["shape"] == [2]
        assert summaries[name]["mean"] + summaries[name]["sd"] == pytest.approx(
            [1, 5, 1, 2], abs=0.08
        )
    assert summaries["non_finite"] == {"shape": [2]}


def test_finding_names_its_answer():
    reference = make_summary(0.0, 1.0)
    findings = [compare_answer(item, reference)[1] for item in (None, make_summary(9.0, 1.0))]
    assert [finding.answer for finding in findings] == ["a", "a"]
