"""Run a task's solution, or its tests on a stored state, in a new sandbox."""

import shutil
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from skillbench.agents.disk_monitor import FULL_DISK_BYTES
from skillbench.graders.base import GradingEnvironment
from skillbench.graders.command import package_layer
from skillbench.graders.command.observation import Observation
from skillbench.graders.command.script_files import (
    LOGS_MOUNT,
    copy_scripts,
    list_mount_points,
)
from skillbench.sandbox.base import HARNESS_DIRECTORY, SandboxSpec
from skillbench.sandbox.cpus import get_allowed_cpus
from skillbench.sandbox.process import OUTPUT_FILE, ProcessResult, run_sandboxed
from skillbench.sandbox.proxy import Fetch
from skillbench.sandbox.python import MONITOR_PTH_NAME, MONITOR_PTH_TEXT
from skillbench.sandbox.scratch import open_scratch_directory
from skillbench.sandbox.snapshot import restore_snapshot, save_snapshot
from skillbench.tasks.inputs import create_base_workspace
from skillbench.tasks.sandboxing import PhaseName, apply_task_environment
from skillbench.tasks.task import Task

MONITOR_DIRECTORY = Path(__file__).with_name("monitor")
MONITOR_MOUNT = "monitor"
EVENTS_MOUNT = "/logs/monitor"
PROBE_TIMEOUT_SECONDS = 60


class SolutionRun(NamedTuple):
    """How `solve.sh` ended."""

    process: ProcessResult
    not_collected: Mapping[str, str]
    """The reason for each entry that its stored state lacks."""
    failed_hosts: list[str]
    """The hosts that it asked for and did not reach."""


