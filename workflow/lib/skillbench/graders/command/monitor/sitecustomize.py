"""Load the monitor in an interpreter that has no `.pth` file for it, such as one made by `uvx`."""

import os
import sys

if sys.version_info >= (3, 7) and "TEST_MONITOR_EVENTS" in os.environ:
    import runpy

    __import__("_test_monitor")
    # This file hides the interpreter's own `sitecustomize`, if it has one.
    for directory in sys.path:
        path = os.path.join(directory, "sitecustomize.py")
        if os.path.isfile(path) and not os.path.samefile(path, __file__):
            runpy.run_path(path, run_name="sitecustomize")
            break
