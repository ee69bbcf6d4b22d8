"""File names that belong neither to a task, a skill nor a run's output."""

import re

CACHE_DIRECTORY_NAMES = ("__pycache__", ".pytest_cache", ".ruff_cache", ".mypy_cache")
# Where package managers install other people's code.
DEPENDENCY_DIRECTORY_NAMES = ("node_modules", "bower_components", "site-packages", "vendor")
# A build cache, such as Cargo's `target`, has this file.
CACHE_MARKER_NAME = "CACHEDIR.TAG"
VENV_MARKER_NAME = "pyvenv.cfg"
# Any other entry of a virtual environment may be the agent's work.
VENV_ENTRY_NAMES = ("bin", "lib", "lib32", "lib64", "include", "share", VENV_MARKER_NAME)
# Files that editors, file managers and tools create must not change a run key. Changing this
# pattern changes run keys.
CLUTTER_NAME = re.compile(
    r"\.venv|__pycache__|\.ipynb_checkpoints|\.\w+_cache"
    r"|\.DS_Store|\.directory|Thumbs\.db|\.idea|\.[_#~].*|\..*\.sw[a-p]"
)
