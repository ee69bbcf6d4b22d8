import math

from hypothesis import given
from hypothesis import strategies as st

from skillbench.report.axes import Axis, build_polylines, compute_dodge_offsets


@given(st.lists(st.floats(-1e6, 1e6).map(lambda value: round(value, 4)), max_size=5))
def test_axis_includes_zero_and_all_values_with_few_ticks(values):
    axis = Axis.from_values(values)
    tolerance = axis.step / 1e6
    assert all(axis.low - tolerance <= value <= axis.high + tolerance for value in values)
    assert 0 in axis.ticks
    assert 2 <= len(axis.ticks) <= 8


@given(st.lists(st.integers(0, 3), max_size=40), st.integers(1, 6))
def test_dodge_offsets_separate_tied_points_within_row_limit(values, max_row_count):
    offsets = compute_dodge_offsets(values, max_row_count)
    assert len(set(zip(values, offsets, strict=True))) == len(values)
    assert all(abs(y) <= 9 * (max_row_count - 1) / 2 for _, y in offsets)


def test_build_polylines_accepts_constant_and_non_finite_chains():
    assert build_polylines([[0, 1, 2]]) == (["0,100 500,50 1000,0"], 0, 2)
    assert build_polylines([[3, math.nan, 3]]) == (["0,50 1000,50"], 3, 3)
    assert build_polylines([[math.inf], []]) is None
