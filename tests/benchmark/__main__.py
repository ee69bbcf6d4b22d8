"""Time each feature through the command that users call, and compare it with a baseline.

    PYTHONPATH=tests .venv/bin/python -m benchmark [--keep DIRECTORY] [ROW ...]

The model is a loopback server. Run it on an idle machine.
"""

import argparse
import itertools
import json
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

from benchmark.timing import measure_time_and_memory, print_table_row, time_command
from skillbench.agents.registry import create_agent
from skillbench.files import compute_file_digest
from skillbench.grading.measuring import measure_run
from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.runner import environment
from skillbench.runner.attempt import get_or_execute_run
from skillbench.runner.machine import get_environment_directory
from skillbench.sandbox.base import SandboxSpec
from skillbench.sandbox.bubblewrap import BubblewrapSandbox
from skillbench.sandbox.cpus import CpuLease
from skillbench.sandbox.process import run_sandboxed
from skillbench.sandbox.python import PythonEnvironment
from skillbench.store.attempts import RunAttempts
from skillbench.study.run_id import RunId
from skillbench.workflow.session import create_checked_plan
from support.fake_api import API_KEY, FakeApi, create_bash_call, create_script
from support.plans import PATHS
from support.studies import SKILLBENCH, StudyDriver

BASELINE_COMMAND = (sys.executable, Path(__file__).with_name("baselines.py"))


class Benchmark:
    """The inputs that the scenarios share, created on demand under `directory`."""

    def __init__(self, directory, cache_dir):
        self.directory = directory
        self.api = FakeApi()
        self.cache_dir = cache_dir
        os.environ.update(ANTHROPIC_BASE_URL=self.api.url, ANTHROPIC_API_KEY=API_KEY)
        with chdir(directory):
            self.plan = create_checked_plan(PATHS, {"cache_dir": cache_dir})
        self.environment_directory = get_environment_directory(self.plan)
        environment.build_environment(
            self.plan.config.pin_file, self.environment_directory, sandbox=BubblewrapSandbox()
        )

    def time_reference_script(self, task, *, use_warm_cache):
        """Run the reference solution of `task` as the agent would, and return its seconds.

        With `use_warm_cache`, also keep its workspace as the task's submission.
        """
        assignment = self.plan.tasks[task]
        with (
            tempfile.TemporaryDirectory() as temporary_directory,
            CpuLease(1, self.directory / "cpus") as lease,
        ):
            spec = SandboxSpec(
                Path(temporary_directory),
                PythonEnvironment.from_venv(self.environment_directory / "venv"),
                BubblewrapSandbox(),
                cpus=lease.acquire(),
            )
            shutil.copy(assignment.task.reference, spec.workspace / "model.py")
            for name, source in assignment.data.items():
                (spec.workspace / "data" / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, spec.workspace / "data" / name)
            start_time = time.perf_counter()
            if use_warm_cache:
                environment.copy_compile_cache(self.environment_directory, spec)
            result = run_sandboxed(spec, ["python", "model.py"], timeout_seconds=900)
            elapsed_seconds = time.perf_counter() - start_time
            assert result.exit_code == 0, result.output
            if use_warm_cache:
                shutil.copytree(spec.workspace, self.directory / task, dirs_exist_ok=True)
        return elapsed_seconds

    def get_or_create_submission(self, task):
        """Return the directory with the output of the reference solution of `task`."""
        if not (self.directory / task).exists():
            self.time_reference_script(task, use_warm_cache=True)
        return self.directory / task

    def get_or_create_finished_study(self, rep_count):
        """Return a finished study in which rep 0 was executed and the other reps are copies."""
        study = StudyDriver(self.directory / f"study-{rep_count}", self.api)
        if study.directory.exists():
            study.run_workflow("all")
            return study
        config_text = f"agent: claude\nreps: {rep_count}\ncache_dir: {self.cache_dir}\n"
        study.write_file("config.yaml", config_text)
        for task, assignment in self.plan.tasks.items():
            task_directory = study.directory / "data/tasks" / task
            shutil.copytree(assignment.task.directory, task_directory)
            task_settings = {"answers": assignment.task.answers}
            (task_directory / "task.yaml").write_text(json.dumps(task_settings))
            if assignment.data:
                data_directory = self.get_or_create_submission(task) / "data"
                shutil.copytree(data_directory, task_directory / "data", dirs_exist_ok=True)
        self.api.agent = create_script(create_bash_call("seq 5000"), create_bash_call("seq 3000"))
        with chdir(study.directory):
            Path("results").mkdir()
            plan = create_checked_plan(PATHS, {})
            for task, arm in itertools.product(plan.tasks, plan.arms):
                self._store_reps(plan, task, arm)
        label = f"Grade, analyse and report {10 * rep_count:,} runs"
        print_table_row(label, time_skillbench(study, "run", "all"))
        return study

    def _store_reps(self, plan, task, arm):
        """Execute rep 0, give it the reference's output, copy it to every rep and measure each."""
        record = get_or_execute_run(plan, RunId(task, arm, 0))
        attempt_directory = Path("results", record.directory)
        (attempt_directory / "files").mkdir(exist_ok=True)
        digests = {}
        for name in ("model.py", "results.nc"):
            source = self.get_or_create_submission(task) / name
            digests[name] = compute_file_digest(source.copy_into(attempt_directory / "files"))
        attempt = record.attempt.model_copy(update={"files": digests})
        attempt.save(attempt_directory / "attempt.json")
        for rep in range(plan.config.reps):
            run = RunId(task, arm, rep)
            if rep > 0:
                copy_directory = RunAttempts.from_plan(plan, run).get_next_directory()
                shutil.copytree(attempt_directory, copy_directory, copy_function=os.link)
            get_or_execute_run(plan, run)
            measure_run(plan, run)


