"""Time overlapping runs against one run per core, and one run with and without CPU load.

    PYTHONPATH=tests .venv/bin/python -m benchmark.overlap    # under four minutes, when idle

The model is a loopback server, and each command does a fixed amount of arithmetic.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from benchmark.timing import print_table_row
from support.fake_api import (
    FakeApi,
    ScriptedResponse,
    create_script,
    create_text_block,
    create_tool_block,
)
from support.machines import GREETING_COMMAND, create_greeting_study, run_busy_loops
from support.studies import build_minimal_environment

CORE_COUNT = 2
# With the harness's overhead, these make model latency 80% of a run's duration.
MODEL_SECONDS = 6.0
COMMAND_SECONDS = 0.5
FIRST_RUN_RECORD = "results/runs/G1/no_skill/rep0/run.json"


class OverlapBenchmark:
    """Studies of a fixed workload under `directory`, against a loopback model."""

    def __init__(self, directory):
        self.directory = directory
        self.api = FakeApi()
        self.environment_settings = build_minimal_environment(directory)
        start_time = time.process_time()
        sum(range(10**7))
        self.additions_per_second = 10**7 / (time.process_time() - start_time)

    def create_study(self, model_seconds, command_seconds, command_timeout_ms=600_000, **config):
        """Return a study whose runs each wait `model_seconds` and compute `command_seconds`."""
        directory = Path(tempfile.mkdtemp(dir=self.directory))
        study = create_greeting_study(directory, self.api, self.environment_settings, **config)
        addition_count = int(self.additions_per_second * command_seconds / 2)
        command = f"python -c 'sum(range({addition_count}))' && {GREETING_COMMAND}"
        blocks = [
            *(
                create_tool_block("Bash", command=command, timeout=command_timeout_ms)
                for _ in range(2)
            ),
            create_text_block("Done."),
        ]
        self.api.agent = create_script(
            *(ScriptedResponse(block, stream_seconds=model_seconds / 3) for block in blocks)
        )
        return study

    def time_study(self, model_seconds, command_seconds, **config):
        """Return the seconds that a new study takes to execute all runs, including the gate."""
        study = self.create_study(model_seconds, command_seconds, **config)
        start_time = time.perf_counter()
        study.run_workflow("runs")
        return time.perf_counter() - start_time

    def time_latency_bound_runs(self):
        """Print a row for runs that mostly wait for the model."""
        config = {"tasks": 5, "reps": 3}
        seconds = self.time_study(MODEL_SECONDS, COMMAND_SECONDS, **config)
        baseline_seconds = self.time_study(
            MODEL_SECONDS, COMMAND_SECONDS, runs_at_once=CORE_COUNT, **config
        )
        latency_fraction = 30 * MODEL_SECONDS / CORE_COUNT / baseline_seconds
        label = f"30 runs that wait for the model {latency_fraction:.0%} of the baseline's time"
        print_table_row(label, seconds, baseline_seconds)

    def time_cpu_bound_runs(self):
        """Print a row for runs that never wait for the model."""
        seconds = self.time_study(0, 1, reps=6, runs_at_once=None)
        baseline_seconds = self.time_study(0, 1, reps=6, runs_at_once=CORE_COUNT)
        print_table_row("12 runs that never wait", seconds, baseline_seconds)

    def time_run_under_load(self):
        """Print the recorded times of one run, without and with competing processes."""
        attempts = []
        for loop_count in (0, 4):
            # Both timeouts are shorter than the run's elapsed time under load.
            study = self.create_study(0, 3, command_timeout_ms=3000, timeout_seconds=6)
            with run_busy_loops(loop_count):
                study.run_workflow(FIRST_RUN_RECORD)
            attempt = study.read_result_json(FIRST_RUN_RECORD.removeprefix("results/"))["attempt"]
            attempts.append(attempt)
            print(
                f"{loop_count} busy loops: {attempt['outcome']}, wrote {list(attempt['files'])}; "
                f"{attempt['wall_seconds']:.2f} s counted, {attempt['queued_seconds']:.2f} s "
                f"queued, {attempt['cpu_seconds']:.2f} CPU seconds"
            )
        idle_seconds, loaded_seconds = (attempt["wall_seconds"] for attempt in attempts)
        print(f"The counted time under load differs by {loaded_seconds / idle_seconds - 1:+.0%}.")


SCENARIOS = {
    "waiting": OverlapBenchmark.time_latency_bound_runs,
    "working": OverlapBenchmark.time_cpu_bound_runs,
    "load": OverlapBenchmark.time_run_under_load,
}


def main():
    """Run the scenario that `--only` selects, or all of them, on `CORE_COUNT` cores."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SCENARIOS)
    selected_name = parser.parse_args().only
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORE_COUNT])
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark = OverlapBenchmark(Path(temporary_directory))
        print("| Work | skillbench | One run per core | Ratio |\n|---|---|---|---|")
        for name in [selected_name] if selected_name else SCENARIOS:
            SCENARIOS[name](benchmark)


if __name__ == "__main__":
    main()
