import json

import pytest

from skillbench.cli.main import main

EVALKIT_KEYS = {
    *("n_tasks", "rate_a", "rate_b", "delta", "mcnemar", "bootstrap", "per_seed"),
    *("seed_mean_delta", "seed_sd_delta", "notes", "refused", "refuse_reason"),
}


@pytest.fixture
def write_inputs(tmp_path):
    """A function that writes each keyword's value (JSON or raw text) and returns its flags."""

    def write_files(**contents):
        flags = []
        for name, content in contents.items():
            path = tmp_path / f"{name}.json"
            path.write_text(content if isinstance(content, str) else json.dumps(content))
            flags += [f"--{name}", str(path)]
        return flags

    return write_files


@pytest.fixture
def run_compare(capsys):
    """A function that runs `compare --json`, checks the exit code and returns the result."""

    def run_command(*flags, exit_code=0):
        assert main(["compare", "--json", *map(str, flags)]) == exit_code
        stdout, stderr = capsys.readouterr()
        assert len(stderr.splitlines()) == (1 if exit_code else 0)
        result = json.loads(stdout)
        assert result.keys() >= EVALKIT_KEYS
        assert result["refused"] == (exit_code == 2)
        return result

    return run_command
