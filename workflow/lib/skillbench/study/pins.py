"""Select, read and generate the pin file of the agent's Python environment."""

import re
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from skillbench.errors import UserError
from skillbench.files import compute_digest, format_path, read_text, write_atomic
from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.study.paths import StudyPaths

# The minor version of this interpreter, from which the agent's environment is built.
PYTHON_VERSION = sysconfig.get_python_version()
POSTERIOR_PIN_FILE = SHIPPED_DIRECTORY / "envs/agent.txt"
PYMC5_PIN_FILE = SHIPPED_DIRECTORY / "envs/agent-pymc5.txt"
BASIC_PIN_FILE = SHIPPED_DIRECTORY / "envs/agent-basic.txt"
# The packages that the preamble of the published PyMC benchmark lists.
PUBLISHED_PACKAGES = ("PyMC", "ArviZ", "nutpie", "NumPy", "SciPy", "matplotlib", "polars")
MAX_UV_ERROR_CHARACTERS = 600


def read_pins(pin_file: Path) -> list[str]:
    """Return the sorted lines of `pin_file`, without comments and with normalized whitespace.

    Raise `UserError` if a line refers to other files, as `-r`, `-c` and `-e` do.
    """
    text = read_text(pin_file).replace("\\\n", " ")
    lines = [" ".join(re.sub(r"(^|\s)#.*", "", line).split()) for line in text.splitlines()]
    for line in lines:
        if re.match(r"-[rce]|--(requirement|constraint|editable)", line):
            raise UserError(
                f'{pin_file}: "{line}" refers to other files, whose changes would not be detected. '
                "List every package in this file, as `uv pip compile` does."
            )
    return sorted(filter(None, lines))


def select_pin_file(
    requested_environment: Path | tuple[str, ...] | None,
    paths: StudyPaths,
    *,
    has_posterior_task: bool,
) -> tuple[Path, str]:
    """Return the pin file of the agent's environment, and its packages as a phrase for the prompt.

    `requested_environment` is the `agent_env` setting: a pin file, packages to add to the default
    environment, or None for the default. That has PyMC if `has_posterior_task`, and otherwise
    pytest. Added packages are pinned with uv into a file in the study.
    """
    default_file = POSTERIOR_PIN_FILE if has_posterior_task else BASIC_PIN_FILE
    package_names = list(PUBLISHED_PACKAGES) if has_posterior_task else ["pytest"]
    pin_file = default_file
    if isinstance(requested_environment, tuple):
        if requested_environment:
            pin_file = _get_or_compile_pin_file(requested_environment, default_file, paths)
        requested_names = set(map(_parse_package_name, requested_environment))
        package_names += sorted(requested_names - set(map(_parse_package_name, package_names)))
    elif requested_environment is not None:
        pin_file = _locate_pin_file(requested_environment, paths.root)
        if pin_file.resolve() in (POSTERIOR_PIN_FILE, PYMC5_PIN_FILE):
            package_names = list(PUBLISHED_PACKAGES)
        elif pin_file != default_file:
            package_names = _read_package_names(pin_file)
    return pin_file, _format_enumeration(package_names or ["the standard library"])


def run_uv(*arguments: str | Path, error_prefix: str) -> None:
    """Run uv with `arguments`. If it fails, raise `UserError` prefixed with `error_prefix`."""
    from uv import find_uv_bin

    command = [find_uv_bin(), "--quiet", "--color=never", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0:
        # uv prints its chain of causes as a tree of box-drawing characters.
        cause = " ".join(re.sub("[\u00d7\u2500-\u25ff]", " ", result.stderr).split())
        raise UserError(f"{error_prefix}: {cause[:MAX_UV_ERROR_CHARACTERS]}")


def _locate_pin_file(path: Path, study_root: Path) -> Path:
    """Return `path` if it exists, or else the shipped file at its path relative to `study_root`.

    Raise `UserError` if neither exists.
    """
    if path.exists():
        return path
    if path.is_relative_to(study_root):
        shipped_path = SHIPPED_DIRECTORY / path.relative_to(study_root)
        if shipped_path.exists():
            return shipped_path
    raise UserError(
        f"agent_env: there is no pin file {format_path(path)}. For packages, write [{path}]."
    )


def _read_package_names(pin_file: Path) -> list[str]:
    """Return the sorted package names in `pin_file`, except those that only Windows needs."""
    requirements = (
        line for line in read_pins(pin_file) if not re.match(r"-|.*== ['\"]win32", line)
    )
    return sorted(set(map(_parse_package_name, requirements)))


def _get_or_compile_pin_file(packages: tuple[str, ...], base_file: Path, paths: StudyPaths) -> Path:
    """Return the study's pin file that adds `packages` to `base_file`, compiling it if missing.

    It is compiled only once, so that a new release of a package does not change the run keys.
    """
    digest = compute_digest(sorted(packages), base_file.name)
    pin_file = paths.pins_directory / f"pinned-{digest[:8]}.txt"
    if pin_file.exists():
        return pin_file
    with tempfile.TemporaryDirectory() as temporary_directory:
        input_file = Path(temporary_directory, "agent_env")
        output_file = Path(temporary_directory, "pins.txt")
        base_packages = map(_parse_package_name, read_pins(base_file.with_suffix(".in")))
        input_file.write_text("\n".join([*base_packages, *packages]))
        # uv keeps the versions in an existing output file where they satisfy the requirements.
        output_file.write_text(read_text(base_file))
        run_uv(
            "pip",
            "compile",
            "--universal",
            "--no-header",
            "--no-annotate",
            f"--python-version={PYTHON_VERSION}",
            input_file,
            "-o",
            output_file,
            error_prefix="agent_env: cannot be pinned",
        )
        header = f"# The pins of agent_env: {', '.join(packages)}. Keep this with the study.\n"
        write_atomic(pin_file, header + output_file.read_text())
    return pin_file


def _parse_package_name(requirement: str) -> str:
    """Return the lower-case package name in a `requirement` such as "Pandas>=2"."""
    return re.split(r"[^\w.-]", requirement)[0].lower()


def _format_enumeration(names: list[str]) -> str:
    """Join the non-empty list `names` as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