def time_skillbench(study, *arguments, **options):
    """Return the seconds that `skillbench` takes with `arguments` in the directory of `study`."""
    return time_command(*SKILLBENCH, *arguments, cwd=study.directory, **options)


def time_first_script(benchmark):
    """Time each reference solution with a warm compile cache and with an empty one."""
    # Two at a time, each on a separate CPU, as in a study.
    with ThreadPoolExecutor(2) as pool:
        futures = {
            task: [
                pool.submit(benchmark.time_reference_script, task, use_warm_cache=use_warm_cache)
                for use_warm_cache in (True, False)
            ]
            for task in benchmark.plan.tasks
        }
    durations = {task: [future.result() for future in pair] for task, pair in futures.items()}
    for task, (warm_seconds, cold_seconds) in durations.items():
        print_table_row(f"First `python model.py`, {task}", warm_seconds, cold_seconds)
    totals = map(sum, zip(*durations.values(), strict=True))
    print_table_row("First `python model.py`, all five", *totals)


def time_first_scoring(benchmark):
    """Time `skillbench score` on each task's reference solution."""
    durations = []
    for task in benchmark.plan.tasks:
        arguments = ("score", "--task", task, benchmark.get_or_create_submission(task))
        durations.append(time_command(*SKILLBENCH, *arguments, cwd=benchmark.directory))
    note = f" (max {max(durations):.1f})"
    print_table_row("First scoring, median of five", statistics.median(durations), note=note)


def time_rescoring(benchmark):
    """Time rescoring after a rubric edit, against ArviZ's diagnostics of the same files."""
    study = benchmark.get_or_create_finished_study(3)

    def edit_every_rubric():
        for rubric in study.directory.glob("data/tasks/*/rubric.yaml"):
            rubric.write_text(rubric.read_text().replace("text: ", "text: Also ", 1))

    initial_request_count = len(benchmark.api.judge_requests)
    seconds = time_skillbench(study, "run", "scores", repeat_count=3, setup=edit_every_rubric)
    assert len(benchmark.api.judge_requests) == initial_request_count + 3 * 5
    files = sorted(study.directory.glob("results/runs/*/*/*/results.nc"))
    baseline_seconds = time_command(*BASELINE_COMMAND, "diagnostics", *files)
    print_table_row("Rescoring 30 runs after a rubric edit", seconds, baseline_seconds)


