"""Read Harbor's task directories, in its own layout or in BenchFlow's."""

import math
import re
import tomllib
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import yaml
from pydantic import ValidationError

from skillbench.errors import UserError
from skillbench.files import compute_digest, compute_file_digest, read_text
from skillbench.ignored_files import CLUTTER_NAME
from skillbench.records import format_validation_error, read_yaml
from skillbench.skills.skill import get_front_matter
from skillbench.tasks.inputs import InputLayout, InputScan, describe_inputs
from skillbench.tasks.readers.base import EXCLUDED_REASON, ReadContext
from skillbench.tasks.readers.harbor_settings import (
    AgentSection,
    HarborSettings,
    VerifierSection,
    apply_variable_defaults,
    generate_host_variable_needs,
)
from skillbench.tasks.task import (
    SKILLS_SUBDIRECTORY,
    ImageDefinition,
    Phase,
    Task,
    TaskEnvironment,
    get_task_id,
)

COMPOSE_FILES = ("docker-compose.yaml", "docker-compose.yml", "compose.yaml", "compose.yml")
# Harbor mounts these for its logs, which a run has anyway.
LOG_VOLUME = re.compile(r"\$\{HOST_\w+_PATH\}:")
LEADING_CANARY_COMMENTS = re.compile(
    r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|\Z))+", re.IGNORECASE
)
PROMPT_SECTION = re.compile(
    r"^##\s+prompt\s*$(.*?)(?=^##\s+(?:role:\S+|scene:\S+|user-persona)\s*$|\Z)",
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)


class HarborReader:
    """Reads one Harbor task, or a directory of them."""

    def can_read(self, path: Path) -> bool:
        """Return whether `path` is a Harbor task, or has some as subdirectories or in `tasks/`."""
        return bool(list_harbor_directories(path))

    def read_tasks(self, path: Path, context: ReadContext) -> list[Task]:
        """Return the tasks at `path`, less those that it adds to `context.omitted`."""
        tasks = []
        for directory in list_harbor_directories(path):
            task_id = get_task_id(directory)
            if task_id in context.excluded_ids:
                context.omitted[task_id] = EXCLUDED_REASON
                continue
            settings, prompt = _read_definition(directory)
            needs = [*settings.generate_unsupported_needs(), *_apply_compose(directory, settings)]
            if needs:
                context.omitted[task_id] = f"it needs {', '.join(dict.fromkeys(needs))}"
            else:
                tasks.append(_create_task(task_id, directory, settings, prompt))
        return tasks


def list_harbor_directories(path: Path) -> list[Path]:
    """Return `path` if it is a task, or else the tasks directly in it or in its `tasks/`."""
    if (path / "prompt.md").exists():
        return []
    for candidates in ([path], path.glob("[!._]*/"), path.glob("tasks/[!._]*/")):
        if directories := sorted(filter(_is_task_directory, candidates)):
            return directories
    return []


def _is_task_directory(directory: Path) -> bool:
    """Return whether `directory` has Harbor's settings, or its prompt and a subdirectory."""

    def has_any(*names: str) -> bool:
        return any((directory / name).exists() for name in names)

    has_parts = has_any("instruction.md", "task.md") and has_any("environment", "tests", "verifier")
    return (has_parts or has_any("task.toml")) and not has_any("prompt.md")


def _read_definition(directory: Path) -> tuple[HarborSettings, str]:
    """Return the settings and the prompt of the task in `directory`. The prompt may be empty."""
    document_file = directory / "task.md"
    settings_file = document_file if document_file.is_file() else directory / "task.toml"
    text = read_text(settings_file) if settings_file.exists() else ""
    prompt = ""
    try:
        if settings_file == document_file:
            front_matter = get_front_matter(text)
            values = yaml.safe_load(front_matter.strip().removeprefix("---").removesuffix("---"))
            prompt = text.removeprefix(front_matter)
            if section := PROMPT_SECTION.search(prompt):
                prompt = section[1]
        else:
            values = tomllib.loads(text)
            if (directory / "instruction.md").exists():
                prompt = read_text(directory / "instruction.md")
        settings = HarborSettings.model_validate(values or {})
    except (tomllib.TOMLDecodeError, yaml.YAMLError) as error:
        raise UserError(f"{settings_file}: {' '.join(str(error).split())}") from None
    except ValidationError as error:
        raise UserError(f"{settings_file}: {format_validation_error(error)}") from None
    return settings, LEADING_CANARY_COMMENTS.sub("", prompt.lstrip("\n")).strip()


def _apply_compose(directory: Path, settings: HarborSettings) -> list[str]:
    """Add the variables and image of a Compose file's service `main` to `settings`.

    Return a noun phrase for each thing that the file needs and skillbench lacks.
    """
    paths = [directory / "environment" / name for name in COMPOSE_FILES]
    if not (path := next(filter(Path.is_file, paths), None)):
        return []
    match read_yaml(path):
        case {"services": {"main": dict() | None as main, **others}} if not others:
            service: dict[str, Any] = main or {}
        case {"services": {**services}}:
            return [f"several services ({', '.join(map(str, services))})"]
        case _:
            raise UserError(f"{path}: expected a mapping with `services`.")
    entries = service.get("environment") or {}
    if isinstance(entries, dict):
        entries = [name if value is None else f"{name}={value}" for name, value in entries.items()]
    # An entry without a value passes the host's.
    pairs = (str(entry).partition("=") for entry in entries)
    variables = {name: value if equals else f"${{{name}}}" for name, equals, value in pairs}
    # Harbor itself sets this one.
    variables.pop("TEST_DIR", None)
    environment = settings.environment
    environment.env = variables | environment.env
    environment.workdir = environment.workdir or service.get("working_dir")
    if "build" not in service and "$" not in str(service.get("image", "$")):
        environment.docker_image = environment.docker_image or service["image"]
    if service.get("network_mode") == "none":
        environment.network_mode = "no-network"
    volumes = [volume for volume in service.get("volumes", []) if not LOG_VOLUME.match(str(volume))]
    return [*generate_host_variable_needs(variables), *(f"the volume {item}" for item in volumes)]


