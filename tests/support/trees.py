"""Create seeded random file trees, and describe a tree independently of skillbench."""

import os
import random
import subprocess
from pathlib import Path

NAME_PARTS = (
    *(b"a", b"src", b".git", b"__pycache__", b".venv", b"-rf", b"two words", b"line\nbreak"),
    *(b"\xff\xfe", "caf\u00e9".encode(), "a\u202fb\u00a0c".encode(), b"x" * 240, b"*?[", b"\\"),
)
FILE_MODES = (0o644, 0o600, 0o755, 0o400, 0o444, 0o4755, 0o666)
DIRECTORY_MODES = (0o755, 0o700, 0o555, 0o1777, 0o2775)
# One record for each entry under the working directory, and the content of each file.
DESCRIBE_COMMAND = (
    r"find . -mindepth 1 \( -type d -printf '%p d %m %T@\0' -o -printf '%p %y %m %T@ %s %n %l\0' \)"
    " | LC_ALL=C sort -z; find . -type f -print0 | LC_ALL=C sort -z | xargs -0r sha256sum"
)


def create_random_tree(root, seed, entry_count=40):
    """Add entries of every type to the directory `root`, with random modes and times."""
    rng = random.Random(seed)
    directories, files, paths = [root], [], []
    for index in range(entry_count):
        path = rng.choice(directories) / os.fsdecode(rng.choice(NAME_PARTS))
        if os.path.lexists(path):
            path = path.with_name(f"{path.name}{index}")
        kind = rng.choice(["file", "file", "directory", "directory", "link", "hard link", "fifo"])
        if kind == "directory" and len(path.relative_to(root).parts) < 5:
            path.mkdir()
            directories.append(path)
        elif kind == "link":
            path.symlink_to(rng.choice(["/etc/passwd", "../..", "missing", "./a//b/", path.name]))
        elif kind == "hard link" and files:
            path.hardlink_to(rng.choice(files))
        elif kind == "fifo":
            os.mkfifo(path)
        else:
            path.write_bytes(rng.randbytes(rng.choice([0, 1, 700, 5000])))
            files.append(path)
        paths.append(path)
    for path in reversed(paths):
        if not path.is_symlink():
            path.chmod(rng.choice(DIRECTORY_MODES if path.is_dir() else FILE_MODES))
        time_ns = rng.randrange(2 * 10**18)
        os.utime(path, ns=(time_ns, time_ns), follow_symlinks=False)


def describe_tree(root: Path) -> bytes:
    return subprocess.run(
        ["bash", "-c", DESCRIBE_COMMAND], cwd=root, capture_output=True, check=True
    ).stdout
