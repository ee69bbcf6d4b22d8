"""Print every key of the study in the working directory as JSON, for test_key_stability.py."""

import json

import skillbench
from skillbench.agents.registry import get_agent_version
from skillbench.graders.posterior.references import compute_reference_key
from skillbench.graders.registry import create_grader
from skillbench.grading.measuring import compute_grader_key
from skillbench.runner.environment import compute_environment_key
from skillbench.study.config import load_config
from skillbench.study.keys import build_key_definitions
from skillbench.study.paths import StudyPaths
from skillbench.study.planning import create_plan


def compute_all_keys():
    """Return the study's keys by label. The study must have one task for each grader."""
    paths = StudyPaths()
    plan = create_plan(load_config(paths), paths, get_agent_version)
    definitions = build_key_definitions(plan)
    keys = {
        "runs": plan.keys,
        "definitions": {key: value.model_dump(mode="json") for key, value in definitions.items()},
        "environment": compute_environment_key(plan.config.pin_file),
    }
    for task_id, assignment in plan.tasks.items():
        task = assignment.task
        keys[f"{task.grader}.compute_key"] = create_grader(task).compute_key()
        keys[f"{task.grader}.compute_grader_key"] = compute_grader_key(plan, task_id)
        if task.grader == "posterior":
            keys["reference"] = compute_reference_key(task, assignment.inputs)
    return keys


if __name__ == "__main__":
    print(json.dumps({"package_file": skillbench.__file__, "keys": compute_all_keys()}))
