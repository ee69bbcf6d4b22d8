import sys

import pytest

# Importing Inspect takes seconds, so one worker runs all of these tests.
pytestmark = pytest.mark.xdist_group("inspect")


@pytest.mark.slow
def test_compare_reads_public_inspect_logs(shared_directory, run_compare):
    log_directory = shared_directory / "data/inspect"
    result = run_compare("--a", log_directory / "popularity.json", "--aa")
    assert (result["n_tasks"], result["rate_a"]) == (3, pytest.approx(2 / 3))
    assert "cancelled" in result["notes"][0]
    result = run_compare("--a", log_directory / "popularity.eval", "--aa", exit_code=2)
    assert "no scores" in result["refuse_reason"]


def write_inspect_log(path, grades, status="success", edit_log=lambda log: None):
    """Write a log from `grades`: per sample and epoch, values by scorer, or None for an error."""
    from inspect_ai import log, scorer

    error = log.EvalError(message="overloaded", traceback="", traceback_ansi="")
    samples = [
        log.EvalSample(
            id=number,
            epoch=epoch,
            input="?",
            target="!",
            scores={name: scorer.Score(value=value) for name, value in (values or {}).items()},
            error=error if values is None else None,
        )
        for number, epochs in enumerate(grades, start=1)
        for epoch, values in enumerate(epochs, start=1)
    ]
    spec = log.EvalSpec(
        created="2026-01-01T00:00:00+00:00",
        task="quiz",
        dataset=log.EvalDataset(),
        model="mockllm/model",
        config=log.EvalConfig(),
    )
    eval_log = log.EvalLog(status=status, eval=spec, samples=samples)
    edit_log(eval_log)
    log.write_eval_log(eval_log, path)
    return path


def test_inspect_reader_treats_epochs_as_reps_and_selects_scorer(tmp_path, run_compare):
    a = write_inspect_log(tmp_path / "a.eval", [[{"match": "I", "judge": {"tone": "P"}}] * 2] * 4)
    b = write_inspect_log(tmp_path / "b.json", [[{"match": "C", "judge": {"tone": 0.25}}] * 2] * 4)
    assert "'judge.tone', 'match'" in run_compare("--a", a, "--b", b, exit_code=2)["refuse_reason"]
    result = run_compare("--a", a, "--b", b, "--score", "match")
    assert (result["n_tasks"], result["delta"], result["verdict"]) == (4, 1, "helps")
    assert [seed["seed"] for seed in result["per_seed"]] == [1, 2]
    result = run_compare("--a", a, "--b", b, "--score", "judge.tone", "--allow-graded")
    assert result["delta"] == -0.25


def test_inspect_sample_with_error_is_missing(tmp_path, run_compare):
    a = write_inspect_log(tmp_path / "a.eval", [[{"match": "C"}, None]])
    b = write_inspect_log(tmp_path / "b.eval", [[{"match": "C"}] * 2])
    result = run_compare("--a", a, "--b", b)
    assert (result["rate_a"], result["missing"]) == (1, {"a": 1, "b": 0})


def test_inspect_reader_rejects_invalid_log(tmp_path, run_compare, monkeypatch):
    def get_refusal_reason(path):
        return run_compare("--a", path, "--aa", exit_code=2)["refuse_reason"]

    unknown_grade = write_inspect_log(tmp_path / "b.eval", [[{"match": "maybe"}]])
    assert "'maybe'" in get_refusal_reason(unknown_grade)
    (tmp_path / "c.eval").write_text("not a zip")
    assert "cannot read" in get_refusal_reason(tmp_path / "c.eval")
    monkeypatch.setitem(sys.modules, "inspect_ai.log", None)
    assert "pip install" in get_refusal_reason(unknown_grade)


def test_inspect_reader_notes_cancelled_log(tmp_path, run_compare):
    grades = [[{"match": grade}] for grade in "CCI"]
    result = run_compare("--a", write_inspect_log(tmp_path / "a.json", grades, "cancelled"), "--aa")
    assert (result["n_tasks"], result["rate_a"]) == (3, pytest.approx(2 / 3))
    assert "cancelled" in result["notes"][0]


def test_inspect_reader_rejects_log_without_scores(tmp_path, run_compare):
    path = write_inspect_log(tmp_path / "a.eval", [[{}]])
    assert "no scores" in run_compare("--a", path, "--aa", exit_code=2)["refuse_reason"]


