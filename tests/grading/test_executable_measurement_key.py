"""A file's executable permission is part of the measurement key."""

from skillbench.grading.measuring import compute_measurement_key


def test_measurement_key_changes_when_file_becomes_executable():
    attempt = {"files": {"go.sh": "0" * 64}}
    executable_attempt = attempt | {"executable": ["go.sh"]}
    assert compute_measurement_key("", attempt) != compute_measurement_key("", executable_attempt)


def test_measurement_key_depends_on_outage_of_index():
    attempt = {"files": {"a": "0"}}
    fetch = {"host": "example.org", "result": "unreachable", "count": 1}
    key = compute_measurement_key("", attempt)
    assert compute_measurement_key("", attempt | {"fetches": [fetch]}) != key
    assert (
        compute_measurement_key("", attempt | {"fetches": [fetch | {"result": "fetched"}]}) == key
    )
