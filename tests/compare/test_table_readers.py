import csv
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillbench.compare import arms
from skillbench.compare.arms import ColumnNames
from skillbench.compare.readers import detection
from skillbench.errors import UserError

HEADER = "task,condition,rep,score\n"
ROWS = "x,old,2,0.5\nx,old,10,1\nx,new,2,0.125\nx,new,10,-2\né,old,2,0\né,new,2,1\n"
TABLE = HEADER + ROWS
TABLE_WITH_LOG = TABLE.replace("score", "score,log")
EXPECTED = [{"x": [0.5, 1], "é": [0]}, {"x": [0.125, -2], "é": [1]}]


def read_scores(directory, content, arm_names=("old", "new"), **columns):
    path = directory / "runs"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return [arm.scores for arm in detection.read_arms(path, ColumnNames(**columns), arm_names)]


TABLE_VARIANTS = {
    "canonical": TABLE,
    "windows": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "old mac": TABLE.replace("\n", "\r"),
    "tabs": TABLE.replace(",", "\t"),
    "decimal commas": TABLE.replace(",", ";").replace(".", ","),
    "separator line": "sep=;\n" + TABLE.replace(",", ";"),
    "title": 'Results, "March\n,,,\n\n' + TABLE,
    "capitals and spaces": (" Task,CONDITION,Rep,Score\n" + ROWS).replace(",", " , "),
    "mixed case": TABLE.replace("x,old,10", "x,OLD,10"),
    "full-width letters": TABLE.replace("x,old,10", "x,\uff4f\uff4c\uff44,10"),
    "empty rows": TABLE.replace("\n", "\n,,,\n\n"),
    "empty columns": "".join(f",{line},,\n" for line in TABLE.splitlines()),
    "concatenated files": TABLE.replace("é,old", HEADER + "é,old"),
    "comment": TABLE + "# the end\n",
    "reversed rows": HEADER + "".join(reversed(ROWS.splitlines(keepends=True))),
    "float reps": TABLE.replace(",10,", ",10.0,"),
    "keywords": TABLE.replace(",1\n", ",TRUE\n").replace(",0\n", ",fail\n"),
    "minus sign": TABLE.replace("-", "\N{MINUS SIGN}"),
    "decomposed accent": TABLE.replace("é", "e\u0301", 1),
    "third arm": TABLE + "x,other,1,NA\n",
    "long notes": TABLE_WITH_LOG.replace("0.5", '0.5,"' + "a,\n" * 50_000 + '"'),
    "last note ends a line": TABLE_WITH_LOG[:-1] + ',"done\n"\n',
}


