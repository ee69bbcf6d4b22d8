"""Load skills from a file, a directory, a repository or a plugin, optionally at a git revision."""

import os
from collections.abc import Collection, Iterator
from contextlib import nullcontext
from pathlib import Path, PurePosixPath

from skillbench.errors import UserError
from skillbench.files import compute_digest, read_text
from skillbench.ignored_files import CLUTTER_NAME
from skillbench.skills.answer_keys import AnswerKeyFilter, is_task_directory
from skillbench.skills.bundled_files import Bundle, resolve_mentioned_paths
from skillbench.skills.plugins import (
    HOOKS_PATH,
    MARKDOWN_COMPONENT_NAMES,
    MCP_CONFIG_PATH,
    append_dependencies,
    has_plugin_parts,
    read_json_object,
    read_plugin,
    read_plugin_files,
)
from skillbench.skills.revisions import export_revision
from skillbench.skills.skill import (
    DEPENDENCY_DIRECTORY_NAME,
    MANIFEST_PATH,
    MARKETPLACE_PATH,
    Skill,
    get_front_matter_field,
    is_listed_to_model,
)
from skillbench.text import slugify

MAX_SKILL_CHARACTERS = 200_000
MAX_SEARCHED_DIRECTORY_COUNT = 20_000
SEARCHED_HIDDEN_DIRECTORY_NAMES = (".claude", ".agents", ".github")
PLUGIN_COMPONENT_NAMES = ("skills", "commands", "agents", "hooks")
MCP_UNSUPPORTED_MESSAGE = "MCP servers cannot be measured, because a run has no network access."


def load_skills(
    path: Path,
    revision: str | None = None,
    private_paths: Collection[Path] = (),
    study_root: Path = Path(),
) -> tuple[list[Skill], bool]:
    """Return the skills and plugins at `path`, and whether they default to on-demand loading.

    They do if they include a plugin, or are several skills of which one is listed to the model. A
    file yields one skill with the files whose paths it contains; a directory is searched
    recursively. `revision` selects a git revision instead of the working tree. Answer keys (evals,
    tests and solutions), `study_root` and `private_paths` are withheld. Raise `UserError` if `path`
    has no skill, or an invalid one.
    """
    directory = (path if path.is_dir() else path.parent).resolve()
    _validate_skill_path(path, directory, study_root)
    withheld_paths = {
        PurePosixPath(os.path.relpath(resolved_path, directory))
        for resolved_path in map(Path.resolve, (study_root, *private_paths))
        if not directory.is_relative_to(resolved_path)
    }
    with export_revision(path, revision) if revision else nullcontext(directory) as root:
        answer_key_filter = AnswerKeyFilter(root, withheld_paths)
        try:
            if not path.is_dir():
                skill_file = root / path.name if revision else path
                return [
                    _read_skill(skill_file, root, answer_key_filter, only_mentioned=True)
                ], False
            skill_directories = list(find_skill_directories(root, answer_key_filter))
            if not skill_directories:
                raise UserError(f"{root}: no SKILL.md in this directory or its subdirectories.")
            skills = [
                _read_skill_or_plugin(skill_directory, answer_key_filter)
                for skill_directory in skill_directories
            ]
            append_dependencies(skills, answer_key_filter)
        except UserError as error:
            # `root` is absolute and may be temporary, so report the path that the user specified.
            display_path = str(path if path.is_dir() else path.parent)
            if revision:
                display_path += f"@{revision}"
            raise UserError(str(error).replace(str(root), display_path)) from None
    # Repositories often contain a second copy of a skill, for another agent. Use the shallowest.
    skills_by_name = {skill.name: skill for skill in reversed(skills)}
    is_on_demand = any(
        skill.is_plugin or (len(skills_by_name) > 1 and is_listed_to_model(skill.text))
        for skill in skills
    )
    return [skills_by_name[name] for name in sorted(skills_by_name)], is_on_demand


def find_skill_directories(root: Path, answer_key_filter: AnswerKeyFilter) -> Iterator[Path]:
    """Yield the outermost skill and plugin directories at or under `root`, breadth first.

    Raise `UserError` if the search exceeds `MAX_SEARCHED_DIRECTORY_COUNT`.
    """
    queue = [root]
    for directory in queue:
        if _find_skill_file(directory) or _is_plugin_directory(directory, answer_key_filter):
            yield directory
            continue
        children = sorted(directory.iterdir())
        queue += [child for child in children if _is_searchable(child, answer_key_filter)]
        if len(queue) > MAX_SEARCHED_DIRECTORY_COUNT:
            raise UserError(
                f"{root}: more than {MAX_SEARCHED_DIRECTORY_COUNT:,} directories to search. "
                "Set `skill` to the skill's directory."
            )


def _validate_skill_path(path: Path, directory: Path, study_root: Path) -> None:
    """Raise `UserError` if `path` is an MCP config, `study_root`, or in a task's directory.

    `directory` is the resolved `path`, or its parent if `path` is a file.
    """
    if path.name == MCP_CONFIG_PATH:
        raise UserError(f"{path}: {MCP_UNSUPPORTED_MESSAGE}")
    if path.is_dir() and directory == study_root.resolve():
        raise UserError(
            f"{path}: the skill's directory is the study directory, which the agent must not read. "
            "Set `skill` to its SKILL.md, or move the study to a separate directory."
        )
    if is_task_directory(directory):
        raise UserError(
            f"{path}: is in a task directory, which the agent must not read. "
            "Move the skill to a separate directory."
        )


