from skillbench.workflow import console, session

state = session.load_workflow(workflow, config)
console.configure_console(workflow, state.plan.paths)


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/run.smk"
include: "workflow/rules/score.smk"
include: "workflow/rules/analyze.smk"


rule all:
    """Build every missing or stale output, up to the report."""
    default_target: True
    input:
        rules.analyze.input,


onstart:
    session.handle_start(state, workflow)


onsuccess:
    session.handle_success(state.plan.paths)
    console.print_answer(workflow, state.plan.paths)


onerror:
    session.handle_error(state.plan.paths)
