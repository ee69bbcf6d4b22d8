"""Convert between directory trees and tar members, keeping every property that a test can read.

`TarFile.add` and `TarFile.extractall` are not used: they round times to floats, omit sockets and
extended attributes, and their safe filters reject absolute symbolic links.
"""

import os
import shutil
import stat
import tarfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from pathlib import Path, PurePosixPath
from typing import IO

from skillbench.errors import UserError

ROOT_NAME = "."
ATTRIBUTE_PREFIX = "SCHILY.xattr."
# Tar has no type for a socket, so one is stored as a FIFO with this header.
SOCKET_HEADER = "SKILLBENCH.socket"
# Of overlayfs's attributes, only this one means the same in another mount.
OPAQUE_ATTRIBUTE = "user.overlay.opaque"
MEMBER_TYPES = {
    stat.S_IFREG: tarfile.REGTYPE,
    stat.S_IFDIR: tarfile.DIRTYPE,
    stat.S_IFLNK: tarfile.SYMTYPE,
    stat.S_IFIFO: tarfile.FIFOTYPE,
    stat.S_IFSOCK: tarfile.FIFOTYPE,
    # An overlay records a deletion as the character device 0/0, a whiteout.
    stat.S_IFCHR: tarfile.CHRTYPE,
}


def iterate_members(
    root: Path, is_included: Callable[[str], bool] = lambda name: True
) -> Iterator[tuple[tarfile.TarInfo, Path]]:
    """Yield a tar member and the path for `root` and each entry under it, breadth first.

    Symbolic links are not followed. An entry whose relative name fails `is_included` is omitted
    with its contents. A path is readable until the next one is yielded, whatever its mode.
    """
    names_by_inode: dict[tuple[int, int], str] = {}
    pending_names = deque([ROOT_NAME])
    with ExitStack() as directory_modes:
        while pending_names:
            name = pending_names.popleft()
            path = root / name
            status = path.lstat()
            if stat.S_IFMT(status.st_mode) not in MEMBER_TYPES:
                continue
            with ExitStack() as file_mode:
                is_directory = stat.S_ISDIR(status.st_mode)
                mode_stack = directory_modes if is_directory else file_mode
                mode_stack.enter_context(_grant_read_permission(path, status.st_mode))
                member = _create_member(name, path, status)
                if member.isreg() and status.st_nlink > 1:
                    first_name = names_by_inode.setdefault((status.st_dev, status.st_ino), name)
                    if first_name != name:
                        member.type, member.linkname, member.size = tarfile.LNKTYPE, first_name, 0
                yield member, path
            if is_directory:
                prefix = "" if name == ROOT_NAME else f"{name}/"
                child_names = sorted(prefix + child.name for child in path.iterdir())
                pending_names.extend(filter(is_included, child_names))


def extract_members(
    members: Iterable[tarfile.TarInfo],
    open_content: Callable[[tarfile.TarInfo], IO[bytes]],
    output_directory: Path,
) -> None:
    """Create `members`, whose parents must precede them, in the empty `output_directory`.

    `open_content` opens the content of a regular file, or of a hard link whose target is not among
    `members`. Devices other than whiteouts are skipped, and owners are ignored. Raise `UserError`
    for a member that would be written through a link or outside `output_directory`.
    """
    directories: dict[PurePosixPath, tarfile.TarInfo | None] = {PurePosixPath(): None}
    file_names = set()
    for member in members:
        name = PurePosixPath(member.name)
        path = output_directory / name
        if name.parent not in directories or name.name == "..":
            raise UserError(f"The archive member {member.name!r} is outside its directories.")
        if member.isdir():
            if name not in directories:
                path.mkdir(0o700)
            directories[name] = member
            continue
        if member.islnk() and PurePosixPath(member.linkname) in file_names:
            path.hardlink_to(output_directory / member.linkname)
            continue
        if member.isreg() or member.islnk():
            with open_content(member) as source, path.open("xb") as destination:
                shutil.copyfileobj(source, destination)
            file_names.add(name)
        elif member.issym():
            path.symlink_to(member.linkname)
        elif SOCKET_HEADER in member.pax_headers:
            os.mknod(path, stat.S_IFSOCK)
        elif member.isfifo():
            os.mkfifo(path)
        elif is_whiteout(member):
            os.mknod(path, stat.S_IFCHR, 0)
        else:
            continue
        _apply_metadata(member, path)
    # Last, because creating an entry needs write permission and changes the directory's time.
    for name, directory_member in reversed(directories.items()):
        if directory_member:
            _apply_metadata(directory_member, output_directory / name)


def open_member(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    """Open the content of `member`, a regular file or a hard link in `archive`."""
    content = archive.extractfile(member)
    assert content
    return content


def is_whiteout(member: tarfile.TarInfo) -> bool:
    """Return whether `member` records that an entry of a lower overlay layer was deleted."""
    return member.ischr() and (member.devmajor, member.devminor) == (0, 0)


@contextmanager
def _grant_read_permission(path: Path, mode: int) -> Iterator[None]:
    """Let the owner read the file or directory `path` within the block, then restore `mode`."""
    required_bits = {stat.S_IFDIR: 0o500, stat.S_IFREG: 0o400}.get(stat.S_IFMT(mode), 0)
    if mode & required_bits == required_bits:
        yield
        return
    path.chmod(mode | required_bits)
    try:
        yield
    finally:
        path.chmod(mode)


def _create_member(name: str, path: Path, status: os.stat_result) -> tarfile.TarInfo:
    """Return the tar member called `name` for `path`, whose `lstat` result is `status`."""
    member = tarfile.TarInfo(name)
    member.type = MEMBER_TYPES[stat.S_IFMT(status.st_mode)]
    member.mode = stat.S_IMODE(status.st_mode)
    headers = {"mtime": f"{Decimal(status.st_mtime_ns).scaleb(-9):f}"}
    if member.isreg():
        member.size = status.st_size
    elif member.issym():
        # Not `Path.readlink`, which normalizes the target.
        member.linkname = os.readlink(path)  # noqa: PTH115
    elif member.ischr():
        member.devmajor, member.devminor = os.major(status.st_rdev), os.minor(status.st_rdev)
    elif stat.S_ISSOCK(status.st_mode):
        headers[SOCKET_HEADER] = "1"
    if (member.isreg() or member.isdir()) and hasattr(os, "listxattr"):
        for attribute in filter(_is_portable_attribute, os.listxattr(path)):
            headers[ATTRIBUTE_PREFIX + attribute] = os.fsdecode(os.getxattr(path, attribute))
    member.pax_headers = headers
    return member


def _apply_metadata(member: tarfile.TarInfo, path: Path) -> None:
    """Give `path` the extended attributes, the mode and the modification time of `member`."""
    for header, value in member.pax_headers.items():
        attribute = header.removeprefix(ATTRIBUTE_PREFIX)
        if attribute != header and _is_portable_attribute(attribute):
            os.setxattr(path, attribute, os.fsencode(value), follow_symlinks=False)
    if not member.issym():
        path.chmod(member.mode)
    time_ns = int(Decimal(member.pax_headers.get("mtime", member.mtime)).scaleb(9))
    os.utime(path, ns=(time_ns, time_ns), follow_symlinks=False)


def _is_portable_attribute(name: str) -> bool:
    """Return whether the extended attribute `name` is a user's, or marks an opaque directory."""
    if name.startswith("user.overlay."):
        return name == OPAQUE_ATTRIBUTE
    return name.startswith("user.")
