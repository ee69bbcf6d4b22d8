import io
import itertools
import json
import random
from functools import partial
from pathlib import Path

import jinja2
import pytest
from PIL import Image

from skillbench.analysis.records import Hierarchy, PooledComparison, PosteriorEstimate
from skillbench.analysis.verdict import analyze_scores
from skillbench.graders.records import UNIT_QUALITY_METRIC, Answer, Check, Finding
from skillbench.graders.registry import create_grader
from skillbench.report.build import write_report
from skillbench.runner.gate import GateCheck, GateResult
from skillbench.study.paths import StudyPaths
from skillbench.tasks.task import Task
from support.pages import open_browser_page
from support.scores import TASKS, edit_scores, fabricate_scores

VISIT_COUNTER = itertools.count()
SCRIPT_TEMPLATE = '''\
"""Pool the schools."""
import arviz as az
import numpy as np
import pymc as pm

# The {arm} run, rep {rep}
y = np.array([28, 8, -3, 7, -1, 1, 18, 12])
with pm.Model(coords={{"school": range(8)}}) as model:
    tau = pm.HalfNormal("tau", {scale})
    pm.Normal("y", pm.Normal("theta", 0, tau, dims="school"), 10, observed=y)
    idata = pm.sample(random_seed=1)
idata.to_netcdf("results.nc")
'''
PRINT_STATEMENT_TEMPLATE = (
    "print(f\"{idata.posterior['theta'].mean(('chain', 'draw')).values[%d]:.2f}\")  # a school\n"
)
MARKDOWN_REPLY = """\
## Changes
| Area | **Count** |
|---|--:|
| `parser` | 12 |

- See [the guide](https://example.invalid/guide), not [this](javascript:alert(1)).
- ![a chart](https://example.invalid/chart.png) <img src=x.png>
"""
SCRIPTED_SVG = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="90" height="40"><script>alert(1)</script>'
    '<image href="https://example.invalid/a.png"/><rect width="90" height="40" fill="teal"/></svg>'
)


def serialize_events(*blocks):
    """Serialize the content `blocks` as Claude Code's stream-json events."""
    roles = ["user" if block["type"] == "tool_result" else "assistant" for block in blocks]
    events = [
        {"type": role, "message": {"content": [block]}}
        for role, block in zip(roles, blocks, strict=True)
    ]
    return "".join(json.dumps(event) + "\n" for event in events)


def create_tool_call(tool, output, is_error=False, **tool_input):
    return [
        {"type": "tool_use", "id": "1", "name": tool, "input": tool_input},
        {"type": "tool_result", "tool_use_id": "1", "content": output, "is_error": is_error},
    ]


