import pytest

from skillbench.formatting.qualifiers import qualify_sentence


@pytest.mark.parametrize(
    ("is_rehearsal", "count", "expected"),
    [
        (False, 0, "On T1, B wins."),
        (True, 0, "Rehearsal only: on T1, B wins."),
        (False, 1, "Exploratory, after 1 earlier verdict: on T1, B wins."),
        (True, 2, "Rehearsal only: exploratory, after 2 earlier verdicts: on T1, B wins."),
    ],
)
def test_qualify_sentence_adds_each_applicable_prefix(is_rehearsal, count, expected):
    actual = qualify_sentence(
        "On T1, B wins.", is_rehearsal=is_rehearsal, earlier_verdict_count=count
    )
    assert actual == expected
