"""Scripts that run in the sandbox. They import nothing from the rest of skillbench.

`diagnose` runs in the harness's environment. `replay` runs in the agent's, which may have PyMC 5.
"""
