"""Fabricate plausible, seeded `Scores` without running an agent or a sampler."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from skillbench.graders.posterior.grader import METRICS
from skillbench.graders.records import Diagnostics, Finding, Score
from skillbench.grading.scores import ArmSummary, Design, MissingRun, ScoredRun, Scores
from skillbench.store.records import Attempt, RunRecord, Tokens
from skillbench.study.arms import ArmPair

TASKS = ("T1_hierarchical", "T2_ordinal", "T3_stochastic_volatility", "T4_mixture", "T5_horseshoe")
MODEL = "claude-sonnet-4-6"
START_TIME = datetime(2026, 3, 2, 9, tzinfo=UTC)
LEAK_FINDING = Finding(
    kind="data", check="leak", label="leaked outcome", message="`y` is among its own predictors."
)
SHORTFALLS_BY_FAULT = {
    "divergent": {"convergence not shown": "160 of 4,000 draws diverged."},
    "timeout": {"no usable posterior": "There is no results.nc."},
}


def fabricate_scores(
    tasks=5,
    arms=("no_skill", "with_skill"),
    reps=3,
    effect=0.5,
    *,
    baseline=0.4,
    rehearsal=False,
    missing=(),
    native=(),
    completed_reps=None,
    seed=0,
    **design,
):
    """Return the scores of a study whose first arm is the control of the others.

    `tasks` is a count or a list of ids. A control run is sound with probability `baseline`, to
    which `effect` (a number, or a dict by arm) is added. `missing` lists (task, arm, rep) tuples.
    Other keywords go to `Design`: `metrics=(UNIT_QUALITY_METRIC,)` gives a non-PyMC study.
    """
    if isinstance(tasks, int):
        tasks = [
            TASKS[index] if index < len(TASKS) else f"T{index + 1}_made_up"
            for index in range(tasks)
        ]
    effects = effect if isinstance(effect, dict) else dict.fromkeys(arms[1:], effect)
    probabilities = {arm: baseline + effects.get(arm, 0) for arm in arms}
    completed_reps = reps if completed_reps is None else completed_reps
    rng = np.random.default_rng(seed)
    cells = [(task, arm, rep) for rep in range(completed_reps) for task in tasks for arm in arms]
    runs = [
        _fabricate_run(rng, *cell, probabilities[cell[1]], rehearsal, cell[1] in native, run_index)
        for run_index, cell in enumerate(cells)
    ]
    runs = [run for run, cell in zip(runs, cells, strict=True) if cell not in missing]
    if design.get("metrics", METRICS) != METRICS:
        runs = [
            run.model_copy(update={"score": _convert_to_unit_quality(run.score)}) for run in runs
        ]
    design_defaults = {
        "rehearsal": rehearsal,
        "tasks": {task: task.partition("_")[2].replace("_", " ") or task for task in tasks},
        "arms": [
            ArmSummary(
                name=arm,
                description="no skill" if arm == arms[0] else "pymc-modeling",
                skill_names=() if arm == arms[0] else ("pymc-modeling",),
                model=MODEL,
                native=arm in native,
                skill_sha256=None if arm == arms[0] else "5" * 64,
                planted_sound=probabilities[arm] if rehearsal else None,
            )
            for arm in arms
        ],
        "pairs": [ArmPair(control=arms[0], arm=arm) for arm in arms[1:]],
        "reps": reps,
        "metrics": METRICS,
        "judge_model": "claude-haiku-4-5",
    }
    return Scores(
        design=Design(**design_defaults | design),
        instrument="judge",
        blocks=completed_reps,
        runs=runs,
        missing=[MissingRun(task=task, arm=arm, rep=rep) for task, arm, rep in missing],
        spent_usd=sum(run.run.attempt.cost_usd for run in runs),
    )


def edit_scores(scores, predicate=lambda record: True, **changes):
    """Copy `scores`, applying `changes` to each run whose `RunRecord` satisfies `predicate`.

    Each keyword sets the field of that name in `ScoredRun`, `Score`, `RunRecord` or `Attempt`.
    """

    def copy_record(record, **nested_records):
        matching_changes = {
            name: value for name, value in changes.items() if name in type(record).model_fields
        }
        unused_fields.difference_update(matching_changes)
        return record.model_copy(update=matching_changes | nested_records)

    unused_fields = set(changes)
    runs = tuple(
        copy_record(
            run,
            score=copy_record(run.score),
            run=copy_record(run.run, attempt=copy_record(run.run.attempt)),
        )
        if predicate(run.run)
        else run
        for run in scores.runs
    )
    assert not unused_fields, f"no matching run has the fields {unused_fields}"
    return scores.model_copy(update={"runs": runs})


def _fabricate_run(rng, task, arm, rep, sound_probability, rehearsal, native, run_index):
    sound = bool(rng.random() < sound_probability)
    fault = None if sound else rng.choice(["leak", "divergent", "timeout"], p=[0.45, 0.4, 0.15])
    key = rng.bytes(10).hex()
    cost_usd = round(rng.lognormal(-0.7, 0.3), 4)
    attempt = Attempt(
        rehearsal=rehearsal,
        outcome="timeout" if fault == "timeout" else "completed",
        reason="Ran past 600 s." if fault == "timeout" else "",
        started=START_TIME + timedelta(seconds=10 * run_index),
        cost_usd=cost_usd,
        standalone_cost_usd=cost_usd,
        tokens=Tokens(input=40, output=int(rng.integers(3000, 9000)), cache_read=90_000),
        first_turn_tokens=9000,
        turns=int(rng.integers(4, 12)),
        tries=int(rng.integers(1, 3)),
        wall_seconds=600 if fault == "timeout" else round(rng.uniform(120, 380), 1),
        tool_calls={"Bash": 3, "Write": 1},
        skills_loaded=("pymc-modeling",) if native and rng.random() < 0.7 else (),
        python_errors=("KeyError: 'hdi_3%'",) if rng.random() < 0.3 else (),
        models=(MODEL,),
        endpoint="http://127.0.0.1" if rehearsal else "https://api.anthropic.com",
        versions={"claude-code": "2.1.0", "pymc": "6.5.1"},
        sandboxed=True,
        rehearsed_sound=sound if rehearsal else None,
    )
    record = RunRecord(
        rehearsal=rehearsal,
        task=task,
        arm=arm,
        rep=rep,
        key=key,
        directory=Path("attempts", key),
        attempt=attempt,
    )
    return ScoredRun(run=record, score=_fabricate_score(rng, fault))


def compute_metrics(criteria):
    """Return the PyMC grader's metrics for `criteria`, a dict of points by criterion."""
    total = sum(criteria.values())
    produced = criteria["model_produced"]
    total_without_style = total - criteria["best_practices"]
    summaries = {"total": total, "total_without_best_practices": total_without_style}
    return {"quality": total_without_style - (produced == 5), **summaries, **criteria}


