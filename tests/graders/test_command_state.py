"""A task's tests see the exact state that the work left."""

import pytest

from support.trees import DESCRIBE_COMMAND, create_random_tree, describe_tree

GIT = "git -c user.name=a -c user.email=a@example.org"
INPUTS = {
    "data/old.txt": "old",
    "data/inbox/mail": "hello",
    "data/Shot 9.41\u202fAM.png": "picture",
}
# By case: the work, and a test that it passes in its own workspace.
RIGHT_ANSWERS = {
    "link": ("mkdir v2; echo v2 > v2/VERSION; ln -s v2 current", "grep -qx v2 current/VERSION"),
    "packed repository": (
        f"git init -q; {GIT} commit -q --allow-empty -m one; git gc -q",
        "git log",
    ),
    "empty repository": ("git init -q", "git rev-parse --git-dir"),
    "virtual environment": ("python -m venv --without-pip .venv", ".venv/bin/python -c pass"),
    "empty directory": ("mkdir logs", "test -d logs"),
    "emptied directory": ("rm data/inbox/*", 'test -d data/inbox && test -z "$(ls data/inbox)"'),
    "renamed inputs": ("mv data archive", "test ! -e data && test -f archive/old.txt"),
    "mode of new file": ("touch key; chmod 600 key", 'test "$(stat -c %a key)" = 600'),
    "mode of input": ("chmod 600 data/old.txt", 'test "$(stat -c %a data/old.txt)" = 600'),
    "unreadable entries": (
        "mkdir d; echo x > d/f; chmod 0 d/f d",
        'test "$(stat -c %a d)" = 0 && chmod 700 d && chmod 600 d/f && grep x d/f',
    ),
    "times": ("touch source.in; sleep 0.02; touch build.out", "test build.out -nt source.in"),
    "time of input": ("touch -d 2001-02-03 data/old.txt", "date -r data/old.txt | grep 2001"),
    "hard link": ("echo x > a; ln a b", "test a -ef b"),
    "hard link to input": ("ln data/old.txt a", "test a -ef data/old.txt && grep old a"),
    "socket": ("""python -c "import socket; socket.socket(1).bind('s')" """, "test -S s"),
    "narrow space in input": ("ls data | wc -l > count", "cat count data/Shot*AM.png"),
    "no-break space": ("touch 'Rapport\u00a0final.txt'", "test -f 'Rapport\u00a0final.txt'"),
    "cache directory": ("mkdir __pycache__; touch __pycache__/a", "test -f __pycache__/a"),
}


@pytest.mark.parametrize(("work", "test_script"), RIGHT_ANSWERS.values(), ids=RIGHT_ANSWERS)
def test_right_answer_scores_1(create_driver, work, test_script):
    assert create_driver(test_script, work, INPUTS).grade_work(work).quality == 1


@pytest.mark.slow
@pytest.mark.ci
def test_work_beside_6000_dependency_files_scores_1(create_driver):
    work = "mkdir -p vendor src/a/b/c; (cd vendor; seq 6000 | xargs touch); echo x > src/a/b/c/m.js"
    driver = create_driver("grep x src/a/b/c/m.js && test $(ls vendor | wc -l) = 6000")
    assert driver.grade_work(work).quality == 1


def test_state_past_size_limit_gives_unknown_score(create_driver):
    score = create_driver("test -f disk.img").grade_work("truncate -s 3500M disk.img")
    assert (score.sound, score.bounds) == (None, {"quality": (0, 1)})
    assert "disk.img was not kept" in score.unchecked[0]


def test_edited_tests_regrade_stored_state(create_driver):
    submission = create_driver("test -f link").do_work("ln -s missing link")
    rewards = [
        create_driver(test_script).measure_submission(submission).values["reward"]
        for test_script in ("test -f link", "test -L link")
    ]
    assert rewards == [0, 1]


@pytest.mark.parametrize("sandbox_name", ["bubblewrap", "none"])
@pytest.mark.parametrize("seed", range(4))
def test_tests_see_random_tree_exactly(create_driver, tmp_path, seed, sandbox_name):
    test_script = f"cmp <({DESCRIBE_COMMAND}) /tests/expected"
    descriptions = []

    def add_tree(workspace):
        create_random_tree(workspace, seed)
        descriptions.append(describe_tree(workspace))

    submission = create_driver(test_script).do_work("rm data/in.txt", edit_workspace=add_tree)
    (tmp_path / "task/tests/expected").write_bytes(descriptions[0])
    values = (
        create_driver(test_script, sandbox_name=sandbox_name).measure_submission(submission).values
    )
    assert values["reward"] == 1, values["output"]
