"""Render documents and pictures in the sandbox, and store the results by content."""

import shutil
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from skillbench.errors import UserError
from skillbench.files import compute_digest, compute_file_digest, write_atomic
from skillbench.graders.base import GradingEnvironment
from skillbench.records import FrozenModel
from skillbench.sandbox.base import SandboxSpec
from skillbench.sandbox.process import ProcessResult, run_sandboxed
from skillbench.sandbox.python import PythonEnvironment
from skillbench.sandbox.scratch import open_scratch_directory

# Increment when a file is rendered differently. Stored measurements are then repeated.
MEASUREMENT_VERSION = 2
DOCUMENT_SUFFIXES = (".docx", ".xlsx", ".xlsm", ".xltx", ".xltm", ".pptx", ".pptm", ".pdf", ".zip")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".ico")
SCRIPTS_PACKAGE = "sandbox_scripts"
INDEX_FILE = "index.json"
MAX_RENDERED_FILE_COUNT = 200
MAX_RENDERED_FILE_BYTES = 100_000_000
RENDER_TIMEOUT_SECONDS = 300


class Rendering(FrozenModel):
    """The `index.json` of one rendered file. Both mappings are keyed by the title of a part."""

    sections: dict[str, str]
    """The text of each part. That of the file as a whole has the title ""."""
    pictures: dict[str, str] = {}
    """The name of each picture's file, which is beside the index."""

    @classmethod
    def from_directory(cls, directory: Path) -> Rendering:
        """Load the index in `directory`. Raise `UserError` if it is missing or corrupt."""
        try:
            return cls.model_validate_json((directory / INDEX_FILE).read_bytes())
        except OSError, ValueError:
            raise UserError(
                f"{directory / INDEX_FILE}: missing or corrupt. Restore it, or delete it and the "
                "directories called `measurements` to have the runs measured again."
            ) from None


def render_files(files: Mapping[str, Path], environment: GradingEnvironment) -> dict[str, str]:
    """Render the documents and pictures among `files`, and return their directories by name.

    The shallowest come first, up to `MAX_RENDERED_FILE_COUNT`. A file that crashes the renderer or
    exceeds a limit gets a rendering that says so. Raise `UserError` if the machine is at fault.
    """
    names = [
        name
        for name in sorted(files, key=lambda name: name.count("/"))
        if _get_suffix(name) in (*DOCUMENT_SUFFIXES, *PICTURE_SUFFIXES)
        and files[name].stat().st_size <= MAX_RENDERED_FILE_BYTES
    ]
    directories = {}
    pending_sources = {}
    for name in names[:MAX_RENDERED_FILE_COUNT]:
        suffix = _get_suffix(name)
        digest = compute_digest(MEASUREMENT_VERSION, suffix, compute_file_digest(files[name]))
        directories[name] = str(environment.renderings_directory / digest)
        if not (environment.renderings_directory / digest / INDEX_FILE).exists():
            pending_sources[digest + suffix] = files[name]
    while pending_sources:
        pending_sources = _render_batch(pending_sources, environment)
    return directories


def _get_suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _render_batch(sources: Mapping[str, Path], environment: GradingEnvironment) -> dict[str, Path]:
    """Render `sources`, keyed by digest and suffix, in one sandbox. Return those not reached."""
    with open_scratch_directory() as root:
        for name in ("files", "scratch"):
            (root / name).mkdir()
        for name, source in sources.items():
            shutil.copyfile(source, root / "files" / name)
        shutil.copytree(Path(__file__).with_name(SCRIPTS_PACKAGE), root / "code" / SCRIPTS_PACKAGE)
        spec = SandboxSpec(
            root / "scratch",
            PythonEnvironment.from_current_interpreter(),
            environment.sandbox,
            {name: root / name for name in ("files", "code")},
            environment.hidden_paths,
        )
        result = run_sandboxed(
            spec,
            [spec.executable, "-m", f"{SCRIPTS_PACKAGE}.render", spec.get_mount_path("files"), "."],
            timeout_seconds=RENDER_TIMEOUT_SECONDS,
            variables={"PYTHONPATH": spec.get_mount_path("code")},
        )
        started_names = [
            name for name in sorted(sources) if (spec.workspace / Path(name).stem).exists()
        ]
        if result.machine_fault or not started_names:
            cause = result.machine_fault or result.output.strip().rpartition("\n")[2]
            raise UserError(f"The documents of a run could not be rendered: {cause}")
        for digest in (Path(name).stem for name in started_names):
            _store_rendering(
                spec.workspace / digest, environment.renderings_directory / digest, result
            )
    return {name: source for name, source in sources.items() if name not in started_names}


def _store_rendering(source: Path, destination: Path, result: ProcessResult) -> None:
    """Copy the rendering in `source` to `destination`, or else store why `result` left none."""
    # A file that exploited the renderer could have left a link to a host file.
    files = {path.name: path for path in source.iterdir() if path.is_file(follow_symlinks=False)}
    if INDEX_FILE in files and not source.is_symlink():
        rendering = Rendering.from_directory(source)
        for name in rendering.pictures.values():
            write_atomic(destination / files[name].name, files[name].read_bytes())
    else:
        is_too_large = result.exit_code is None or result.exceeded_limit
        cause = "is too large to render" if is_too_large else "crashed the renderer"
        rendering = Rendering(sections={"": f"[not shown: this file {cause}]"})
    write_atomic(destination / INDEX_FILE, rendering.model_dump_json())
