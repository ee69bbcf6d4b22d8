"""Find the files that a skill's text refers to."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from urllib.parse import unquote

from skillbench.skills.markdown import iter_link_destinations, remove_code_fences

QUOTED_TEXT = re.compile(r"`([^`\n]{1,200})`|\"([^\"\n]{1,200})\"")
PATH_TOKEN = re.compile(r"[\w./-]+")
# Delimits a path in languages that put no space between words, such as Chinese.
ASCII_PATH_TOKEN = re.compile(PATH_TOKEN.pattern, re.ASCII)
PYTHON_IMPORT = re.compile(r"^[ \t]*(?:from|import) +\.*(\w+)", re.MULTILINE)
RESOURCE_DIRECTORY_NAMES = ("references", "scripts", "assets")
RESOURCE_PATH = re.compile(
    rf"(?<![\w./-])(?:{'|'.join(RESOURCE_DIRECTORY_NAMES)})/[\w./-]+\.[A-Za-z]\w*(?![\w{{<*])"
)
DIRECTORY_VARIABLE_PREFIX = re.compile(r"^\$?\{\w+\}/")
NON_LOCAL_URL = re.compile(r"\w[\w+.-]*:|//|\?")
MAX_PATH_CHARACTERS = 200


def find_mentioned_paths(source_path: str, text: str) -> set[str]:
    """Return every path that `text`, the content of the file `source_path`, might refer to.

    Candidates come from links, quoted text, bare words and Python imports, and few of them exist.
    All paths are relative to the skill's directory. None leaves it or starts with a dot.
    """
    quoted_texts = (code_span or string for code_span, string in QUOTED_TEXT.findall(text))
    tokens = {
        *_iter_local_links(text),
        *quoted_texts,
        *PATH_TOKEN.findall(text),
        *ASCII_PATH_TOKEN.findall(text),
    }
    tokens = {token.rstrip(".") for token in tokens if len(token) <= MAX_PATH_CHARACTERS}
    if source_path.endswith(".py"):
        for module in PYTHON_IMPORT.findall(text):
            tokens |= {f"{module}.py", f"{module}/"}
    candidates = {
        path
        for token in tokens
        if re.search(r"[\w-][./]", token) and "\0" not in token
        for path in _iter_candidate_paths(token, posixpath.dirname(source_path))
    }
    return {path for path in candidates if not path.startswith((".", "/"))}


def find_dead_links(
    markdown_files: Mapping[str, str], existing_paths: Collection[str]
) -> list[str]:
    """Return the sorted local links in `markdown_files` that match none of `existing_paths`.

    `markdown_files` maps a path to its text, and `existing_paths` lists files and directories under
    the same root. A link may be relative to its file's directory or to any ancestor of that.
    """
    dead_links = set()
    for source_path, text in markdown_files.items():
        directory_parts = source_path.split("/")[:-1]
        base_directories = [
            "/".join(directory_parts[:depth]) for depth in range(len(directory_parts) + 1)
        ]
        links = set(_iter_local_links(text))
        if posixpath.basename(source_path) == "SKILL.md":
            # In a skill that has no scripts, a path in `scripts/` belongs to the user's project.
            has_scripts = "/".join([*directory_parts, "scripts"]) in existing_paths
            links |= {
                path
                for path in RESOURCE_PATH.findall(remove_code_fences(text))
                if has_scripts or not path.startswith("scripts/")
            }
        else:
            # Other files also contain example links, such as the images of a report template.
            links = {link for link in links if link.endswith(".md")}
        for link in links:
            targets = (posixpath.normpath(posixpath.join(base, link)) for base in base_directories)
            if "." in link and not any(target in existing_paths for target in targets):
                dead_links.add(link)
    return sorted(dead_links)


def _iter_candidate_paths(token: str, source_directory: str) -> Iterator[str]:
    """Yield the paths, relative to the skill's root, that the path `token` might refer to.

    Each trailing sequence of its components is resolved against the root and `source_directory`,
    the directory of the file that contains it. A bare file name is also resolved against each of
    `RESOURCE_DIRECTORY_NAMES`.
    """
    parts = token.strip("/").split("/")
    base_directories = ["", source_directory]
    if len(parts) == 1:
        base_directories += RESOURCE_DIRECTORY_NAMES
    # A path often starts with the installation directory, such as `${CLAUDE_SKILL_DIR}/`.
    for start in range(len(parts)):
        suffix = "/".join(parts[start:])
        for base in base_directories:
            yield posixpath.normpath(posixpath.join(base, suffix))


def _iter_local_links(text: str) -> Iterator[str]:
    """Yield the decoded path of each link to a file, without `#fragment` or `${VARIABLE}/`."""
    for destination in iter_link_destinations(text):
        path = DIRECTORY_VARIABLE_PREFIX.sub("", unquote(destination.partition("#")[0]))
        if path and not NON_LOCAL_URL.match(path):
            yield path