def time_finished_study_commands(benchmark):
    """Time the commands that have no job to run, on a small and a large finished study."""
    for rep_count in (3, 300):
        study = benchmark.get_or_create_finished_study(rep_count)
        for label, arguments in (
            ("`all`, nothing to do", ("run", "all")),
            ("`status`", ("status",)),
            ("`plan`", ("plan",)),
            ("`verdict`", ("verdict",)),
            ("`prune`, to list", ("prune",)),
        ):
            seconds = time_skillbench(study, *arguments, repeat_count=3)
            print_table_row(f"{label}, {10 * rep_count:,} runs", seconds)


def time_compare_files(benchmark):
    """Time `skillbench compare` on two JSON files, against a bootstrap in plain Python."""
    files = [benchmark.directory / f"{arm}.json" for arm in "ab"]
    manifest = benchmark.directory / "manifest.json"
    command = (*SKILLBENCH, "compare", "--manifest", manifest, "--a", files[0], "--b", files[1])
    for task_count in (20, 1_400, 100_000):
        rng = random.Random(task_count)
        task_ids = [f"t{index}" for index in range(task_count)]
        for file, pass_rate in zip(files, (0.55, 0.6), strict=True):
            file.write_text(json.dumps({task: int(rng.random() < pass_rate) for task in task_ids}))
        manifest.write_text(json.dumps(task_ids))
        baseline_seconds = None
        if task_count < 10_000:
            baseline_seconds = time_command(*BASELINE_COMMAND, "bootstrap", *files)
        _, peak_mb = measure_time_and_memory(*command)
        seconds = time_command(*command, repeat_count=3)
        label = f"`compare`, {task_count:,} tasks"
        print_table_row(label, seconds, baseline_seconds, f", {peak_mb:.0f} MB")


def time_compare_table(benchmark):
    """Time `skillbench compare --table` on graded scores in JSON Lines."""
    table = benchmark.directory / "runs.jsonl"
    columns = ("--task-column=id", "--condition-column=arm", "--score=result.score")
    command = (*SKILLBENCH, "compare", "--table", table, "--a=a", "--b=b", "--allow-graded")
    for task_count in (20, 30_000):
        rng = random.Random(task_count)
        runs = itertools.product(range(task_count), "ab", range(3))
        rows = (
            {"id": task, "arm": arm, "result": {"score": rng.random()}} for task, arm, _ in runs
        )
        table.write_text("".join(json.dumps(row) + "\n" for row in rows))
        label = f"`compare`, {6 * task_count:,} graded runs in JSON Lines"
        print_table_row(label, time_command(*command, *columns))


