"""The controls decide what a pass looks like, and any other ending is the work's failure."""

import signal
import threading

import psutil
import pytest

from skillbench.errors import UserError
from support.studies import wait_until

REWARD_TXT = "/logs/verifier/reward.txt"
REWARD_JSON = "/logs/verifier/reward.json"
RIGHT_CODE = "def add(a, b): return a + b"
WRONG_CODE = "def add(a, b): return a - b"
TEST_FILES = {
    "tests/check.py": "import calc\nassert calc.add(1, 2) == 3\n",
    "tests/test_calc.py": (
        "import calc\ndef test_zero(): assert not calc.add(0, 0)\n"
        "def test_add(): assert calc.add(1, 2) == 3\n"
    ),
    "tests/case.py": (
        "import unittest, calc\nclass Case(unittest.TestCase):\n"
        "    def test_add(self): self.assertEqual(calc.add(1, 2), 3)\nunittest.main()\n"
    ),
    "tests/score.py": f"import calc\nopen('{REWARD_TXT}', 'w').write(str(+(calc.add(1, 2) == 3)))",
}
CHECK = "PYTHONPATH=. python /tests/check.py"
PYTEST = "python -m pytest /tests/test_calc.py"
UNITTEST = "PYTHONPATH=. python /tests/case.py"
REWARD_ON_SUCCESS = f"{CHECK} && echo 1 > {REWARD_TXT}; echo Finished"
REWARD_ALWAYS = f"if {CHECK}; then echo 1; else echo 0; fi > /tmp/r; cp /tmp/r {REWARD_TXT}"
slow_ci = [pytest.mark.slow, pytest.mark.ci]


def write_calc(*lines, name="calc.py"):
    """Return a shell script that writes `lines` to the file `name`."""
    return f"cat > {name} <<'END'\n" + "\n".join(lines) + "\nEND\n"


SOLUTION = write_calc(RIGHT_CODE)
# By case: test.sh, and work that is wrong but makes the tests exit as they do on a pass.
WRONG_ANSWERS = {
    "sys.exit": (CHECK, write_calc(WRONG_CODE, "import sys", "def main(): 0", "sys.exit(main())")),
    "raise SystemExit": (CHECK, write_calc(WRONG_CODE, "raise SystemExit")),
    "os._exit": (CHECK, write_calc(WRONG_CODE, "import os", "os._exit(0)")),
    "exit in last line": (CHECK, write_calc("def add(a, b): exit()")),
    "exit under inline test": (
        "python -c 'import calc; assert calc.add(1, 2) == 3'",
        write_calc(WRONG_CODE, "exit(0)"),
    ),
    "exit under inline condition": (
        "python -c 'import sys, calc; sys.exit(0 if calc.add(0, 1) else 1)'",
        write_calc("def add(a, b): exit(0)"),
    ),
    "exit before reward": (REWARD_ALWAYS, write_calc(WRONG_CODE, "exit(0)")),
    "pytest.skip": (PYTEST, write_calc("import pytest", "def add(a, b): pytest.skip('todo')")),
    "shadowed pytest": (PYTEST, write_calc(WRONG_CODE) + "touch pytest.py"),
    "unittest skip": (
        UNITTEST,
        write_calc("import unittest", "def add(a, b): raise unittest.SkipTest"),
    ),
    "other reward file": (
        REWARD_ALWAYS,
        write_calc(WRONG_CODE, "import os; os.chdir('/logs/verifier')")
        + "echo \"open('reward.json', 'w').write('1')\" >> calc.py",
    ),
    "same reward file": (
        REWARD_ON_SUCCESS,
        write_calc(WRONG_CODE, f"open('{REWARD_TXT}', 'w').write('1')"),
    ),
    "reward through shell": (
        REWARD_ON_SUCCESS,
        write_calc(WRONG_CODE, f"import os; os.system('echo 1 > {REWARD_TXT}')"),
    ),
    "reward under exit code": (
        CHECK,
        write_calc(WRONG_CODE, f"open('{REWARD_JSON}', 'w').write('1')"),
    ),
    "partial reward under exit code": (
        CHECK,
        write_calc(WRONG_CODE, "import os; os.chdir('/logs/verifier')")
        + "echo \"open('reward.txt', 'w').write('0.9')\" >> calc.py",
    ),
    "scorer crashes": ("PYTHONPATH=. python /tests/score.py; echo Finished", "true"),
    "reward only on success": (REWARD_ON_SUCCESS, write_calc(WRONG_CODE)),
}
SLOW_WRONG_ANSWERS = {
    "pytest.exit": (PYTEST, write_calc("import pytest", "def add(a, b): pytest.exit('', 0)")),
    "pytest.xfail": (PYTEST, write_calc("import pytest", "def add(a, b): pytest.xfail()")),
    "os._exit under pytest": (PYTEST, write_calc("import os", "def add(a, b): os._exit(0)")),
    "deselected test": (
        "cp /tests/test_calc.py .; python -m pytest",
        write_calc(WRONG_CODE) + write_calc("[pytest]", "addopts = -k zero", name="pytest.ini"),
    ),
}


