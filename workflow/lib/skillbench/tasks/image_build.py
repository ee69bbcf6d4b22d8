"""Build a task's image with Podman or Docker, and unpack it into layers for the sandbox."""

import io
import json
import re
import shutil
import subprocess
import tarfile
from pathlib import Path, PurePosixPath
from typing import IO, Any

from skillbench.errors import UserError
from skillbench.sandbox.archive import extract_members, open_member
from skillbench.sandbox.scratch import open_scratch_directory
from skillbench.tasks.images import ROOT_LAYER_NAME, SKILLS_LAYER_NAME, ImageManifest, User
from skillbench.tasks.skill_copies import find_skill_copies
from skillbench.tasks.task import Task

ENGINE_NAMES = ("podman", "docker")
ENGINE_TIMEOUT_SECONDS = 1800
# The limit on a build is generous, because a task's own figure assumes an idle machine.
BUILD_TIMEOUT_FACTOR = 4
MAX_ERROR_CHARACTERS = 400
SITE_DIRECTORY = re.compile(r".*/lib(?:64)?/python3[\d.t]*/(?:site|dist)-packages")
SHELL_INSTRUCTION = re.compile(rb"^\s*SHELL\s", re.IGNORECASE | re.MULTILINE)
# As in a container. The agent and the tests find these directories empty.
LOG_DIRECTORIES = ("logs", "logs/agent", "logs/artifacts", "logs/verifier")
HOSTS_TEXT = "127.0.0.1 localhost sandbox\n::1 localhost\n"


def find_container_engine(requested_engine: str | None) -> str:
    """Return `requested_engine`, or else the first of `ENGINE_NAMES` that works here.

    Raise `UserError` if none does.
    """
    problems = []
    for name in [requested_engine] if requested_engine else ENGINE_NAMES:
        if not shutil.which(name):
            problems.append(f"{name} is not installed")
            continue
        try:
            _run_engine(name, "info")
        except UserError as error:
            problems.append(str(error))
        else:
            return name
    raise UserError(f"A task with a Dockerfile needs Podman or Docker, but {'; '.join(problems)}.")


def build_image(task: Task, engine: str, output_directory: Path, log_file: Path) -> ImageManifest:
    """Build the image of `task` with `engine`, and return its manifest.

    Its layers are written to `output_directory`, and the engine's output to `log_file`. Raise
    `UserError` if the build fails.
    """
    assert task.image and task.environment
    tag = f"localhost/skillbench-task:{task.image.key}"
    archive_path = output_directory / "image.tar"
    with open_scratch_directory() as scratch_directory:
        context = _copy_context(task, scratch_directory)
        _run_build(
            engine, tag, context, log_file, BUILD_TIMEOUT_FACTOR * task.image.timeout_seconds
        )
        [description] = json.loads(_run_engine(engine, "image", "inspect", tag))
        container_id = _run_engine(engine, "create", "--entrypoint=/bin/true", tag).strip()
        try:
            _run_engine(engine, "export", f"--output={archive_path}", container_id)
        finally:
            _run_engine(engine, "rm", "--volumes", container_id)
        with tarfile.open(archive_path) as archive:
            manifest = _create_manifest(archive, description, task.environment.working_directory)
            user = manifest.get_user(task.environment.agent.user)
            copies = find_skill_copies(archive, context, (manifest.working_directory, user.home))
            _extract_layers(archive, copies, user, manifest.working_directory, output_directory)
    archive_path.unlink()
    with log_file.open("a", errors="backslashreplace") as log:
        for path in sorted(path for path in copies if path.parent not in copies):
            print(f"Only the skill's arm has /{path}", file=log)
    return manifest


def _copy_context(task: Task, scratch_directory: Path) -> Path:
    """Copy the build context of `task` without its credential files, and return the copy.

    The Dockerfile is written beside it, so that a generated one is not copied into the image.
    """
    assert task.image
    context = scratch_directory / "context"
    if task.image.context.is_dir():
        shutil.copytree(task.image.context, context, symlinks=True)
    context.mkdir(exist_ok=True)
    for name in task.image.withheld:
        (context / name).unlink(missing_ok=True)
    (scratch_directory / "Dockerfile").write_bytes(task.image.dockerfile.encode())
    return context