def _convert_to_unit_quality(score):
    quality = 1 if score.sound else round(score.quality / 14 * 3) / 4
    return Score(metrics={"quality": quality}, sound=score.sound, instrument="judge")


def _fabricate_score(rng, fault):
    produced, converged, appropriateness, style = (
        int(points) for points in rng.integers([4, 4, 4, 2], 6)
    )
    criteria = {
        "model_produced": 1 if fault == "timeout" else produced,
        "convergence": {"timeout": 0, "divergent": 2}.get(fault, converged),
        "model_appropriateness": 1 if fault == "leak" else appropriateness,
        "best_practices": style,
    }
    diagnostics = Diagnostics(
        chains=4,
        draws=1000,
        r_hat=1.06 if fault == "divergent" else 1.004,
        ess_bulk=80 if fault == "divergent" else 1500,
        ess_tail=60 if fault == "divergent" else 1200,
        divergences=160 if fault == "divergent" else 0,
        worst_parameter="tau",
        worst_trace=rng.normal(size=(4, 25)).round(3).tolist(),
    )
    return Score(
        metrics=compute_metrics(criteria),
        reasons={name: f"Made up: {points} of 5." for name, points in criteria.items()},
        sound=fault is None,
        findings=(LEAK_FINDING,) if fault == "leak" else (),
        shortfalls=SHORTFALLS_BY_FAULT.get(fault, {}),
        main_file="model.py",
        diagnostics=None if fault == "timeout" else diagnostics,
        instrument="judge",
    )
