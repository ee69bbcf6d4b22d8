"""Render the templates in `workflow/report/templates`."""

import base64
import hashlib
import textwrap
from collections import defaultdict
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from skillbench.analysis.records import Analysis, Hierarchy
from skillbench.files import write_atomic
from skillbench.formatting.numbers import format_confidence_level, format_count, format_number
from skillbench.graders.records import QUALITY
from skillbench.grading.scores import Scores
from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.report import axes, excerpts, filters, tags
from skillbench.report.advice import ReportAdvice, describe_tasks, rank_tallies
from skillbench.report.figures import FigureFormatter, drop_zero_rows, get_mean
from skillbench.report.page_data import build_page_data, list_columns
from skillbench.report.panels import ComparisonPanel, build_shared_axes
from skillbench.report.pictures import PictureStore
from skillbench.report.replies import render_reply
from skillbench.report.run_pages import normalize_output, pack_run_pages
from skillbench.report.runs import RunCatalog
from skillbench.report.tallies import StudyTallies
from skillbench.runner.gate import GateResult
from skillbench.store.migrations import load_record
from skillbench.study.paths import StudyPaths

TEMPLATES_DIRECTORY = SHIPPED_DIRECTORY / "workflow" / "report" / "templates"
OUTPUT_NAMES = (
    "report.html",
    "report.md",
    "plots/effects.svg",
    "plots/criteria.svg",
    "plots/cost.svg",
)
# They are concatenated in this order, and share one scope.
SCRIPT_NAMES = ("common.js", "figures.js", "list.js", "run.js", "diff.js", "navigation.js")
TEMPLATE_FILTERS: dict[str, Callable[..., str]] = {
    "format_amount": filters.format_amount,
    "format_at_resolution": filters.format_at_resolution,
    "format_count": format_count,
    "format_difference": filters.format_difference,
    "format_heading": filters.format_heading,
    "format_number": format_number,
    "format_p_value": filters.format_optional_p_value,
    "format_tick": filters.format_tick,
    "format_timestamp": filters.format_timestamp,
    "insert_word_breaks": filters.insert_word_breaks,
    "preserve_code_spans": filters.preserve_code_spans,
    "render_reply": render_reply,
}
TEMPLATE_GLOBALS: dict[str, Any] = {
    "CHECK_RESULT_LABELS": tags.CHECK_RESULT_LABELS,
    "DOT_SPACING_PIXELS": axes.DOT_SPACING_PIXELS,
    "MAX_LISTED_FILE_COUNT": excerpts.MAX_LISTED_FILE_COUNT,
    "OUTCOME_LABELS": tags.OUTCOME_LABELS,
    "build_polylines": axes.build_polylines,
    "build_runs_link": tags.build_runs_link,
    "compute_dodge_offsets": axes.compute_dodge_offsets,
    "count_by_bin": axes.count_by_bin,
    "describe_tasks": describe_tasks,
    "drop_zero_rows": drop_zero_rows,
    "format_answer_check": tags.format_answer_check,
    "format_caveat_tag": tags.format_caveat_tag,
    "format_check_tag": tags.format_check_tag,
    "format_interval": filters.format_interval,
    "format_load_tag": tags.format_load_tag,
    "format_mean_and_sd": filters.format_mean_and_sd,
    "get_mean": get_mean,
    "pack_run_pages": pack_run_pages,
    "rank_tallies": rank_tallies,
    "wrap_text": textwrap.wrap,
}


def write_report(
    scores: Scores, analysis: Analysis, hierarchy: Hierarchy | None, paths: StudyPaths
) -> None:
    """Write `report.html`, `report.md` and `plots/*.svg` to `paths.analysis_directory`."""
    context = _build_context(scores, analysis, hierarchy, paths)
    markup_environment = _create_environment(context)
    markdown_environment = _create_environment(context, finalize=filters.escape_markdown)
    for name in OUTPUT_NAMES:
        environment = markdown_environment if name.endswith(".md") else markup_environment
        content = environment.get_template(f"{name}.j2").render()
        write_atomic(paths.analysis_directory / name, normalize_output(content))


def _build_context(
    scores: Scores, analysis: Analysis, hierarchy: Hierarchy | None, paths: StudyPaths
) -> dict[str, Any]:
    """Build the study's template variables, reading its attempts and gate result from `paths`."""
    catalog = RunCatalog(scores, analysis, paths)
    outcome = catalog.table.outcome
    figures = FigureFormatter(catalog.table, analysis)
    tallies = StudyTallies(scores.design, catalog)
    panels = [
        ComparisonPanel(comparison, analysis, hierarchy) for comparison in analysis.comparisons
    ]
    # The margin as a difference, in the direction of a loss.
    margin = analysis.margin and analysis.margin * (1 if outcome.lower_is_better else -1)
    script = "\n".join(
        (TEMPLATES_DIRECTORY / "script" / name).read_text(encoding="utf-8") for name in SCRIPT_NAMES
    )
    return build_shared_axes(panels, catalog.table, margin) | {
        "scores": scores,
        "design": scores.design,
        "analysis": analysis,
        # The rehearsal's notice is in every output already.
        "caveats": [caveat for caveat in analysis.caveats if caveat.kind != "rehearsal"],
        "hierarchy": hierarchy,
        "catalog": catalog,
        "figures": figures,
        "tallies": tallies,
        "advice": ReportAdvice(scores.design, catalog, tallies),
        "picture_store": PictureStore(),
        "columns": list_columns(catalog, figures),
        "page_data": build_page_data(catalog, figures),
        "gate": load_record(GateResult, paths.gate_file) if paths.gate_file.exists() else None,
        "panels": panels,
        "measures": figures.measures,
        "outcome": outcome,
        "quality": figures.measures[QUALITY],
        "descriptions": {metric.name: metric.description for metric in scores.design.metrics},
        # Only the PyMC benchmark has criteria, and its published results are effect sizes.
        "has_effect_sizes": any(metric.role == "criterion" for metric in scores.design.metrics),
        "margin": margin,
        "confidence_level": format_confidence_level(analysis.alpha),
        "provenance": _collect_provenance(scores),
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }


def _create_environment(context: dict[str, Any], **options: Any) -> Environment:
    """Create an autoescaping Jinja environment with `context` as globals and extra `options`."""
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES_DIRECTORY),
        autoescape=True,
        extensions=["jinja2.ext.do"],
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        optimized=False,  # Constant folding costs more time than it saves in one rendering.
        **options,
    )
    environment.filters |= TEMPLATE_FILTERS
    environment.globals |= TEMPLATE_GLOBALS | context
    return environment


def _collect_provenance(scores: Scores) -> dict[str, set[str]]:
    """Collect every model, endpoint and package version that any run used, by display label."""
    provenance: dict[str, set[str]] = defaultdict(set)
    for scored_run in scores.runs:
        attempt = scored_run.run.attempt
        provenance["Models served"].update(attempt.models)
        provenance["Endpoint"].add(attempt.endpoint)
        for package, package_version in attempt.versions.items():
            provenance[package].add(package_version)
    provenance["skillbench"].add(version("skillbench"))
    return provenance
