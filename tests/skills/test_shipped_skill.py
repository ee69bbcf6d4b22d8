import os
import re
import subprocess
import sys

import pytest

from skillbench.paths import SHIPPED_DIRECTORY

SKILL_TEXT = (SHIPPED_DIRECTORY / "data/skills/pymc-modeling/SKILL.md").read_text()
SNIPPETS = re.findall(r"^```python\n(.*?)^```", SKILL_TEXT, re.DOTALL | re.MULTILINE)

# This code runs after the snippets, with their variables in scope.
ASSERTION_CODE = """
import re, sys

assert worst(az.rhat(idata), max) < 1.05
assert low < 0.5 * 100 / rain_mm.std() < high
assert forecast.predictions["harvest"].shape == (4, 1000, 2)
assert {"log_likelihood", "posterior_predictive"} < set(az.from_netcdf("fit.nc").children)

for example in (correlated, graded, contaminated, smooth, capped):
    density = example.compile_logp(mode="FAST_COMPILE")(example.initial_point())
    assert np.isfinite(density)

text_without_old_names = re.sub(r"^\\| `.*?` \\|", "", sys.stdin.read(), flags=re.MULTILINE)
for name in re.findall(r"\\b(?:pm|az)(?:\\.\\w+)+", text_without_old_names):
    eval(name)
"""
SAMPLING_CODE = """
for example in (correlated, graded, contaminated, smooth, capped):
    trace = pm.sample(chains=2, target_accept=0.9, model=example, random_seed=1)
    assert worst(az.rhat(trace, var_names=[v.name for v in example.free_RVs]), max) < 1.05
"""


def run_snippets(directory, appended_code):
    (directory / "snippets.py").write_text("\n".join([*SNIPPETS, appended_code]))
    result = subprocess.run(
        [sys.executable, "-W", "error::FutureWarning:__main__", "snippets.py"],
        cwd=directory,
        input=SKILL_TEXT,
        # These fits are so small that optimising their code takes longer than running it.
        env=os.environ | {"MPLBACKEND": "Agg", "NUMBA_OPT": "0", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr


def test_every_code_block_is_valid_python():
    assert len(SNIPPETS) == SKILL_TEXT.count("```") / 2
    for snippet in SNIPPETS:
        compile(snippet, "SKILL.md", "exec")


@pytest.mark.slow
def test_every_snippet_runs_and_every_api_name_exists(tmp_path):
    run_snippets(tmp_path, ASSERTION_CODE)
    assert (tmp_path / "check.png").stat().st_size > 0


@pytest.mark.slow
def test_every_example_model_samples(tmp_path):
    run_snippets(tmp_path, SAMPLING_CODE)
