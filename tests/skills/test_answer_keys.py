"""Layouts of evals and of their results, none of which may reach an arm."""

from pathlib import Path

import pytest

from skillbench.skills.discovery import load_skills

PLUGIN_FILES = {".claude-plugin/plugin.json": "{}", "skills/house/SKILL.md": "Text"}
SKILL_FILES = {"SKILL.md": "Text", "references/guide.md": "Guide"}


@pytest.mark.parametrize(
    ("skill_files", "answer_keys"),
    [
        (SKILL_FILES, ["workspace/iteration-1/a/with_skill/outputs/r.md", "workspace/review.html"]),
        (SKILL_FILES, ["old-workspace/iteration-2/a/outputs/r.md", "old-workspace/notes.md"]),
        (SKILL_FILES, ["iteration-3/a/outputs/r.md", "review.html", "feedback.json"]),
        (SKILL_FILES, ["runs/a/eval_metadata.json", "runs/a/with_skill/outputs/r.md"]),
        (SKILL_FILES, ["runs/a/grading.json", "runs/a/outputs/r.md"]),
        (SKILL_FILES, ["benchmarks-iteration-1/a/r.md"]),
        (
            SKILL_FILES,
            [
                "workspace/eval-1/with_skill/grading.json",
                "workspace/eval-1/without_skill/outputs/r.md",
                "workspace/eval-2/with_skill/outputs/r.md",
                "workspace/review.html",
            ],
        ),
        (SKILL_FILES, ["workspace/iteration1/a/r.md", "workspace/iteration1/review.html"]),
        (SKILL_FILES, ["iteration_2/a/r.md", "old_skill/outputs/r.md"]),
        (SKILL_FILES | {"history.json": "[]"}, ["workspace/iteration-1/a/r.md"]),
        (SKILL_FILES, ["a/case.yaml", "b/case.yaml", "b/expected.md"]),
        (
            PLUGIN_FILES | {".claude-plugin/plugin.json": '{"experimental": {"evals": "./qa/"}}'},
            ["qa/g/a/case.yaml", "qa/shared/expected.md"],
        ),
        (
            PLUGIN_FILES | {".claude-plugin/plugin.json": '{"experimental": {"evals": "skills"}}'},
            ["skills/house/a/case.yaml"],
        ),
        (
            PLUGIN_FILES,
            [
                "plugin-evals/a/case.yaml",
                "plugin-evals/shared/expected.md",
                "plugin-evals/results/today/aggregate-result.json",
                "plugin-evals/results/today/report.html",
            ],
        ),
        (
            PLUGIN_FILES,
            [
                "qa/group/a/case.yaml",
                "qa/results/x/aggregate-result.json",
                "qa/results/x/report.html",
            ],
        ),
        (PLUGIN_FILES, ["skills/house/case/case.yaml", "skills/house/iteration-1/r.md"]),
    ],
)
def test_arm_gets_skill_files_and_no_answer_key(write_files, skill_files, answer_keys):
    files = skill_files | dict.fromkeys(answer_keys, "prompt: Go.")
    write_files({f"house/{name}": text for name, text in files.items()})
    [skill], _ = load_skills(Path("house"))
    assert {*skill.files, "SKILL.md"} == {*skill_files, "SKILL.md"}


@pytest.mark.parametrize(
    ("files", "is_withheld"),
    [
        (
            {"references/foam/case.yaml": "run:\n  execution: mpi", "references/foam/a.md": ""},
            False,
        ),
        ({"data/case.yaml": "court: 1", "data/laws.md": ""}, False),
        ({"a/case.yaml": "name: a\ngraders: []", "a/expected.md": ""}, True),
        ({"a/case.yaml": '{"name": "a", "execution": {}}'}, True),
        ({"a/case.yaml": "name: a", "a/prompt.md": "Go."}, True),
        ({"a/case.yaml": "name: a", "a/graders/g.md": "Says 42"}, True),
        ({"config/routes.json": '{"should_trigger": true}'}, False),
        ({"a.json": '[{"query": "a", "should_trigger": true}]'}, True),
        ({"a.json": '[{"input": "a", "shouldTrigger": true}]'}, True),
        ({"a.json": '[{"query": "a", "expected": "should_trigger"}]'}, True),
        ({"a.json": '{"should_trigger": ["a"], "should_not_trigger": ["b"]}'}, True),
    ],
)
def test_ambiguous_file_is_withheld_by_content(write_files, files, is_withheld):
    write_files({f"house/{name}": text for name, text in (SKILL_FILES | files).items()})
    [skill], _ = load_skills(Path("house"))
    assert set(skill.files) == {"references/guide.md", *(() if is_withheld else files)}