@dataclass(frozen=True)
class TaskExecutor:
    """Runs the scripts of `task`. `inputs` are its files, by path in the workspace."""

    task: Task
    inputs: Mapping[str, Path]
    environment: GradingEnvironment

    def run_solution(self, snapshot_directory: Path) -> SolutionRun:
        """Run `solve.sh` as an agent is run, and store its state in `snapshot_directory`."""
        fetches: list[Fetch] = []
        task = self.task
        script = task.solution_script
        timeout_seconds = task.environment and task.environment.timeout_seconds
        with open_scratch_directory() as scratch_directory:
            spec = self._create_spec(scratch_directory, script.parent)
            create_base_workspace(self.inputs, task.layout, spec.workspace)
            with self._apply_environment(spec, "solution", fetches=fetches) as spec:
                process = run_sandboxed(
                    spec,
                    ["bash", _map_script(spec, script)],
                    timeout_seconds=timeout_seconds or task.test_seconds,
                    variables={"DEBIAN_FRONTEND": "noninteractive"},
                )
            changes = save_snapshot(
                spec.workspace, snapshot_directory, {}, is_listed=lambda _: False
            )
        failed_hosts = {fetch.host for fetch in fetches if fetch.result != "fetched"}
        return SolutionRun(process, changes.not_collected, sorted(failed_hosts))

    def run_tests(
        self,
        snapshot_directory: Path | None,
        *,
        package_layer_directory: Path | None = None,
        new_layer_directory: Path | None = None,
    ) -> Observation:
        """Run `test.sh` on the state in `snapshot_directory`, or on the untouched task if None.

        `package_layer_directory` has packages that the tests installed earlier. If
        `new_layer_directory` is set, any packages that they download are stored there.
        """
        task = self.task
        fetches: list[Fetch] = []
        with open_scratch_directory() as scratch_directory:
            spec = self._create_spec(scratch_directory, task.test_script.parent)
            if snapshot_directory:
                restore_snapshot(snapshot_directory, self.inputs, spec.workspace, self._is_restored)
            else:
                create_base_workspace(self.inputs, task.layout, spec.workspace)
            layers = []
            if package_layer_directory and package_layer.is_compatible(
                package_layer_directory, spec.workspace
            ):
                layers.append(package_layer_directory)
            events_file = spec.writable_mounts[EVENTS_MOUNT] / "events"
            events_file.touch()
            with self._apply_environment(spec, "tests", layers, fetches) as spec:
                spec = self._add_test_tools(spec)
                script = _map_script(spec, task.test_script)
                process = run_sandboxed(spec, ["bash", script], timeout_seconds=task.test_seconds)
            logs_directory = spec.writable_mounts[LOGS_MOUNT]
            for directory in (logs_directory, events_file.parent):
                directory.chmod(0o700)
            observation = Observation.from_files(
                process, logs_directory, events_file, scratch_directory / OUTPUT_FILE
            )
            is_disk_full = shutil.disk_usage(scratch_directory).free < FULL_DISK_BYTES
            if new_layer_directory and any(fetch.result == "fetched" for fetch in fetches):
                manifest = self.environment.resources.get_image_directory(task).load_manifest()
                package_layer.save_layer(spec.workspace, manifest, new_layer_directory)
        machine_fault = observation.machine_fault
        if is_disk_full:
            machine_fault = f"the disk that contains {scratch_directory.parent} filled up"
        elif not observation.list_events("started"):
            machine_fault = machine_fault or self._probe_sandbox()
        events = observation.events | {
            f"{result}_host": {fetch.host: "" for fetch in fetches if fetch.result == result}
            for result in ("refused", "unreachable")
        }
        return replace(observation, machine_fault=machine_fault, events=events)

    def check_test_syntax(self) -> str:
        """Return bash's error if `test.sh` cannot be parsed, and otherwise ""."""
        return self._run_on_base("-O", "extglob", "-n")

    def _probe_sandbox(self) -> str:
        """Return why the task's sandbox cannot start even without any work in it, or ""."""
        error = self._run_on_base("-c", "true")
        return error and f"the sandbox did not start ({error})"

    def _run_on_base(self, *bash_options: str) -> str:
        """Run bash with `bash_options` and the path of `test.sh`, in an empty workspace.

        Return its first line of output if it fails, and otherwise "".
        """
        with open_scratch_directory() as scratch_directory:
            spec = self._create_spec(scratch_directory, self.task.test_script.parent)
            command = ["bash", *bash_options, _map_script(spec, self.task.test_script)]
            with self._apply_environment(spec, "tests") as spec:
                process = run_sandboxed(spec, command, timeout_seconds=PROBE_TIMEOUT_SECONDS)
        first_line = process.output.strip().partition("\n")[0]
        return "" if process.exit_code == 0 else first_line or "no output"

    def _create_spec(self, scratch_directory: Path, scripts_directory: Path) -> SandboxSpec:
        """Return a sandbox with a writable copy of `scripts_directory`, and empty logs."""
        environment = self.environment
        mounts = dict.fromkeys(list_mount_points(scripts_directory), scratch_directory / "scripts")
        mounts |= {
            LOGS_MOUNT: scratch_directory / "logs",
            EVENTS_MOUNT: scratch_directory / "events",
        }
        for directory in mounts.values():
            directory.mkdir(exist_ok=True)
        spec = SandboxSpec(
            scratch_directory,
            environment.python,
            environment.sandbox,
            hidden_paths=environment.hidden_paths,
            cpus=get_allowed_cpus(),
            writable_mounts=mounts,
        )
        # Without isolation the mount points do not exist, so scripts get the host paths instead.
        path_replacements: Mapping[str, Path] = {}
        if not environment.sandbox.provides_isolation:
            path_replacements = {**mounts, spec.working_directory: spec.workspace}
        copy_scripts(scripts_directory, scratch_directory / "scripts", path_replacements)
        return spec

    @contextmanager
    def _apply_environment(
        self,
        spec: SandboxSpec,
        phase_name: PhaseName,
        extra_layers: Sequence[Path] = (),
        fetches: list[Fetch] | None = None,
    ) -> Iterator[SandboxSpec]:
        """Yield `spec` in the task's environment. Each request to the proxy goes to `fetches`."""
        # The skills are there for every arm's work alike, since tests and solutions may read them.
        with apply_task_environment(
            spec,
            self.task,
            phase_name,
            self.environment.resources,
            has_skills=True,
            extra_layers=extra_layers,
            on_fetch=([] if fetches is None else fetches).append,
        ) as task_spec:
            yield task_spec

    def _add_test_tools(self, spec: SandboxSpec) -> SandboxSpec:
        """Return `spec` with the monitors, and in an image with the uv of `install_uv.sh`."""
        spec = replace(spec, shared={**spec.shared, MONITOR_MOUNT: MONITOR_DIRECTORY})
        current = spec.get_variables()
        monitor_path = spec.get_mount_path(MONITOR_MOUNT)
        node_options = current.get("NODE_OPTIONS", "")
        variables = {
            "TEST_MONITOR_PATH": monitor_path,
            "TEST_MONITOR_EVENTS": f"{_map_mount_point(spec, EVENTS_MOUNT)}/events",
            "TEST_MONITOR_TESTS": _map_mount_point(spec, f"/{self.task.tests_name}"),
            "TEST_MONITOR_REWARDS": f"{_map_mount_point(spec, LOGS_MOUNT)}/reward.",
            "TEST_MONITOR_BASH_ENV": current.get("BASH_ENV", ""),
            "BASH_ENV": f"{monitor_path}/monitor.sh",
            "PYTHONPATH": ":".join(filter(None, [monitor_path, current.get("PYTHONPATH")])),
            "NODE_OPTIONS": f'--require "{monitor_path}/monitor.cjs" {node_options}',
        }
        if spec.image:
            from uv import find_uv_bin

            uv_path = Path(find_uv_bin())
            programs = {f"bin/{name}": uv_path.with_name(name) for name in ("uv", "uvx")}
            variables["TEST_MONITOR_UV"] = f"{HARNESS_DIRECTORY}/bin"
            manifest = self.environment.resources.get_image_directory(self.task).load_manifest()
            pth_paths = [
                f"{directory}/{MONITOR_PTH_NAME}" for directory in manifest.site_directories
            ]
            image = replace(spec.image, extra_files=dict.fromkeys(pth_paths, MONITOR_PTH_TEXT))
            spec = replace(spec, image=image, shared={**spec.shared, **programs})
        return replace(spec, variables={**spec.variables, **variables})

    def _is_restored(self, member: tarfile.TarInfo) -> bool:
        """Return whether to restore `member`. In an image, no entry may displace a mount point."""
        if not self.task.image:
            return True
        path = PurePosixPath("/", member.name)
        mount_points = (*list_mount_points(self.task.test_script.parent), LOGS_MOUNT, EVENTS_MOUNT)
        if str(path) in (*mount_points, HARNESS_DIRECTORY, "/dev", "/proc"):
            return False
        return member.isdir() or path != PurePosixPath(LOGS_MOUNT).parent


def _map_script(spec: SandboxSpec, script: Path) -> str:
    """Return the path of the task's `script`, whose directory `spec` mounts, in the sandbox."""
    return f"{_map_mount_point(spec, f'/{script.parent.name}')}/{script.name}"


def _map_mount_point(spec: SandboxSpec, mount_point: str) -> str:
    """Return the path at which a script finds `mount_point`, a writable mount of `spec`.

    That is `mount_point` itself, or the host path if the sandbox provides no isolation.
    """
    return spec.sandbox.map_host_path(spec.writable_mounts[mount_point], mount_point)
