"""The locations of the package and of the files that ship with it."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parent
# A wheel bundles the shipped files inside the package. A checkout has them at its root.
SHIPPED_DIRECTORY = (
    PACKAGE_DIRECTORY / "bundle"
    if (PACKAGE_DIRECTORY / "bundle").is_dir()
    else PACKAGE_DIRECTORY.parents[2]
)
