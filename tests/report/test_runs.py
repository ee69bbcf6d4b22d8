from pathlib import Path

from skillbench.analysis.verdict import analyze_scores
from skillbench.report.runs import RunCatalog
from skillbench.study.paths import StudyPaths
from support.scores import fabricate_scores


def test_run_has_faults_exactly_when_it_is_unsound():
    scores = fabricate_scores(rehearsal=True, seed=1)
    runs = RunCatalog(scores, analyze_scores(scores), StudyPaths(Path("nonexistent"))).runs
    assert [bool(run.faults) for run in runs] == [not run.scored_run.score.sound for run in runs]
