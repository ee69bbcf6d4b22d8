"""Grade the state that a run left by running the task's `tests/test.sh` on it."""