def test_inspect_sample_without_valid_grade_is_missing(tmp_path, run_compare):
    from inspect_ai.log import EvalSampleLimit
    from inspect_ai.scorer import Score

    def edit_log(log):
        samples = log.samples
        samples[0].scores = {"judge": Score.unscored()}
        samples[1].scores = {}
        samples[2].scores["judge"].reason = "grader_failed"
        samples[3].scores["judge"].explanation = "Grade not found in model output: hm"
        samples[4].limit = EvalSampleLimit(type="operator", limit=1)
        # The agent's own failures keep their scores.
        samples[5].limit = EvalSampleLimit(type="time", limit=1)
        samples[6].scores["judge"].reason = "refusal"

    grades = [[{"judge": {"tone": "I"}}]] * 8
    path = write_inspect_log(tmp_path / "a.eval", grades, edit_log=edit_log)
    result = run_compare("--a", path, "--aa")
    assert (result["n_tasks"], result["rate_a"], result["missing"]["a"]) == (3, 0, 5)


def write_question_logs(directory, input_a, input_b):
    """Write two logs of one sample, with the given inputs, and return the flags to compare them."""
    flags = []
    for name, sample_input in (("a", input_a), ("b", input_b)):

        def edit_log(log, sample_input=sample_input):
            log.samples[0].input = sample_input

        path = write_inspect_log(directory / f"{name}.eval", [[{"match": "C"}]], edit_log=edit_log)
        flags += [f"--{name}", path]
    return flags


@pytest.mark.parametrize("prefix", ["", "A long shared passage. " * 300], ids=["short", "long"])
def test_different_inspect_inputs_under_one_id_are_refused(tmp_path, run_compare, prefix):
    flags = write_question_logs(tmp_path, f"{prefix}What is 2+2?", f"{prefix}What is 3+3?")
    reason = run_compare(*flags, exit_code=2)["refuse_reason"]
    assert "2+2?" in reason
    assert "3+3?" in reason


def test_inspect_inputs_are_compared_by_their_images(tmp_path, run_compare):
    from inspect_ai.model import ChatMessageUser, ContentImage

    def build_input(data):
        return [ChatMessageUser(content=[ContentImage(image=f"data:image/png;base64,{data}")])]

    flags = write_question_logs(tmp_path, build_input("AAAA"), build_input("AAAA"))
    assert run_compare(*flags)["differences"] == []
    flags = write_question_logs(tmp_path, build_input("AAAA"), build_input("BBBB"))
    assert "Different questions" in run_compare(*flags, exit_code=2)["refuse_reason"]


def test_inspect_system_message_is_setting_and_not_question(tmp_path, run_compare):
    from inspect_ai.model import ChatMessageSystem, ChatMessageUser

    messages = [ChatMessageSystem(content="Be brief."), ChatMessageUser(content="Why?")]
    assert run_compare(*write_question_logs(tmp_path, "Why?", messages))["differences"] == [
        {"setting": "system_message", "a": ["(not set)"], "b": ["Be brief."], "n_tasks": 1}
    ]


@pytest.mark.slow
@pytest.mark.ci
def test_inspect_replayed_reply_is_missing_and_settings_are_named(
    tmp_path, run_compare, monkeypatch
):
    import inspect_ai
    from inspect_ai import dataset, model, scorer, solver

    for variable in ("INSPECT_CACHE_DIR", "XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    # Without a usage, the mock model downloads a tokenizer.
    output = model.ModelOutput.from_content("mock", "yes")
    output.usage = model.ModelUsage()
    mock_model = model.get_model("mockllm/model", custom_outputs=lambda *_: output)
    task = inspect_ai.Task(
        [dataset.Sample("?", target="yes")],
        solver=solver.generate(cache=True),
        scorer=scorer.match(),
    )
    [log_a], [log_b] = (
        inspect_ai.eval(task, mock_model, log_dir=str(tmp_path), display="none", **options)
        for options in ({}, {"epochs": 2, "time_limit": 60})
    )
    result = run_compare("--a", log_a.location, "--b", log_b.location)
    assert (result["n_runs"], result["missing"]) == (2, {"a": 0, "b": 1})
    assert "replayed" in result["notes"][0]
    assert [entry["setting"] for entry in result["differences"]] == ["time_limit"]