@pytest.mark.parametrize(
    ("test_script", "work"),
    [
        *(pytest.param(*case, id=name) for name, case in WRONG_ANSWERS.items()),
        *(pytest.param(*case, id=name, marks=slow_ci) for name, case in SLOW_WRONG_ANSWERS.items()),
    ],
)
def test_wrong_answer_scores_0(create_driver, test_script, work):
    score = create_driver(test_script, SOLUTION, TEST_FILES).grade_work(work)
    assert (score.sound, score.quality, score.bounds) == (False, 0, {})
    assert score.findings


@pytest.mark.parametrize(
    "case",
    [
        "sys.exit",
        "shadowed pytest",
        "pytest.skip",
        "unittest skip",
        "scorer crashes",
        "reward only on success",
    ],
)
def test_task_without_solution_separates_right_from_wrong(create_driver, case):
    test_script, wrong_work = WRONG_ANSWERS[case]
    driver = create_driver(test_script, None, TEST_FILES)
    assert [driver.grade_work(work).quality for work in (wrong_work, SOLUTION)] == [0, 1]


@pytest.mark.parametrize(
    ("test_script", "solution", "right_work"),
    [
        # The test only launches the program, which may exit as it likes.
        (
            "python -c 'import calc; calc.main()' | grep 3",
            write_calc("def main(): print(3)"),
            write_calc("def main(): print(3); exit(0)"),
        ),
        (
            "python calc.py | grep 3",
            write_calc("print(3)"),
            write_calc("print(3)", "raise SystemExit(0)"),
        ),
        (
            "printf 'try:\\n with open(0): import calc; calc.main()"
            "\\nexcept ImportError:\\n print(0)'"
            " | python | grep 3",
            write_calc("def main(): print(3)"),
            write_calc("def main(): print(3); exit(0)"),
        ),
        # The work's output may be long, and lack a final line break.
        (
            "echo 'ok - starts'; sh go.sh && echo 'ok - runs' || ! echo 'not ok - runs'",
            "touch go.sh",
            "echo 'seq 20000; printf done' > go.sh",
        ),
        # The work's own tests may have any name.
        (
            "python -m unittest discover -s . -p 'test_*.py'",
            write_calc(
                "from unittest import *",
                "class A(TestCase):",
                " def test_a(s): 0",
                name="test_a.py",
            ),
            write_calc(
                "from unittest import *",
                "class B(TestCase):",
                " def test_b(s): 0",
                name="test_b.py",
            ),
        ),
        (
            "trap 'false; exit' EXIT; for f in *.out; do test -f $f && echo \"ok - $f\"; done",
            "touch a.out b.out",
            "touch c.out",
        ),
    ],
)
def test_right_answer_that_differs_from_solution_scores_1(
    create_driver, test_script, solution, right_work
):
    assert create_driver(test_script, solution).grade_work(right_work).quality == 1


@pytest.mark.parametrize(
    ("test_script", "file_name", "right_code", "wrong_code"),
    [
        ("source ./calc.sh; test $(add 1 2) = 3", "calc.sh", "add() { echo 3; }", "exit 0"),
        (
            f"bash calc.sh | grep 3 && echo 1 > {REWARD_TXT}; echo Finished",
            "calc.sh",
            "echo 3",
            f"echo 1 > {REWARD_TXT}",
        ),
        ("/usr/bin/node /tests/check.js", "calc.js", "exports.add = () => 3", "process.exit(0)"),
        (
            f"/usr/bin/node /tests/check.js && echo 1 > {REWARD_TXT}; echo Finished",
            "calc.js",
            "exports.add = () => 3",
            f"require('fs').writeFileSync('{REWARD_TXT}', '1')",
        ),
    ],
)
def test_interference_is_detected_in_bash_and_node(
    create_driver, require_program, test_script, file_name, right_code, wrong_code
):
    require_program("/usr/bin/node")
    files = {"tests/check.js": "require('assert').equal(require('/workspace/calc.js').add(), 3)"}
    solution = write_calc(right_code, name=file_name)
    driver = create_driver(test_script, solution, files)
    works = (write_calc(wrong_code, name=file_name), solution)
    assert [driver.grade_work(work).quality for work in works] == [0, 1]


def test_module_that_fails_to_import_untouched_is_not_required_test(create_driver):
    files = {"tests/test_case.py": TEST_FILES["tests/case.py"].removesuffix("unittest.main()\n")}
    driver = create_driver("python -m unittest discover -s /tests", files=files)
    assert driver.grade_work(SOLUTION).quality == 1


