import json

from skillbench.workflow.outputs import compute_fingerprint
from support.plans import create_test_plan


def test_fingerprint_depends_on_evals_but_not_on_sibling_files(write_files):
    def compute_evals_fingerprint(expected_output):
        entry = {"prompt": "Tidy it.", "expected_output": expected_output}
        write_files({"evals.json": json.dumps([entry])})
        plan = create_test_plan({"skill": "house-style", "tasks": "evals.json"})
        return compute_fingerprint(plan, [])

    write_files({"house-style/SKILL.md": "---\nname: house-style\n---\nWrite dates day first.\n"})
    original_fingerprint = compute_evals_fingerprint("Tidy.")
    write_files({"verdict.txt": "helps"})
    assert compute_evals_fingerprint("Tidy.") == original_fingerprint
    assert compute_evals_fingerprint("Neat.") != original_fingerprint
