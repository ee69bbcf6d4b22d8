# Input: the table of scores. Output: the verdict, tables, plots and reports in results/analysis.


def declare_report_file(name, caption, category):
    """Return results/analysis/`name` as an output that `snakemake --report` includes."""
    return report(
        f"{paths.analysis_directory}/{name}",
        caption=f"../report/{caption}.rst",
        category=category,
        labels={"file": name},
    )


localrules:
    verdict,
    hierarchy,
    render,


rule verdict:
    """Compare the arms."""
    input:
        scores=rules.grade.output,
        stale=create_stale_trigger(paths.verdict_file),
    output:
        verdict=declare_report_file("verdict.json", "verdict", "Verdict"),
        summary=declare_report_file("summary.csv", "summary", "Tables"),
        effects=declare_report_file("effects.csv", "effects_table", "Tables"),
        runs=f"{paths.analysis_directory}/runs.csv",
        provenance=declare_report_file("provenance.json", "provenance", "Provenance"),
    log:
        "results/logs/verdict.log",
    shell:
        "{PYTHON} {SCRIPTS:q}/verdict.py --plan {PLAN_FILE:q} 2> {log:q}"


rule hierarchy:
    """Fit the hierarchical model of per-task effects."""
    input:
        scores=rules.grade.output,
        stale=create_stale_trigger(paths.hierarchy_file),
    output:
        str(paths.hierarchy_file),
    log:
        "results/logs/hierarchy.log",
    shell:
        "{PYTHON} {SCRIPTS:q}/hierarchy.py --plan {PLAN_FILE:q} 2> {log:q}"


rule render:
    """Write the reports and their plots."""
    input:
        scores=rules.grade.output,
        verdict=rules.verdict.output.verdict,
        hierarchy=rules.hierarchy.output,
        stale=create_stale_trigger(paths.report_file),
    output:
        page=declare_report_file("report.html", "page", "Verdict"),
        markdown=f"{paths.analysis_directory}/report.md",
        effects=declare_report_file("plots/effects.svg", "effects", "Plots"),
        criteria=declare_report_file("plots/criteria.svg", "criteria", "Plots"),
        cost=declare_report_file("plots/cost.svg", "cost", "Plots"),
    log:
        "results/logs/render.log",
    shell:
        "{PYTHON} {SCRIPTS:q}/report.py --plan {PLAN_FILE:q} 2> {log:q}"


rule analyze:
    """Build every output up to the analysis and the reports."""
    input:
        rules.scores.input,
        rules.verdict.output,
        rules.hierarchy.output,
        rules.render.output,