@pytest.mark.parametrize("variant", TABLE_VARIANTS)
def test_table_reader_accepts_export_variant(tmp_path, variant):
    assert read_scores(tmp_path, TABLE_VARIANTS[variant]) == EXPECTED


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "no column named 'condition', 'score', 'task'"),
        (HEADER, "no rows"),
        (TABLE.replace("score", "points"), "no column named 'score'"),
        (TABLE.replace("score", "score,Score"), "duplicate column 'score'"),
        (TABLE.replace("new", "newer"), "its arms are 'newer', 'old'"),
        (TABLE + "x,old,2.0,1\n", "line 8: duplicate row"),
        (TABLE.replace("rep", "other"), "line 3: duplicate row"),
        (TABLE + ",old,1,1\n", "line 8: the task is empty"),
        (TABLE + "y,,1,1\n", "line 8: the 'condition' cell is empty"),
        (TABLE + "y,old,1\n", "line 8: the score is empty"),
        (TABLE.replace("0.5", "NaN"), "line 2: the score 'NaN'"),
        (TABLE.replace("0.5", "1e999"), "line 2: inf is not a finite"),
        (TABLE.replace("0.5", "0,5"), "line 2: more cells"),
        (TABLE.replace("0.5", '"1,234"'), "line 2: the ',' in '1,234' could be a decimal"),
        (
            TABLE.replace(",", ";").replace("0.5", "1.234").replace("0.125", "7"),
            "could be a decimal",
        ),
        (TABLE.replace("0.5", "50%"), "line 3: the score '1' has no % sign"),
        (TABLE_WITH_LOG.replace("0.5", '0.5,"oops'), "line 2: a quote"),
        (TABLE.encode("utf-16"), "Save it as UTF-8"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_table_reader_rejects_invalid_or_ambiguous_content_with_reason(
    tmp_path, content, expected_message
):
    with pytest.raises(UserError, match=expected_message):
        read_scores(tmp_path, content)


def test_table_reader_parses_percentages_in_custom_score_column(tmp_path):
    content = "task,condition,Pass rate\nx,old,50%\nx,new,12.5 %\n"
    assert read_scores(tmp_path, content, score="pass rate") == [{"x": [0.5]}, {"x": [0.125]}]


def test_arm_names_differing_only_in_case_are_distinct(tmp_path):
    assert read_scores(tmp_path, HEADER + "x,a,1,0\nx,A,1,1\n", ["a", "A"]) == [
        {"x": [0]},
        {"x": [1]},
    ]


def test_reader_rejects_file_above_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(detection, "MAX_FILE_BYTES", 50)
    with pytest.raises(UserError, match="limit of 50 bytes"):
        read_scores(tmp_path, TABLE)


def test_run_count_limit_applies_only_to_compared_arms(tmp_path, monkeypatch):
    monkeypatch.setattr(arms, "MAX_RUN_COUNT", 6)
    assert read_scores(tmp_path, TABLE_VARIANTS["third arm"]) == EXPECTED
    with pytest.raises(UserError, match="limit of 6"):
        read_scores(tmp_path, TABLE + "y,old,1,1\n")


def test_rows_of_other_arms_are_not_retained_in_memory(tmp_path):
    content = TABLE + "x,other,1,1\n" * 20_000
    tracemalloc.start()
    assert read_scores(tmp_path, content) == EXPECTED
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 5 * len(content)


def test_table_reader_uses_custom_column_names(tmp_path):
    columns = {"task": "Case", "arm": "variant", "score": "ok"}
    content = "case,variant,trial,ok\nx,old,1,0\nx,old,0,NA\nx,new,0,1\n"
    assert read_scores(tmp_path, content, **columns) == [{"x": [0, None]}, {"x": [1]}]
    assert read_scores(tmp_path, content, **columns, rep="trial") == [{"x": [None, 0]}, {"x": [1]}]
    with pytest.raises(UserError, match="no column named 'seed'"):
        read_scores(tmp_path, content, **columns, rep="seed")


RECORDS = [
    {"case": {"id": 7}, "arm": "old", "out": {"eval.scores": [True]}},
    {"case": {"id": "7"}, "arm": "old", "out": None},
    {"case": {"id": 7}, "arm": "new", "out": {"eval.scores": ["0.5"]}},
]
FIELDS = {"task": "case.id", "arm": "arm", "score": "out.eval.scores.0"}
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.mark.parametrize(
    "content",
    [
        JSON_LINES,
        "\ufeff\n" + JSON_LINES.replace("\n", "\r\n\r\n"),
        json.dumps(RECORDS, indent=2),
        "".join(json.dumps(record, indent=2) for record in RECORDS),
    ],
    ids=["lines", "windows", "array", "indented"],
)
def test_json_reader_resolves_dotted_fields(tmp_path, content):
    assert read_scores(tmp_path, content, **FIELDS) == [{"7": [1, None]}, {"7": [0.5]}]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (JSON_LINES[:-9], "not valid JSON.*line 3"),
        (JSON_LINES + '\n{"arm": "old"}', "line 5: no field 'case.id'"),
        (JSON_LINES + "7", "line 4: no field"),
        (JSON_LINES.replace("out", "result"), "no run has a field 'out.eval.scores.0'"),
        (JSON_LINES.replace("[true]", "[[1]]"), r"line 1: \[1\] is not a number"),
        (JSON_LINES.replace("true", "NaN"), "line 1: nan is not a finite"),
    ],
    ids=range(6),
)
def test_json_reader_error_includes_line_number(tmp_path, content, expected_message):
    with pytest.raises(UserError, match=expected_message):
        read_scores(tmp_path, content, **FIELDS)


def test_json_reader_rejects_two_arms_without_table_flag(tmp_path):
    with pytest.raises(UserError, match="Pass it as --table"):
        read_scores(tmp_path, JSON_LINES.replace("arm", "condition"), (), **FIELDS | {"arm": None})


@given(
    st.dictionaries(
        st.text('ab,;"\t\n|# ', min_size=1).map(lambda name: f"t{name}t"),
        st.lists(st.floats(-1e9, 1e9).filter(lambda x: abs(x) < 1 or x != round(x, 3)), min_size=1),
        min_size=1,
    ),
    st.sampled_from(",;\t|"),
)
def test_table_reader_round_trips_csv_writer_output(tmp_path_factory, scores, delimiter):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="") as file:
        rows = [
            (score, rep, "c", task) for task in scores for rep, score in enumerate(scores[task])
        ]
        csv.writer(file, delimiter=delimiter).writerows(
            [("score", "rep", "condition", "task"), *rows]
        )
    assert detection.read_arms(path, ColumnNames(), ["c"])[0].scores == scores
