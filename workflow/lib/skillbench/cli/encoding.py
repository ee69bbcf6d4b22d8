"""Make file names and text files work under a locale whose encoding is ASCII."""

import os
import sys


def restart_in_utf8_mode_if_ascii() -> None:
    """Replace this process with the same command in UTF-8 mode, if the locale's encoding is ASCII.

    Python cannot otherwise open a file with another character in its name. Output stays ASCII.
    """
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        variables = {"PYTHONIOENCODING": "ascii:replace", **os.environ, "PYTHONUTF8": "1"}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], variables)
