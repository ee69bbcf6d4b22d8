"""A verdict's file name and JSON keys are stable, so that it is stored only once."""

import json
from datetime import UTC, datetime

from skillbench.store.verdicts import StoredVerdict, load_verdicts, save_verdict

STORED_JSON = {
    "format_version": 2,
    "given": "2027-01-02T03:04:05Z",
    "sentence": "Better.",
    "question": "q",
    "comparisons": 2,
    "confirms": "c",
    "control": {"a": 0.5},
    "arm": {"b": None},
}


def test_save_verdict_keeps_released_file_name_and_json_keys(tmp_path):
    save_verdict(tmp_path, StoredVerdict.model_validate(STORED_JSON))
    [path] = tmp_path.glob("verdicts/*")
    assert path.name == "20270102T030405-58a67e52df7f73db9a5c.json"
    assert json.loads(path.read_text()) == STORED_JSON


def test_save_verdict_skips_duplicate_with_other_time_and_sentence(tmp_path):
    verdict = StoredVerdict.model_validate(STORED_JSON)
    changes = {"given": datetime(2028, 1, 1, tzinfo=UTC), "sentence": "Reworded."}
    save_verdict(tmp_path, verdict)
    save_verdict(tmp_path, StoredVerdict.model_validate(STORED_JSON | changes))
    assert load_verdicts(tmp_path) == [verdict]
