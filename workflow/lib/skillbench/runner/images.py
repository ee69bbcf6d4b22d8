"""Build the images of a plan's tasks, each once."""

from multiprocessing.pool import ThreadPool

from skillbench.agents.registry import create_agent
from skillbench.errors import UserError
from skillbench.files import write_atomic
from skillbench.locks import lock_file
from skillbench.runner.machine import select_study_sandbox
from skillbench.sandbox.base import ImageRoot, SandboxSpec
from skillbench.sandbox.package_indexes import list_hosts
from skillbench.sandbox.process import run_sandboxed
from skillbench.sandbox.python import PythonEnvironment
from skillbench.sandbox.scratch import open_scratch_directory, remove_scratch_directory
from skillbench.study.plan import Plan
from skillbench.tasks.image_build import build_image, find_container_engine
from skillbench.tasks.images import MANIFEST_FILE, ImageDirectory, ImageManifest
from skillbench.tasks.sandboxing import DEFAULT_PATH
from skillbench.tasks.task import Task

MAX_CONCURRENT_BUILDS = 2
PROBE_TIMEOUT_SECONDS = 120
# Prints the URLs from which the image's package managers install, without a network request.
INDEX_QUERY_SCRIPT = """\
apt-get update --print-uris
cat /etc/apk/repositories
grep -hE '^(baseurl|mirrorlist|metalink)=' /etc/yum.repos.d/*.repo
npm config get registry
"""


def list_unbuilt_tasks(plan: Plan) -> list[Task]:
    """Return the tasks of `plan` that have an image which is not in the cache."""
    return [
        assignment.task
        for assignment in plan.tasks.values()
        if assignment.task.image
        and not plan.task_resources.get_image_directory(assignment.task).is_built
    ]


def build_images(plan: Plan) -> None:
    """Build the missing images of `plan`. Raise `UserError` if there is no container engine.

    A failed build is only recorded, so that the check of the tasks can report all failures at once.
    """
    if not (tasks := list_unbuilt_tasks(plan)):
        return
    engine = find_container_engine(plan.config.container_engine)
    with ThreadPool(MAX_CONCURRENT_BUILDS) as pool:
        pool.starmap(_build_task_image, [(plan, task, engine) for task in tasks], chunksize=1)


def _build_task_image(plan: Plan, task: Task, engine: str) -> None:
    """Build the image of `task` with `engine` unless it is built, or write its error file."""
    directory = plan.task_resources.get_image_directory(task)
    with lock_file(directory.path.with_suffix(".lock")):
        if directory.is_built:
            return
        print(f"Building the image of {task.id}.", flush=True)
        remove_scratch_directory(directory.path)
        # Private, because the image may have set-user-ID programs.
        directory.path.mkdir(0o700)
        try:
            manifest = build_image(task, engine, directory.path, directory.log_file)
            index_hosts = _probe_image(plan, directory, manifest)
        except UserError as error:
            remove_scratch_directory(directory.path)
            write_atomic(directory.error_file, str(error))
            return
        manifest = manifest.model_copy(update={"index_hosts": index_hosts})
        write_atomic(directory.path / MANIFEST_FILE, manifest.model_dump_json(indent=1))
        directory.error_file.unlink(missing_ok=True)


def _probe_image(plan: Plan, directory: ImageDirectory, manifest: ImageManifest) -> tuple[str, ...]:
    """Return the hosts of the image's package indexes.

    Raise `UserError` if bash or an agent of `plan` cannot start in the image.
    """
    mounts = {
        name: path
        for agent_name in plan.agent_versions
        for name, path in create_agent(agent_name).get_program_mounts().items()
    }
    with open_scratch_directory() as scratch_directory:
        spec = SandboxSpec(
            scratch_directory,
            PythonEnvironment.from_current_interpreter(),
            select_study_sandbox(plan),
            shared=mounts,
            working_directory=manifest.working_directory,
            variables={"HOME": "/root", "PATH": DEFAULT_PATH, **manifest.variables},
            image=ImageRoot(directory.list_layers(has_skills=False), 0, 0),
        )
        version_commands = [f"{spec.get_mount_path(name)} --version || exit" for name in mounts]
        script = "\n".join([*version_commands, f"({INDEX_QUERY_SCRIPT}) 2>/dev/null", "true"])
        result = run_sandboxed(spec, ["bash", "-c", script], timeout_seconds=PROBE_TIMEOUT_SECONDS)
    if result.exit_code != 0:
        last_line = result.output.strip().rpartition("\n")[2][:200]
        raise UserError(
            f"the agent cannot start in its image ({last_line}). It needs bash and glibc there, "
            "and Linux 5.11 or later."
        )
    return list_hosts([result.output])
