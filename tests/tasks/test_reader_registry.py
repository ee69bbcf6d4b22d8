import json

from skillbench.tasks.readers import registry
from skillbench.tasks.task import Task
from support.plans import create_test_plan


class TextFileReader:
    def can_read(self, path):
        return path.suffix == ".txt"

    def read_tasks(self, path, context):
        context.notes.append(f"Read {path.name}.")
        task = Task(
            id=path.stem,
            directory=path.parent,
            title=path.stem,
            prompt=path.read_text(),
            datasets=(),
            grader="expectations",
            expectations=("Has three lines",),
        )
        return [task]


def plan_tasks(tasks):
    return create_test_plan({"skill": "sheet-style", "tasks": tasks})


def test_tasks_setting_mixes_ids_directories_and_evals(evals_file):
    entry = {"id": 1, "prompt": "Go.", "expectations": ["It went."]}
    evals_file.write_text(json.dumps({"evals": [entry]}))
    assignments = plan_tasks(["T1_hierarchical", "my tasks", str(evals_file)]).tasks
    assert {task_id: assignment.task.grader for task_id, assignment in assignments.items()} == {
        "T1_hierarchical": "posterior",
        "sheet-style-1": "expectations",
        "sum": "command",
    }
    assert ["Edit" in assignment.tools for assignment in assignments.values()] == [
        False,
        True,
        True,
    ]
    input_paths = [list(assignment.inputs) for assignment in assignments.values()]
    assert input_paths == [[], [], ["data/n.txt"]]
    assert list(plan_tasks("my tasks/sum").tasks) == ["sum"]


def test_tasks_setting_uses_added_reader(evals_file, write_files, monkeypatch):
    # The evals reader accepts any file, so the added reader must precede it.
    monkeypatch.setattr(registry, "READERS", ([TextFileReader()], *registry.READERS))
    write_files({"haiku.txt": "Write a haiku."})
    plan = plan_tasks(["haiku.txt", "my tasks"])
    assert list(plan.tasks) == ["haiku", "sum"]
    assert plan.tasks["haiku"].task.prompt == "Write a haiku."
    assert "Read haiku.txt." in plan.notes