def create_pymc_outputs(record, output_length):
    """Return a run's files and transcript blocks, with about `output_length` output characters."""
    rng = random.Random(record.key)
    script = SCRIPT_TEMPLATE.format(arm=record.arm, rep=record.rep, scale=rng.randint(1, 99))
    script += "".join(
        PRINT_STATEMENT_TEMPLATE % school for school in range(min(output_length // 2000, 60))
    )
    row_template = "theta['%d']  %.3f  \x1b[32m━━━━━━━━\x1b[0m <ok>\n"
    blocks = [
        {"type": "thinking", "thinking": "The schools share information."},
        {"type": "text", "text": f"I will write the model for {record.task}."},
        {
            "type": "tool_use",
            "name": "Write",
            "input": {"file_path": "model.py", "content": script},
        },
    ]
    for _ in range(8):
        output = "".join(
            row_template % (line, rng.random()) for line in range(output_length // 360)
        )
        blocks += [
            {"type": "tool_use", "name": "Bash", "input": {"command": "python model.py"}},
            {"type": "tool_result", "content": output or "No output."},
        ]
    for error in record.attempt.python_errors:
        padding = "a line of output\n" * (output_length // 17)
        output = f'{padding}Traceback:\n  File "model.py", line 9\n{error}\n{padding}'
        blocks[9:9] = create_tool_call("Bash", output, command="python model.py")
    blocks.append({"type": "text", "text": f"Finished {record.key}."})
    return {"results.nc": "\0" * 2000, "model.py": script}, blocks


@pytest.fixture(scope="module", autouse=True)
def template_cache(tmp_path_factory):
    """A Jinja bytecode cache, since compiling the templates dominates a small report's time."""
    cache_directory = tmp_path_factory.getbasetemp() / "jinja_cache"
    cache_directory.mkdir(exist_ok=True)
    cache = jinja2.FileSystemBytecodeCache(str(cache_directory))
    with pytest.MonkeyPatch.context() as monkeypatch:
        create_environment = partial(jinja2.Environment, bytecode_cache=cache)
        monkeypatch.setattr("skillbench.report.build.Environment", create_environment)
        yield


@pytest.fixture(scope="module")
def browser_page(require_program):
    """One page for every test of a module, and its events."""
    with open_browser_page(require_program("chromium")) as page_and_events:
        yield page_and_events


@pytest.fixture
def open_report(browser_page):
    """A function that opens a report. Any event except the request for it fails the test."""
    page, events = browser_page
    urls = []

    def open_report(report_directory, fragment="", width=1280):
        # A unique query forces a new document, whichever page the previous test left open.
        urls.append(f"{(report_directory / 'report.html').as_uri()}?{next(VISIT_COUNTER)}")
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(urls[-1] + fragment)
        return page

    events.clear()
    yield open_report
    assert [
        event for event in events if getattr(event, "url", "").partition("#")[0] not in urls
    ] == []


@pytest.fixture(scope="session")
def build_report(tmp_path_factory):
    """A function that stores each run's files, writes the report, and returns its directory."""

    def build_report(scores, hierarchy=None, output_length=400, create_outputs=None, gate=None):
        """Build the report. `create_outputs` returns a run's files and transcript blocks."""
        paths = StudyPaths(tmp_path_factory.mktemp("my study"))
        results_directory = paths.results_directory
        runs = []
        for scored_run in scores.runs:
            files, blocks = (
                create_outputs(scored_run)
                if create_outputs
                else create_pymc_outputs(scored_run.run, output_length)
            )
            attempt_directory = results_directory / scored_run.run.directory
            (attempt_directory / "files").mkdir(parents=True)
            (attempt_directory / "transcript.jsonl").write_text(serialize_events(*blocks))
            for name, content in files.items():
                if content is not None:
                    (attempt_directory / "files" / name).parent.mkdir(parents=True, exist_ok=True)
                    (attempt_directory / "files" / name).write_bytes(
                        content.encode() if isinstance(content, str) else content
                    )
            single_run_scores = scores.model_copy(update={"runs": (scored_run,)})
            runs += edit_scores(
                single_run_scores, files_directory="files", files=dict.fromkeys(files, "")
            ).runs
        if gate:
            gate.save(paths.gate_file)
        scores = scores.model_copy(update={"runs": tuple(runs)})
        write_report(scores, analyze_scores(scores), hierarchy, paths)
        return paths.analysis_directory

    return build_report


def create_passed_gate(problems):
    checks = [
        GateCheck(name="tools_used", passed=True, problems={}),
        GateCheck(name="left_something", passed=True, problems=problems),
    ]
    return GateResult(rehearsal=False, passed=True, checks=checks, repeated_runs=())


def fabricate_release_notes_scores():
    """Return the scores of a non-PyMC study: release notes, graded against expectations."""
    tasks = {"notes": "Write the notes for release 2.1.", "hotfix": "Write up the hotfix."}
    scores = fabricate_scores(list(tasks), reps=4, metrics=(UNIT_QUALITY_METRIC,), prompts=tasks)
    control, arm = scores.design.arms
    arm = arm.model_copy(update={"files": ("references/dates.md", "references/tone.md")})
    design = scores.design.model_copy(update={"arms": (control, arm)})
    scores = edit_scores(
        scores.model_copy(update={"design": design}), python_errors=(), shortfalls={}
    )
    for record in (run.run for run in scores.runs):
        has_skill = record.arm == "with_skill"
        check_results = {
            "Has a title": True,
            "Dates are ISO 8601": has_skill and record.rep != 2,
            **({"Names the ticket": False} if record.task == "hotfix" else {}),
        }
        checks = [
            Check(
                name=name,
                passed=passed,
                evidence=f"Judged: {passed}.",
                kind="convention" if "ISO" in name and record.task == "notes" else "asked",
            )
            for name, passed in check_results.items()
        ]
        date_finding = Finding(
            kind="expectation",
            check="Dates are ISO 8601",
            label="not met: Dates are ISO 8601",
            message="The date is written 3/4/26.",
            file="NOTES.md",
            line=83,
        )
        ticket_finding = Finding(
            kind="expectation", check="Names the ticket", message="No ticket is named."
        )
        findings_by_check = {"Dates are ISO 8601": date_finding, "Names the ticket": ticket_finding}
        scores = edit_scores(
            scores,
            lambda other, record=record: other.key == record.key,
            outcome="completed",
            tries=0,
            sound=all(check_results.values()),
            metrics={"quality": sum(check_results.values()) / len(check_results)},
            checks=(*checks, Check(name="Runs the linter", passed=has_skill, skill_only=True)),
            findings=tuple(
                findings_by_check[name] for name, passed in check_results.items() if not passed
            ),
            final_message=f"I wrote the notes, in rep {record.rep}.\n\n{MARKDOWN_REPLY}",
            main_file="NOTES.md",
        )
    return scores


def create_release_notes_outputs(scored_run):
    date = "2026-04-03" if scored_run.score.checks[1].passed else "3/4/26"
    notes = "# Release 2.1\n\n" + "- A change.\n" * 80 + f"Released {date}.\n" + "- More.\n" * 40
    blocks = create_tool_call(
        "Bash", "Exit code 127\nbash: pandoc: command not found", True, command="pandoc"
    )
    if scored_run.run.arm == "with_skill" and scored_run.run.rep != 2:
        blocks += create_tool_call(
            "Read", "Use ISO dates.", file_path="/opt/agent/skill/references/dates.md"
        )
    blocks += create_tool_call("Write", "Written.", file_path="NOTES.md", content=notes)
    files = {"a/draft.txt": "A draft.", "chart.png": create_png(), "NOTES.md": notes}
    if scored_run.run.arm == "with_skill":
        files["logo.svg"] = SCRIPTED_SVG
    return files | {"pruned.bin": None}, blocks


def create_png():
    buffer = io.BytesIO()
    Image.linear_gradient("L").resize((1600, 400)).save(buffer, "PNG")
    return buffer.getvalue()


@pytest.fixture(scope="session")
def release_notes_report(build_report):
    gate = create_passed_gate({"notes/no_skill/rep0": "it left nothing"})
    return build_report(
        fabricate_release_notes_scores(), create_outputs=create_release_notes_outputs, gate=gate
    )


def fabricate_harbor_scores():
    """Return the scores of Harbor tasks with their own skills. One run's tests could not be run."""
    task_skills = {"a": ("csv",), "b": ("csv", "dates"), "c": ("dates",)}
    scores = fabricate_scores(
        list(task_skills),
        metrics=(UNIT_QUALITY_METRIC,),
        native=["with_skill"],
        task_skills=task_skills,
    )
    control, arm = scores.design.arms
    arms = control, arm.model_copy(update={"has_task_skills": True})
    scores = scores.model_copy(update={"design": scores.design.model_copy(update={"arms": arms})})
    scores = edit_scores(scores, outcome="completed", skills_loaded=(), python_errors=())
    scores = edit_scores(
        scores, lambda run: run.arm == "with_skill" and run.rep, skills_loaded=("skills:csv",)
    )
    output = "not ok 1 - the header\n< Id,Total\n> id,total\nnot ok 2 - the header case\n"
    grader = create_grader(
        Task(id="a", directory=Path(), title="a", prompt="", datasets=(), grader="command")
    )
    for record in (run.run for run in scores.runs):
        passed = record.arm == "with_skill" and str(record.run_id) != "b/with_skill/rep1"
        checks = [
            Check(name="the header", passed=passed),
            Check(name="the header case", passed=passed),
            Check(name="test_it.py::test_sum", passed=passed, evidence="assert 41 == 42"),
        ]
        measurement = {"reward": float(passed), "checks": checks, "output": output}
        if str(record.run_id) == "b/no_skill/rep2":
            measurement = {"error": "the disk filled up."}
        score = grader.grade(None, measurement, ())
        scores = edit_scores(scores, lambda other, key=record.key: other.key == key, **dict(score))
    return scores


@pytest.fixture(scope="session")
def harbor_report(build_report):
    return build_report(
        fabricate_harbor_scores(), create_outputs=lambda _: ({"app/out.csv": "id,total\n"}, [])
    )


@pytest.fixture(scope="session")
def hostile_text():
    return (
        "</script><script>document.title='ran'</script><img src=x.png onerror=alert(1)> <!-- "
        "]]> \"'&amp; [link](other.html) ![image](x.png) | `code` @someone #12 {{ 7 * 7 }}"
    )


@pytest.fixture(scope="session")
def hostile_report(build_report, hostile_text):
    """A report with markup in every field that an agent, a judge or a user can write."""
    text = hostile_text
    arms = ("old" + "x" * 50, "new" + "x" * 50, "other")
    scores = fabricate_scores(
        2, arms, reps=2, missing=[(TASKS[1], arms[1], 0)], prompts={TASKS[0]: text}
    )
    arm_summaries = [
        arm.model_copy(update={"description": text, "files": (text,)}) for arm in scores.design.arms
    ]
    design_changes = {"arms": arm_summaries, "tasks": dict.fromkeys(TASKS[:2], text)}
    scores = scores.model_copy(update={"design": scores.design.model_copy(update=design_changes)})
    diagnostics = next(filter(None, (run.score.diagnostics for run in scores.runs)))
    scores = edit_scores(
        scores,
        outcome="refusal",
        reason=text,
        python_errors=(text + "\x00\x1b",),
        models=(text,),
        endpoint="relay <b>",
        versions={text: text},
        not_collected={text: text},
        reasons={metric.name: text for metric in scores.design.metrics},
        findings=(Finding(kind="model", check=text, message=text, file="<b>'\".py", line=2),),
        shortfalls={text + "!": text},
        checks=(Check(name=text, passed=False, evidence=text),),
        answers=(
            Answer(
                name=text,
                mean=-0.0441,
                sd=0.031,
                reference_mean=-0.00811,
                reference_sd=0.017,
                agrees=None,
            ),
        ),
        final_message=text,
        removed=(text,),
        unchecked=(text,),
        judge_error=f"{text}\n\n# heading\x08",
        diagnostics=diagnostics.model_copy(update={"worst_parameter": text}),
    )
    scores = edit_scores(scores, lambda run: run.arm == "other", contamination=(text,))
    estimate = PosteriorEstimate(mean=1, low=-1, high=3)
    pooled = PooledComparison(
        control=arms[0], arm=arms[1], sentence=text, tasks={TASKS[1]: estimate}
    )
    outputs = (
        {"<b>'\".py": f"{text}\nx = '''{text}'''\n# {text}\n"},
        [
            {"type": "text", "text": text},
            {"type": "thinking", "thinking": text},
            *create_tool_call(text, text * 2000, True, command=text),
        ],
    )
    return build_report(
        scores,
        Hierarchy(
            rehearsal=False, notice="", outcome="total", probability=0.95, comparisons=[pooled]
        ),
        create_outputs=lambda scored_run: outputs,
        gate=create_passed_gate({text: text}),
    )
