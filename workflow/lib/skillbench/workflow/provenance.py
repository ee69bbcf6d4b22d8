"""The versions and hashes that produced a result, for publication with it."""

from importlib.metadata import version
from pathlib import Path

from pydantic import Field

from skillbench.files import compute_digest
from skillbench.grading.scores import Scores
from skillbench.records import Record
from skillbench.study.keys import PROTOCOL
from skillbench.study.plan import Plan

HARNESS_PACKAGES = (
    "skillbench",
    "snakemake",
    "claude-agent-sdk",
    "anthropic",
    "pymc",
    "arviz",
    "scipy",
)


class Provenance(Record):
    """The contents of `results/analysis/provenance.json`."""

    is_rehearsal: bool = Field(alias="rehearsal")
    protocol: int | None
    """None for recorded scores, because the current plan did not produce their runs."""
    harness_versions: dict[str, str] = Field(alias="harness")
    """The installed version of each of `HARNESS_PACKAGES`."""
    agent_versions: dict[str, list[str]] = Field(alias="agent")
    """Every version that any run had, by package in the agent's environment."""
    models_served: list[str]
    skill_digests: dict[str, str | None] = Field(alias="skills")
    """By arm. None for an arm without a skill."""
    prompt_digests: dict[str, str] = Field(alias="prompts")
    """By task."""
    input_digests: dict[str, dict[str, str]] = Field(alias="data")
    """By task, then by input file. Empty for recorded scores, for the reason under `protocol`."""
    run_keys: dict[str, dict[str, str]]
    """By task, then by arm."""


def write_provenance(plan: Plan, scores: Scores, path: Path) -> None:
    """Write the `Provenance` of the runs in `scores` to `path`."""
    records = [scored_run.run for scored_run in scores.runs]
    attempts = [record.attempt for record in records]
    package_versions = {item for attempt in attempts for item in attempt.versions.items()}
    versions_by_package: dict[str, list[str]] = {}
    for package, package_version in sorted(package_versions):
        versions_by_package.setdefault(package, []).append(package_version)
    run_keys: dict[str, dict[str, str]] = {}
    for record in records:
        run_keys.setdefault(record.task, {})[record.arm] = record.key
    assignments = {} if scores.recorded else plan.tasks

    Provenance(
        is_rehearsal=scores.design.rehearsal,
        protocol=None if scores.recorded else PROTOCOL,
        harness_versions={package: version(package) for package in HARNESS_PACKAGES},
        agent_versions=versions_by_package,
        models_served=sorted({model for attempt in attempts for model in attempt.models}),
        skill_digests={arm.name: arm.skill_sha256 for arm in scores.design.arms},
        prompt_digests={
            task: compute_digest(prompt) for task, prompt in scores.design.prompts.items()
        },
        input_digests={
            task: assignment.digests | assignment.file_digests
            for task, assignment in assignments.items()
        },
        run_keys=run_keys,
    ).save(path)
