"""Write evals, and build submissions for the expectations grader without an agent."""

import json
from pathlib import Path

from skillbench.agents.transcript import Transcript, TranscriptStep
from skillbench.graders.base import GradingEnvironment, Submission
from skillbench.graders.registry import create_grader
from skillbench.sandbox.none import NoSandbox
from skillbench.sandbox.python import PythonEnvironment
from skillbench.sandbox.snapshot import save_snapshot
from skillbench.tasks.task import Task

SKILL_TEXT = "---\nname: house\ndescription: Writes house notes.\n---\nStart notes with ZEBRA.\n"


def write_evals(*evals, path="house/evals/evals.json"):
    """Write the skill `house` and its `evals`, and return the settings that select them."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path("house").mkdir(exist_ok=True)
    Path("house/SKILL.md").write_text(SKILL_TEXT)
    entries = [{"id": number, **entry} for number, entry in enumerate(evals, 1)]
    Path(path).write_text(json.dumps({"skill_name": "house", "evals": entries}))
    return {"skill": "house", "tasks": [path]}


def create_call_steps(tool, tool_kind, text, output="", **fields):
    """Return the transcript steps of one tool call and its result."""
    fields |= {"tool": tool, "tool_kind": tool_kind, "call_id": f"{tool} {text}"}
    return [TranscriptStep("tool", text, **fields), TranscriptStep("result", output, **fields)]


class GradedRun:
    """A finished run of an eval under `directory`, which left `files` and took `steps`."""

    def __init__(self, directory, files=None, steps=None, skills=(), sandbox=None, **task_fields):
        workspace = directory / "workspace"
        workspace.mkdir(exist_ok=True)
        for name, content in (files or {}).items():
            (workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (workspace / name).write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        changes = save_snapshot(workspace, directory / "attempt", {})
        steps = [TranscriptStep("text", "Done.")] if steps is None else steps
        transcript = Transcript(steps=tuple(steps))
        self.submission = Submission(
            directory / "attempt/files",
            list(changes.files),
            final_message=transcript.final_message,
            load_transcript=lambda: transcript,
            snapshot_directory=directory / "attempt",
            links=changes.links,
            skills=skills,
        )
        fields = {"prompt": "Write notes.", "expectations": ("Has a title", "Is short")}
        task = Task(
            id="e",
            directory=directory,
            title="e",
            datasets=(),
            grader="expectations",
            **fields | task_fields,
        )
        self.grader = create_grader(task)
        environment = GradingEnvironment(
            PythonEnvironment.from_current_interpreter(),
            sandbox or NoSandbox(),
            True,
            directory / "references",
        )
        values = self.grader.measure(self.submission, task.files, environment).values
        self.measurement = json.loads(json.dumps(values))

    def build_requests(self):
        return self.grader.build_judge_requests(self.submission, self.measurement)

    def read_work(self):
        """Return the field `work` of the request for the scored expectations."""
        return json.loads(self.build_requests()[0].text)["work"]

    def grade_replies(self, *replies):
        return self.grader.grade(self.submission, self.measurement, replies)


def create_marks(*answers, **other_fields):
    """Return a reply of the judge that gives `answers` to the expectations e1, e2 and so on."""
    marks = {
        f"e{number}": {"evidence": "Quoted text.", "met": answer}
        for number, answer in enumerate(answers, 1)
    }
    return marks | other_fields
