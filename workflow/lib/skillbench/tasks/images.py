"""A task's built image: plain directories in the cache, which need no container engine to run."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from skillbench.errors import UserError
from skillbench.records import FrozenModel
from skillbench.tasks.task import ImageDefinition

MANIFEST_FILE = "image.json"
ROOT_LAYER_NAME = "root"
SKILLS_LAYER_NAME = "skills"
# Package managers write to these directories, and to the following ones in a home directory.
SYSTEM_DIRECTORY_NAMES = ("bin", "etc", "lib", "lib64", "opt", "sbin", "usr", "var")
HOME_PACKAGE_DIRECTORY_NAMES = (".cache", ".cargo", ".gradle", ".local", ".m2", ".npm", ".rustup")


@dataclass(frozen=True)
class User:
    """An account in an image."""

    name: str
    user_id: int
    group_id: int
    home: str


class ImageManifest(FrozenModel):
    """`image.json`: the configuration of a built image."""

    image_id: str
    default_user: str
    working_directory: str
    variables: dict[str, str]
    passwd_text: str
    group_text: str
    site_directories: tuple[str, ...]
    """The package directories of the image's Python installations."""
    index_hosts: tuple[str, ...] = ()
    """The hosts from which the image's own package managers install."""

    def get_user(self, requested_user: str | None) -> User:
        """Return the account for `requested_user`, as `name`, `id` or either with `:group`.

        None selects the image's user. Raise `UserError` for a name that the image lacks.
        """
        user, _, group = (requested_user or self.default_user or "0").partition(":")
        accounts = [line.split(":") for line in self.passwd_text.splitlines()]
        accounts.append(["root", "x", "0", "0", "", "/root"])
        if user.isdigit():
            accounts.append([user, "x", user, "0", "", "/"])
        account = next((row for row in accounts if len(row) > 5 and user in (row[0], row[2])), None)
        groups = (line.split(":") for line in self.group_text.splitlines())
        group_id = next((row[2] for row in groups if len(row) > 2 and row[0] == group), group)
        if account is None or not (group_id or account[3]).isdigit():
            raise UserError(f'its image has no user "{requested_user or self.default_user}".')
        return User(account[0], int(account[2]), int(group_id or account[3]), account[5])

    def is_package_path(self, name: str) -> bool:
        """Return whether the path `name`, relative to the root, is where packages are installed."""
        path = PurePosixPath("/", name)
        homes = {
            "/root",
            *(row.split(":")[-2] for row in self.passwd_text.splitlines() if ":" in row),
        }
        if any(
            ancestor.name in HOME_PACKAGE_DIRECTORY_NAMES and str(ancestor.parent) in homes
            for ancestor in (path, *path.parents)
        ):
            return True
        is_work = self.working_directory != "/" and path.is_relative_to(self.working_directory)
        return name.partition("/")[0] in SYSTEM_DIRECTORY_NAMES and not is_work


@dataclass(frozen=True)
class ImageDirectory:
    """The cache directory of one image, which is complete once its manifest exists."""

    path: Path

    @classmethod
    def from_definition(cls, definition: ImageDefinition, cache_directory: Path) -> ImageDirectory:
        """Return the directory of the image `definition` under `cache_directory`."""
        return cls(cache_directory / "images" / definition.key)

    @property
    def is_built(self) -> bool:
        return (self.path / MANIFEST_FILE).exists()

    @property
    def error_file(self) -> Path:
        """The one-line reason why the last build failed."""
        return self.path.with_suffix(".error")

    @property
    def log_file(self) -> Path:
        """The container engine's output."""
        return self.path.with_suffix(".log")

    def load_manifest(self) -> ImageManifest:
        """Return the image's manifest, or raise `UserError` with the reason why it is not built."""
        if self.is_built:
            return ImageManifest.model_validate_json((self.path / MANIFEST_FILE).read_bytes())
        if self.error_file.exists():
            raise UserError(self.error_file.read_text("utf-8"))
        raise UserError(f"{self.path}: the image is missing. Start the workflow again to build it.")

    def list_layers(self, *, has_skills: bool) -> list[Path]:
        """Return the image's layers, topmost first. Only `has_skills` adds its copies of skills."""
        root = self.path / ROOT_LAYER_NAME
        return [self.path / SKILLS_LAYER_NAME, root] if has_skills else [root]