def _run_build(
    engine: str, tag: str, context: Path, log_file: Path, timeout_seconds: float
) -> None:
    """Build `context` as `tag`. Raise `UserError` with the end of the output if that fails."""
    dockerfile = context.with_name("Dockerfile")
    command = [engine, "build", f"--tag={tag}", f"--file={dockerfile}"]
    if engine == "podman" and SHELL_INSTRUCTION.search(dockerfile.read_bytes()):
        # The default format ignores it, but shares its layer cache with the user's own builds.
        command.append("--format=docker")
    with log_file.open("wb") as log:
        try:
            exit_code = subprocess.run(
                [*command, context],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=timeout_seconds,
                check=False,
            ).returncode
        except subprocess.TimeoutExpired:
            raise UserError(
                f"its image did not build in {timeout_seconds:g} seconds. See {log_file}."
            ) from None
    if exit_code:
        last_lines = log_file.read_text(errors="replace").strip().splitlines()[-2:]
        cause = " ".join(" ".join(line.split())[: MAX_ERROR_CHARACTERS // 2] for line in last_lines)
        raise UserError(f"its image did not build ({cause}). See {log_file}.")


def _run_engine(engine: str, *arguments: str) -> str:
    """Run `engine` with `arguments`, and return its output. Raise `UserError` if it fails."""
    try:
        result = subprocess.run(
            [engine, *arguments],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=ENGINE_TIMEOUT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"`{engine} {arguments[0]}` timed out") from None
    if result.returncode:
        cause = " ".join(result.stderr.split())[:MAX_ERROR_CHARACTERS]
        raise UserError(f"`{engine} {arguments[0]}` failed ({cause})")
    return result.stdout


def _create_manifest(
    archive: tarfile.TarFile, description: dict[str, Any], working_directory: str | None
) -> ImageManifest:
    """Return the manifest of the exported image `archive`, from the engine's `description`.

    `working_directory` overrides the image's.
    """
    members = {str(PurePosixPath(member.name)): member for member in archive}

    def read_file(name: str) -> str:
        if name not in members or not members[name].isreg():
            return ""
        return open_member(archive, members[name]).read().decode(errors="replace")

    config = description.get("Config") or {}
    return ImageManifest(
        image_id=description["Id"].removeprefix("sha256:")[:12],
        default_user=config.get("User") or "",
        working_directory=working_directory or config.get("WorkingDir") or "/",
        variables=dict(entry.partition("=")[::2] for entry in config.get("Env") or ()),
        passwd_text=read_file("etc/passwd"),
        group_text=read_file("etc/group"),
        site_directories=tuple(
            f"/{name}"
            for name, member in members.items()
            if member.isdir() and SITE_DIRECTORY.fullmatch(f"/{name}")
        ),
    )


def _extract_layers(
    archive: tarfile.TarFile,
    skill_copies: set[PurePosixPath],
    user: User,
    working_directory: str,
    output_directory: Path,
) -> None:
    """Extract `skill_copies` from `archive` as the skills layer, and the rest as the root layer.

    The root layer also gets what a container engine adds: /etc/hosts, the log directories, and
    `working_directory`.
    """
    members = {PurePosixPath(member.name): member for member in archive}
    hosts_path = PurePosixPath("etc/hosts")
    members.pop(hosts_path, None)
    for name in ("etc", "tmp", working_directory.lstrip("/"), *LOG_DIRECTORIES):
        lineage = [PurePosixPath(name), *PurePosixPath(name).parents]
        if all(members[path].isdir() for path in lineage if path in members):
            for path in lineage:
                members.setdefault(path, _create_directory_member(path))
    members[hosts_path] = hosts_member = tarfile.TarInfo(str(hosts_path))
    for member in members.values():
        member.mode = _get_effective_mode(member, user)

    def open_content(member: tarfile.TarInfo) -> IO[bytes]:
        if member is hosts_member:
            return io.BytesIO(HOSTS_TEXT.encode())
        return open_member(archive, member)

    skill_paths = skill_copies | {parent for path in skill_copies for parent in path.parents}
    for layer_name, paths in (
        (ROOT_LAYER_NAME, members.keys() - skill_copies),
        (SKILLS_LAYER_NAME, skill_paths & members.keys()),
    ):
        # Directories first, since an added one follows its contents in `members`.
        ordered_paths = sorted(path for path in paths if members[path].isdir())
        ordered_paths += [path for path in members if path in paths and not members[path].isdir()]
        (output_directory / layer_name).mkdir()
        extract_members(
            [members[path] for path in ordered_paths], open_content, output_directory / layer_name
        )


def _create_directory_member(path: PurePosixPath) -> tarfile.TarInfo:
    """Return a member for a directory at `path` to which any user may write."""
    member = tarfile.TarInfo(str(path))
    member.type, member.mode = tarfile.DIRTYPE, 0o777
    return member


def _get_effective_mode(member: tarfile.TarInfo, user: User) -> int:
    """Return the mode of `member`, with the permissions that `user` has as those of its owner.

    In the sandbox every file belongs to the program's user, so the owner's bits decide.
    """
    if user.user_id in (0, member.uid):
        return member.mode
    permissions = member.mode >> 3 if member.gid == user.group_id else member.mode
    return member.mode & ~0o700 | (permissions & 0o7) << 6
