"""The answer that `compare` prints has one interval, which agrees with the verdict."""

import numpy as np

from skillbench.cli.main import main


def compare_random_scores(tmp_path, capsys, ranges, max_score):
    rng = np.random.default_rng(0)
    rows = [
        f"t{task},{arm},{rep},{rng.integers(low, high + 1)}"
        for task in range(6)
        for arm, (low, high) in zip("ab", ranges, strict=True)
        for rep in range(3)
    ]
    path = tmp_path / "runs.csv"
    path.write_text("\n".join(["task,condition,rep,score", *rows]))
    main(["compare", "--table", str(path), "--a", "a", "--b", "b", "--scale", "0", max_score])
    return capsys.readouterr().out


def test_clear_gain_has_one_interval_above_zero(tmp_path, capsys):
    output = compare_random_scores(tmp_path, capsys, [(8, 10), (10, 13)], "14")
    assert "B helps on these 6 tasks" in output
    assert output.count("a gain of") == 1
    assert "a loss of" not in output


def test_nearly_equal_scores_are_called_near_tie(tmp_path, capsys):
    assert "near tie" in compare_random_scores(tmp_path, capsys, [(78, 82), (78, 82)], "100")
