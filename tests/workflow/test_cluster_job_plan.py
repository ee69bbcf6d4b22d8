"""A job that Snakemake starts on a cluster node uses the plan of the main process."""

from pathlib import Path

from skillbench.workflow import session
from support.plans import PATHS
from support.stores import create_fake_workflow, start_workflow, write_study


def test_cluster_job_ignores_edits_made_after_workflow_start(working_directory):
    write_study(reps=3)
    plan = session.create_checked_plan(PATHS, {})
    study, _ = start_workflow()
    Path("SKILL.md").write_text("Edited while the job was queued.\n")
    Path("config.yaml").write_text("not: [valid")
    job = session.load_workflow(create_fake_workflow(is_main_process=False), {})
    assert (job.plan.keys, job.plan_file) == (plan.keys, study.plan_file)
    assert job.plan.arms["with_skill"].treatment == plan.arms["with_skill"].treatment