def _is_searchable(path: Path, answer_key_filter: AnswerKeyFilter) -> bool:
    """Return whether `path` is a directory to search for skills.

    Symbolic links and answer keys are not. Nor are hidden and dependency directories, except
    conventional locations of skills such as `.claude`.
    """
    is_conventional = path.name in SEARCHED_HIDDEN_DIRECTORY_NAMES or path.parent.name == "skills"
    is_ignored = path.name.startswith(".") or path.name == DEPENDENCY_DIRECTORY_NAME
    if (
        path.name == ".git"
        or CLUTTER_NAME.fullmatch(path.name)
        or (is_ignored and not is_conventional)
    ):
        return False
    return path.is_dir() and not path.is_symlink() and not answer_key_filter.is_answer_key(path)


def _find_skill_file(directory: Path) -> Path | None:
    """Return the SKILL.md in `directory`, in any letter case, or None if it has none."""
    return min(directory.glob("SKILL.md", case_sensitive=False), default=None)


def _is_plugin_directory(directory: Path, answer_key_filter: AnswerKeyFilter) -> bool:
    """Return whether `directory` is a plugin, rather than a skill, a repository or neither."""
    if (directory / MANIFEST_PATH).exists():
        manifest = read_json_object(directory / MANIFEST_PATH)
        has_components = any((directory / name).is_dir() for name in PLUGIN_COMPONENT_NAMES)
        names_components = not manifest.keys().isdisjoint(("commands", "agents", "hooks"))
        return has_components or names_components or not _find_skill_file(directory)
    # The manifest is optional.
    if _find_skill_file(directory):
        return False
    if (directory / HOOKS_PATH).exists():
        return True
    # A `.claude` directory has the layout of a plugin, but holds a project's separate parts.
    if directory.name.startswith(".") or not has_plugin_parts(directory):
        return False
    # A plugin would not load skills that lie anywhere else.
    return not any(
        found_directory.parent != directory / "skills"
        for child in directory.iterdir()
        if child.name not in MARKDOWN_COMPONENT_NAMES and not child.name.startswith(".")
        if _is_searchable(child, answer_key_filter)
        for found_directory in find_skill_directories(child, answer_key_filter)
    )


def _read_skill_or_plugin(directory: Path, answer_key_filter: AnswerKeyFilter) -> Skill:
    """Return the skill or plugin in `directory`, with all its files except answer keys.

    Raise `UserError` for a plugin that has no component to measure.
    """
    skill_file = _find_skill_file(directory)
    if skill_file and not _is_plugin_directory(directory, answer_key_filter):
        return _read_skill(skill_file, directory, answer_key_filter, only_mentioned=False)
    plugin = read_plugin(directory, answer_key_filter)
    declares_components = any(
        map(plugin.manifest.get, ("hooks", "commands", "agents", "outputStyles", "dependencies"))
    )
    has_components = any(
        path.partition("/")[0] in ("hooks", *MARKDOWN_COMPONENT_NAMES) for path in plugin.files
    )
    if not (plugin.texts_by_skill_name or declares_components or has_components):
        raise UserError(
            f"{directory}: this plugin has no skills, commands, agents, hooks or styles. "
            + MCP_UNSUPPORTED_MESSAGE
        )
    return plugin


def _read_skill(
    skill_file: Path, directory: Path, answer_key_filter: AnswerKeyFilter, *, only_mentioned: bool
) -> Skill:
    """Return the skill in `skill_file`, with the files in `directory` except answer keys.

    With `only_mentioned`, include only the files whose paths occur in its text or in another
    included file. Raise `UserError` if `skill_file` is empty, binary or too long.
    """
    text = read_text(skill_file)
    if not text.strip():
        raise UserError(f"{skill_file}: the file is empty, so there is no skill to measure.")
    if "\0" in text:
        raise UserError(f"{skill_file}: not UTF-8 text. Save it as UTF-8.")
    if len(text) > MAX_SKILL_CHARACTERS:
        raise UserError(
            f"{skill_file}: longer than the limit of {MAX_SKILL_CHARACTERS:,} characters."
        )
    start_paths = (
        resolve_mentioned_paths(directory, skill_file.name, text) if only_mentioned else [directory]
    )
    bundle = Bundle(directory, start_paths, answer_key_filter, lambda path: only_mentioned)
    # With a manifest among its files, the skill would count as a plugin.
    for path in (skill_file.name, "SKILL.md", MANIFEST_PATH, MARKETPLACE_PATH):
        bundle.contents.pop(path, None)
    skill = bundle.create_skill(_derive_skill_name(text, skill_file, directory), text)
    plugin_files = read_plugin_files(skill, directory, answer_key_filter)
    return skill.model_copy(update={"plugin_files": plugin_files})


def _derive_skill_name(text: str, skill_file: Path, directory: Path) -> str:
    """Return the slug of the front matter's `name`, or else of the name of `skill_file`.

    For a SKILL.md, `directory` gives the fallback name. If both slugs are empty, return "skill-"
    and a digest.
    """
    declared_name = get_front_matter_field(text, "name")
    fallback_name = directory.name if skill_file.stem == "SKILL" else skill_file.stem
    slug = slugify(declared_name or "") or slugify(fallback_name)
    # Names in non-Latin scripts have an empty slug, and must still be distinct.
    return slug or f"skill-{compute_digest(declared_name, directory.name)[:6]}"