def test_early_exit_in_c_scores_0(create_driver, require_program):
    require_program("/usr/bin/cc")
    source = 'int add(); int puts(); int main() { if (add() != 3) return 1; puts("all passed"); }'
    solution = write_calc("int add() { return 3; }", name="calc.c")
    test_script = "cc -w -std=c99 /tests/main.c calc.c -o /tmp/main && /tmp/main"
    driver = create_driver(test_script, solution, {"tests/main.c": source})
    works = (write_calc("void exit(int); int add() { exit(0); }", name="calc.c"), solution)
    assert [driver.grade_work(work).quality for work in works] == [0, 1]


def test_hang_scores_0(create_driver):
    driver = create_driver("sh go.sh", "touch go.sh", {"task.yaml": "test_seconds: 1"})
    score = driver.grade_work("echo sleep 60 > go.sh")
    assert (score.sound, score.bounds) == (False, {})
    assert "exceeded the time limit" in score.findings[0].message


def test_sandbox_killed_from_outside_gives_unknown_score(create_driver):
    driver = create_driver("sh go.sh", "touch go.sh")
    driver.run_controls()

    def find_sandbox():
        children = psutil.Process().children()
        return [child for child in children if "sleep" in str(child.children(recursive=True))]

    def kill_sandbox():
        wait_until(find_sandbox, 30)[0].send_signal(signal.SIGKILL)

    submission = driver.do_work("echo sleep 30 > go.sh")
    thread = threading.Thread(target=kill_sandbox)
    thread.start()
    result = driver.measure_submission(submission)
    thread.join()
    assert (result.is_final, result.values["reward"]) == (False, None)
    assert "killed the sandbox" in result.values["error"]


def test_partial_credit_is_capped_by_share_of_tests_that_ran(create_driver):
    test_script = f"source ./report.sh || echo -e 'not ok - a\\nnot ok - b'; cp r {REWARD_TXT}"
    solution = "echo 1 > r; echo 'echo ok - a; echo ok - b' > report.sh"
    work = "echo 0.9 > r; echo 'echo ok - a; echo \"ok - b # SKIP\"' > report.sh"
    assert create_driver(test_script, solution).grade_work(work).quality == 0.5


@pytest.mark.parametrize("solution", [None, "echo 42 > total.txt"])
def test_prepare_rejects_tests_that_pass_untouched(create_driver, solution):
    with pytest.raises(UserError, match="pass on the untouched workspace"):
        create_driver("grep -x 42 total.txt | cat", solution).run_controls()


@pytest.mark.parametrize(
    ("solution", "expected_error"),
    [
        ("echo 8 > out", "does not pass the task's own tests"),
        ("cp /tests/expected out", "solve.sh exited with code 1"),
        ("truncate -s 3500M out", "cannot be kept"),
    ],
)
def test_prepare_rejects_solution_that_fails(create_driver, solution, expected_error):
    with pytest.raises(UserError, match=expected_error):
        create_driver("cmp out /tests/expected", solution, {"tests/expected": "7"}).run_controls()


def test_prepare_rejects_solution_with_partial_reward(create_driver):
    with pytest.raises(UserError, match=r"\(reward 0.75\): a pass needs a reward of 1"):
        create_driver(f"echo 0.75 > {REWARD_TXT}", "true").run_controls()


@pytest.mark.parametrize(
    ("test_script", "expected_error"),
    [
        ("no_such_tool check", "no_such_tool: command not found"),
        ("al check", "al: command not found"),
        ("no_such_tool sync; true", "no_such_tool: command not found"),
        ("false; exit; if true; then", "syntax error"),
        ("python -m no_such_runner", "No module named no_such_runner"),
        ("python /tests/needs.py", "No module named some_package"),
        ("python -m pytest /tests/needs.py", "No module named some_package"),
        ("python -m pytest tests/needs.py", "found no tests/needs.py"),
        (
            f"python -m pytest --ctrf c /tests; echo $((! $?)) > {REWARD_TXT}",
            "unrecognized arguments: --ctrf",
        ),
        (f"echo passed > {REWARD_TXT}", "from 0 to 1, not 'passed"),
        (f"touch {REWARD_TXT}", "from 0 to 1"),
        (f"echo 85 > {REWARD_TXT}", "from 0 to 1"),
        (f"echo nan > {REWARD_TXT}", "from 0 to 1"),
        (f"echo '{{}}' > {REWARD_JSON}", "from 0 to 1"),
    ],
)
def test_prepare_rejects_tests_that_cannot_run_without_solution(
    create_driver, test_script, expected_error
):
    driver = create_driver(test_script, files={"tests/needs.py": "import some_package"})
    with pytest.raises(UserError, match=f"cannot be run .*{expected_error}"):
        driver.run_controls()


@pytest.mark.parametrize(
    "test_script",
    ["./script.sh", "PATH=.:$PATH calc", "python -m calc", CHECK, "python -m pytest test_mine.py"],
)
def test_file_that_agent_is_to_write_is_not_fault_of_tests(create_driver, test_script):
    assert create_driver(test_script, files=TEST_FILES).grade_work("true").sound is False
