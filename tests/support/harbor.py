"""Harbor tasks for tests, on a base image made from this machine's own programs."""

import re
import shutil
import subprocess
from pathlib import Path

BASE_IMAGE = "localhost/skillbench-test-base"
PROGRAMS = (
    *("base64", "bash", "cat", "chmod", "chown", "cmp", "cp", "curl", "env", "find", "grep"),
    *("head", "id", "ln", "ls", "mkdir", "mv", "rm", "sh", "sha256sum", "sort", "touch", "wc"),
    *("echo", "xargs"),
)
SKILL_SENTENCE = "The house style is to write the word marmalade in every answer file."
SKILL_FILES = {
    "environment/skills/house-style/SKILL.md": (
        f"---\nname: house-style\ndescription: Use for answers.\n---\n{SKILL_SENTENCE}\n"
    ),
    "environment/skills/house-style/scripts/word.sh": f"# {SKILL_SENTENCE}\necho marmalade\n",
}
REWARD_SCRIPT = "if {}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt\n"


def create_task_files(name, *dockerfile_lines, settings="", files=()):
    """Return the files of a Harbor task whose answer is the word marmalade in /output/word."""
    dockerfile = [f"FROM {BASE_IMAGE}", "WORKDIR /app", *dockerfile_lines]
    task_files = {
        "instruction.md": "Write the house word to /output/word.",
        "task.toml": settings,
        "environment/Dockerfile": "\n".join(dockerfile) + "\n",
        "tests/test.sh": "# hidden-in-tests\n" + REWARD_SCRIPT.format("grep -q marm /output/word"),
        "solution/solve.sh": "# hidden-in-solution\nmkdir /output; echo marmalade > /output/word",
        **SKILL_FILES,
        **dict(files),
    }
    return {f"{name}/{path}": text for path, text in task_files.items() if text is not None}


def create_root_directory(root):
    """Create a minimal root file system with `PROGRAMS`, and the users root and dev."""
    paths = [shutil.which(name, path="/usr/bin:/bin") for name in PROGRAMS]
    libraries = subprocess.run(["ldd", *paths], capture_output=True, text=True, check=True).stdout
    copies = {f"bin/{name}": path for name, path in zip(PROGRAMS, paths, strict=True)}
    for library in map(Path, set(re.findall(r"\s(/\S+) \(", libraries))):
        copies[str(library)[1:]] = library
        if library.name == "libc.so.6":
            # Claude Code links to these.
            for name in ("librt.so.1", "libpthread.so.0", "libdl.so.2", "libm.so.6"):
                copies[str(library.with_name(name))[1:]] = library.with_name(name)
    for name, source in copies.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / name)
    for name in ("etc", "root", "home/dev", "usr/local"):
        (root / name).mkdir(parents=True, exist_ok=True)
    (root / "etc/passwd").write_text(
        "root:x:0:0::/root:/bin/sh\ndev:x:1234:99::/home/dev:/bin/sh\n"
    )


def import_base_image(directory):
    """Import `BASE_IMAGE` into a Podman store in `directory`, and return its settings file."""
    create_root_directory(directory / "root")
    subprocess.run(
        ["tar", "-C", directory / "root", "-cf", directory / "base.tar", "."], check=True
    )
    settings_file = directory / "storage.conf"
    settings_file.write_text(
        f'[storage]\ndriver = "vfs"\ngraphroot = "{directory}/graph"\nrunroot = "{directory}/run"\n'
    )
    subprocess.run(
        [
            "env",
            f"CONTAINERS_STORAGE_CONF={settings_file}",
            "podman",
            "import",
            "base.tar",
            BASE_IMAGE,
        ],
        cwd=directory,
        capture_output=True,
        check=True,
    )
    return settings_file