def time_harness_overhead(benchmark):
    """Time the job of one run, against Claude Code alone on the same conversation."""
    directory = Path(tempfile.mkdtemp(dir=benchmark.directory))
    StudyDriver.from_config(
        directory, benchmark.api, {"cache_dir": str(benchmark.cache_dir)}, reps=7
    )
    benchmark.api.agent = create_script(*[create_bash_call("true")] * 5)
    with chdir(directory):
        Path("results").mkdir()
        create_checked_plan(PATHS, {}).save(Path("plan.json"))
    job = (sys.executable, SHIPPED_DIRECTORY / "scripts/run.py", "--plan=plan.json", "--task=U1")
    seconds = statistics.median(
        time_command(*job, "--arm=no_skill", f"--rep={rep}", cwd=directory) for rep in range(7)
    )
    claude_path = create_agent("claude").get_program_mounts()["claude"]
    command = (claude_path, "--print", "--tools=Bash", "--allowedTools=Bash")
    variables = {
        "HOME": str(directory),
        "PATH": "/usr/bin:/bin",
        "ANTHROPIC_BASE_URL": benchmark.api.url,
        "ANTHROPIC_API_KEY": API_KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    baseline_seconds = time_command(
        *command, repeat_count=7, input=b"Go.", env=variables, cwd=directory
    )
    note = f" ({seconds - baseline_seconds:.2f} s more)"
    print_table_row("One run's job, six turns", seconds, baseline_seconds, note)


def time_custom_tasks(benchmark):
    """Time the example study, and the planning of a study with few and with many evals."""
    directory = Path(tempfile.mkdtemp(dir=benchmark.directory))
    time_command(*SKILLBENCH, "init", "--example", cwd=directory)
    for label, arguments, repeat_count in (
        ("The example's rehearsal, 24 runs, from nothing", ("run",), 1),
        ("Its screen, 3 runs", ("run", "screen"), 1),
        ("`doctor`, with its request", ("doctor",), 3),
    ):
        seconds = time_command(*SKILLBENCH, *arguments, repeat_count=repeat_count, cwd=directory)
        print_table_row(label, seconds)
    for eval_count in (10, 2_000):
        study = StudyDriver(Path(tempfile.mkdtemp(dir=benchmark.directory)), benchmark.api)
        evals = [
            {"prompt": f"Sum {index}.", "expectations": [f"It is {index}."] * 5}
            for index in range(eval_count)
        ]
        study.write_file("skill/evals/evals.json", json.dumps({"evals": evals}))
        study.write_file("skill/SKILL.md", "Add with care.")
        seconds = time_skillbench(study, "init", "--skill", "skill")
        seconds += time_skillbench(study, "plan")
        print_table_row(f"`init --skill` and `plan`, {eval_count:,} evals", seconds)


def time_large_posterior(benchmark):
    """Time `skillbench score` on the largest posterior, enlarged by repeating its draws."""
    import xarray as xr

    sizes = {
        task: (benchmark.get_or_create_submission(task) / "results.nc").stat().st_size
        for task in benchmark.plan.tasks
    }
    task = max(sizes, key=sizes.get)
    source = benchmark.get_or_create_submission(task)
    for target_mb in (73, 730):
        directory = shutil.copytree(source, benchmark.directory / "large", dirs_exist_ok=True)
        with xr.open_datatree(source / "results.nc") as tree:
            draw_count = tree["posterior"].sizes["draw"]
            groups = {name: group.to_dataset().load() for name, group in tree.children.items()}
        new_draws = range(round(draw_count * target_mb * 1e6 / sizes[task]))
        for name, group in groups.items():
            if group.sizes.get("draw") == draw_count:
                repeated_group = group.isel(draw=[index % draw_count for index in new_draws])
                groups[name] = repeated_group.assign_coords(draw=new_draws)
        xr.DataTree.from_dict(groups).to_netcdf(directory / "results.nc")
        del groups
        size_mb = (directory / "results.nc").stat().st_size / 1e6
        seconds, peak_mb = measure_time_and_memory(*SKILLBENCH, "score", "--task", task, directory)
        label = f"Scoring a {size_mb:.0f} MB `results.nc`"
        print_table_row(label, seconds, note=f", {peak_mb:,.0f} MB")


SCENARIOS = {
    "first_script": time_first_script,
    "first_scoring": time_first_scoring,
    "rescoring": time_rescoring,
    "nothing_to_do": time_finished_study_commands,
    "compare": time_compare_files,
    "tables": time_compare_table,
    "harness": time_harness_overhead,
    "own_tasks": time_custom_tasks,
    "large_file": time_large_posterior,
}


def main():
    """Run the scenarios named on the command line, or all of them, and print a Markdown table."""
    parser = argparse.ArgumentParser("benchmark", description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"some of: {', '.join(SCENARIOS)}")
    parser.add_argument("--keep", type=Path, help="keep the inputs in this directory, for reuse")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = (arguments.keep or Path(temporary_directory)).absolute()
        directory.mkdir(exist_ok=True)
        benchmark = Benchmark(directory, SHIPPED_DIRECTORY / ".cache")
        print("| Work | skillbench | Baseline | Ratio |\n|---|---|---|---|")
        for name in arguments.rows or SCENARIOS:
            SCENARIOS[name](benchmark)


if __name__ == "__main__":
    main()