def _create_task(task_id: str, directory: Path, settings: HarborSettings, prompt: str) -> Task:
    """Return the task in `directory`. Raise `UserError` if it has no prompt or no tests."""
    tests_name = "verifier" if (directory / "verifier/test.sh").is_file() else "tests"
    if not (directory / tests_name / "test.sh").is_file():
        raise UserError(f"{directory}: has neither tests/test.sh nor verifier/test.sh.")
    if not prompt:
        raise UserError(f"{directory}: has no prompt. Write it in instruction.md or task.md.")
    environment = settings.environment
    context = directory / "environment"
    dockerfile = _get_dockerfile(context, settings)
    # The engine gets the whole context, so all of it is checked for credentials.
    scan = InputScan(partial(_is_file_named, f"{prompt}\n{dockerfile}"), bool(dockerfile))
    scan.add_directory(context)
    files, layout = _select_inputs(scan, has_skills=False)
    image = None
    if dockerfile:
        digests = {name: compute_file_digest(path) for name, path in scan.files.items()}
        all_files, full_layout = _select_inputs(scan, has_skills=True)
        all_inputs = describe_inputs(all_files, digests, full_layout)
        image = ImageDefinition(
            context=context,
            dockerfile=dockerfile,
            withheld=tuple(scan.withheld),
            digest=compute_digest(dockerfile, describe_inputs(files, digests, layout)),
            key=compute_digest(dockerfile, all_inputs, settings.agent.user, environment.workdir),
            timeout_seconds=environment.build_timeout_sec,
        )
        files, layout = {}, InputLayout(withheld=layout.withheld)
    agent_phase = _create_phase(settings, settings.agent, has_image=bool(image))
    solution_variables = agent_phase.variables | apply_variable_defaults(settings.solution.env)
    skills_directory = context / SKILLS_SUBDIRECTORY
    has_skills = any(skills_directory.rglob("SKILL.md", case_sensitive=False))
    return Task(
        id=task_id,
        directory=directory,
        title=task_id,
        prompt=prompt,
        datasets=(),
        grader="command",
        is_prompt_complete=True,
        files=files,
        layout=layout,
        test_seconds=settings.verifier.timeout_sec,
        tests_name=tests_name,
        solution_name="oracle" if (directory / "oracle/solve.sh").is_file() else "solution",
        skills_directory=skills_directory if has_skills else None,
        environment=TaskEnvironment(
            image=image,
            working_directory=environment.workdir,
            agent=agent_phase,
            solution=agent_phase.model_copy(update={"variables": solution_variables}),
            tests=_create_phase(settings, settings.verifier, has_image=bool(image)),
            timeout_seconds=settings.agent.timeout_sec,
            cpus=math.ceil(environment.cpus) if environment.cpus else None,
            memory_mb=environment.memory_mb,
            disk_mb=environment.storage_mb,
        ),
    )


def _get_dockerfile(context: Path, settings: HarborSettings) -> str:
    """Return the Dockerfile in `context`, one for the task's `docker_image`, or "" with neither."""
    environment = settings.environment
    if (context / "Dockerfile").is_file():
        return read_text(context / "Dockerfile")
    if not environment.docker_image:
        return ""
    lines = [f"FROM {environment.docker_image}"]
    if environment.workdir:
        lines.append(f"WORKDIR {environment.workdir}")
    if not any((context / name).exists() for name in COMPOSE_FILES):
        lines.append("COPY . ./")
    return "\n".join(lines) + "\n"


def _is_file_named(text: str, relative_path: str) -> bool:
    """Return whether `text` names the file, by which a task asks for one that holds credentials.

    In a hidden directory, whose files have common names such as `config`, that is named too.
    """
    path = PurePosixPath(relative_path)
    name = f"{path.parent.name}/{path.name}" if path.parent.name.startswith(".") else path.name
    return bool(re.search(rf"(?<![\w.]){re.escape(name)}(?!\.?\w)", text))


def _select_inputs(scan: InputScan, *, has_skills: bool) -> tuple[dict[str, Path], InputLayout]:
    """Return the files and layout of `scan` without clutter, and with skills if `has_skills`."""

    def filter_entries[T](entries: dict[str, T]) -> dict[str, T]:
        return {
            name: value
            for name, value in entries.items()
            if (has_skills or name.partition("/")[0] != SKILLS_SUBDIRECTORY)
            and not any(map(CLUTTER_NAME.fullmatch, name.split("/")))
        }

    return filter_entries(scan.files), InputLayout(
        directories=filter_entries(scan.directories),
        links=filter_entries(scan.links),
        withheld=tuple(scan.withheld),
    )


def _create_phase(
    settings: HarborSettings, section: AgentSection | VerifierSection, *, has_image: bool
) -> Phase:
    """Return the phase that `section` configures, with the defaults of `[environment]`.

    Without an image nothing can be installed, so there is no network.
    """
    environment = settings.environment
    policy = section if section.network_mode else environment
    mode = policy.network_mode or "public"
    if policy is environment and mode == "public" and not environment.allow_internet:
        mode = "no-network"
    return Phase(
        user=section.user,
        variables=apply_variable_defaults(environment.env | section.env),
        has_network=has_image and mode != "no-network",
        allowed_hosts=(policy.allowed_hosts or ()) if mode == "allowlist" else None,
    )
