"""Test the files that `write_report` writes."""

import html
import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from skillbench.analysis.records import Hierarchy, PooledComparison
from skillbench.analysis.verdict import analyze_scores
from skillbench.graders.records import UNIT_QUALITY_METRIC
from skillbench.report.build import OUTPUT_NAMES, write_report
from skillbench.runner.gate import GateResult
from skillbench.study.paths import StudyPaths
from support.scores import TASKS, edit_scores, fabricate_scores

pytestmark = pytest.mark.xdist_group("report")


SVG_NAMESPACE = "{http://www.w3.org/2000/svg}"


def read_output(report_directory, name):
    return (report_directory / name).read_text(encoding="utf-8")


def render_markdown(report_directory):
    return (
        MarkdownIt()
        .enable(["table", "strikethrough"])
        .render(read_output(report_directory, "report.md"))
    )


def parse_decimals(text):
    return list(map(float, re.findall(r"[+-]?\d+\.\d+", text)))


@pytest.fixture(scope="module")
def scores():
    return fabricate_scores(rehearsal=True, seed=1)


@pytest.fixture(scope="module")
def rehearsal_report(build_report, scores):
    return build_report(scores, output_length=100_000)


def test_page_with_30_long_transcripts_is_under_5_mb_and_names_full_transcripts(
    rehearsal_report, scores
):
    assert (rehearsal_report / "report.html").stat().st_size < 5_000_000
    page = read_output(rehearsal_report, "report.html")
    for scored_run in scores.runs:
        assert f"All of it is in <code>results/{scored_run.run.directory}/transcript.jsonl" in page
        assert f"Finished {scored_run.run.key}." in page


@pytest.mark.parametrize("name", OUTPUT_NAMES)
def test_every_rehearsal_output_has_notice_in_first_lines(rehearsal_report, name):
    assert "rehearsal" in "".join(read_output(rehearsal_report, name).splitlines()[:4]).lower()


def test_markdown_is_short_and_matches_analysis(rehearsal_report, scores):
    [comparison] = analyze_scores(scores).comparisons
    effect = comparison.primary
    effect_size = effect.standardised
    markdown = read_output(rehearsal_report, "report.md")
    assert len(markdown) < 7000
    page_text = html.unescape(render_markdown(rehearsal_report))
    opening = [*comparison.answer, comparison.next_step.replace("`", ""), "What to edit next"]
    assert " ".join(re.sub("</?[a-z1]+>", "", page_text).split()).startswith(" ".join(opening))
    assert page_text.count(comparison.worst_case_sentence) == 1
    assert comparison.recovery.sentence in markdown
    [row] = (
        line for line in markdown.splitlines() if line.startswith("| Quality score, out of 14")
    )
    expected = [effect.control_mean, effect.arm_mean, effect.delta, *effect.interval]
    expected += [effect_size.d, *effect_size.interval, effect_size.g]
    assert parse_decimals(row)[:9] == pytest.approx(expected, abs=0.051)
    assert render_markdown(rehearsal_report).count("<table>") == 6


def test_forest_plot_positions_each_run_at_its_score(rehearsal_report, scores):
    plot = ElementTree.fromstring(read_output(rehearsal_report, "plots/effects.svg"))
    points = {
        link.get("href").partition("id=")[2]: (
            round(float(link.find(f"{SVG_NAMESPACE}circle").get("cx").rstrip("%")) * 0.14, 2),
            "unsound" not in link.find(f"{SVG_NAMESPACE}circle").get("class"),
        )
        for link in plot.iter(f"{SVG_NAMESPACE}a")
    }
    assert points == {
        f"{run.run.task}/{run.run.arm}/rep{run.run.rep}": (run.score.quality, run.score.sound)
        for run in scores.runs
    }


def test_markdown_escapes_untrusted_text(hostile_report):
    page = render_markdown(hostile_report)
    expected_tags = "h1 h2 p strong ul li table thead tbody tr th td code details summary"
    assert set(re.findall(r"<([^/\s>]+)", page)) == set(expected_tags.split())
    assert page.count("<h1>") == 2
    assert "@" not in re.sub("<code>.*?</code>", "", page)
    for line in read_output(hostile_report, "report.md").splitlines():
        if line.startswith("| T1"):
            assert len(re.findall(r"(?<!\\)\|", line)) == 7


def test_report_converts_carriage_returns_and_replaces_other_control_characters(build_report):
    scores = edit_scores(fabricate_scores(1, reps=1), final_message="10%\r20%\r\ndone\x08\u202e")
    page = (build_report(scores) / "report.html").read_bytes().decode()
    assert "10%<br>\n20%<br>\ndone\ufffd\ufffd" in page


def test_paid_study_outputs_never_mention_rehearsal(hostile_report):
    for name in OUTPUT_NAMES:
        content = re.sub(
            "<style>.*?</style>", "", read_output(hostile_report, name), flags=re.DOTALL
        )
        assert not re.search("rehears|pretend|scripted", content, re.IGNORECASE)


RUN_KEYS = [(task, arm, 0) for task in TASKS[:2] for arm in ("no_skill", "with_skill")]
EDGE_CASE_STUDIES = {
    "one run an arm": (lambda: fabricate_scores(1, reps=1), "no clear effect"),
    "no runs": (lambda: fabricate_scores(2, reps=1, missing=RUN_KEYS), "no verdict"),
    "an empty cell": (
        lambda: fabricate_scores(2, reps=1, missing=RUN_KEYS[:1]),
        "There is no result for 1 run",
    ),
    "no spread": (
        lambda: edit_scores(
            fabricate_scores(2),
            metrics=fabricate_scores().runs[0].score.metrics,
            standalone_cost_usd=0,
        ),
        "stayed at",
    ),
    "a share": (lambda: fabricate_scores(2, outcome="sound", margin=0.2), "points"),
    "a criterion": (lambda: fabricate_scores(2, outcome="convergence", alpha=0.1), "90% interval"),
    "a cost": (lambda: fabricate_scores(2, outcome="cost", margin=0.1), "Cost"),
    "unverified": (
        lambda: edit_scores(fabricate_scores(2), sound=None, bounds={"quality": (0, 14)}),
        "no verdict",
    ),
    "overflow": (
        lambda: edit_scores(fabricate_scores(2), outcome="overflow"),
        "ran out of context",
    ),
    "many reps": (lambda: fabricate_scores(1, reps=30), "60 runs"),
    "contaminated": (lambda: edit_scores(fabricate_scores(2), contamination=("saw it",)), "saw it"),
    "native": (lambda: fabricate_scores(2, native=["with_skill"]), "The effect counts them all"),
}


@pytest.mark.parametrize("case", EDGE_CASE_STUDIES)
def test_edge_case_study_without_stored_files_is_reported(tmp_path, case):
    create_scores, expected_text = EDGE_CASE_STUDIES[case]
    scores = create_scores()
    pooled = PooledComparison(
        control="no_skill", arm="with_skill", withheld="It diverged.", sentence="Withheld."
    )
    hierarchy = Hierarchy(
        rehearsal=False, notice="", outcome="total", probability=0.95, comparisons=[pooled]
    )
    write_report(scores, analyze_scores(scores), hierarchy, StudyPaths(tmp_path))
    outputs = {
        name: read_output(StudyPaths(tmp_path).analysis_directory, name) for name in OUTPUT_NAMES
    }
    assert expected_text in outputs["report.md"]
    assert expected_text in outputs["report.html"]
    assert outputs["report.html"].count("No steps are stored for this run") == len(scores.runs)
    for content in outputs.values():
        assert not re.search(r"\b(nan|inf)\b|\bNone\b(?!\.<| of | was )", content)
    for name in OUTPUT_NAMES[2:]:
        assert ElementTree.fromstring(outputs[name]).tag == f"{SVG_NAMESPACE}svg"


def test_markdown_gives_advice_and_non_pymc_outputs_omit_pymc_terms(release_notes_report):
    for expected_text in (
        "Never read in the skill, 1 of 2 files: references/tone.md",
        "1 check never passed in any arm",
        "The commonest error, in 8 runs of with_skill, was “bash: pandoc: command not found”",
        "| Dates are ISO 8601 | notes | 0 of 4 | 3 of 4 |",
        "| Names the ticket | hotfix | 0 of 4 | 0 of 4 |",
    ):
        assert expected_text in read_output(release_notes_report, "report.md")
    for name in OUTPUT_NAMES:
        assert not re.search(
            r"model\.py|results\.nc|posterior|R-hat|converge|Cohen|Hedges|hierarchical",
            read_output(release_notes_report, name),
        )
    assert not re.search("Tries|undefined", read_output(release_notes_report, "report.md"))


def test_markdown_gives_unknown_scores_as_ranges(build_report):
    def set_bounds(scores, task, bounds):
        return edit_scores(
            scores,
            lambda run: (run.task, run.arm) == (task, "with_skill"),
            sound=None,
            metrics={"quality": bounds[0]},
            bounds={"quality": bounds},
        )

    scores = fabricate_scores(["a", "b"], baseline=1, effect=0, metrics=(UNIT_QUALITY_METRIC,))
    scores = set_bounds(set_bounds(scores, "a", (0, 1)), "b", (0.6, 0.8))
    markdown = read_output(build_report(scores), "report.md").replace("\xa0", " ")
    assert "| a | 100% | unknown | unknown |" in markdown
    assert "| b | 100% | 60% to 80% | -40 to -20 points |" in markdown
    assert "| Quality score | 100% | 30% to 90% | -70 to -10 points" in markdown
    assert "| with_skill | 6 unknown |" in markdown


def test_verdict_without_answer_from_earlier_release_opens_with_its_sentence(tmp_path):
    scores = fabricate_scores(1)
    analysis = analyze_scores(scores)
    changes = {"answer": (), "next_step": "", "sentence": "It helps."}
    comparisons = (analysis.comparisons[0].model_copy(update=changes),)
    paths = StudyPaths(tmp_path)
    write_report(scores, analysis.model_copy(update={"comparisons": comparisons}), None, paths)
    markdown = read_output(paths.analysis_directory, "report.md")
    assert markdown.startswith("# It helps.\n\n**What to edit next.**")


def test_small_times_have_enough_digits_to_subtract(build_report):
    scores = edit_scores(fabricate_scores(1, reps=1), wall_seconds=0.44)
    scores = edit_scores(scores, lambda run: run.arm == "with_skill", wall_seconds=0.85)
    markdown = read_output(build_report(scores), "report.md").replace("\xa0", " ")
    assert "| Time of a run | 0.440 s | 0.850 s | +0.410 s" in markdown


def test_pruning_large_binary_files_does_not_change_report(build_report):
    scores = fabricate_scores(1, reps=1)
    original_report, pruned_report = (
        build_report(
            scores, create_outputs=lambda _, content=content: ({"a.nc": content, "b.py": "b"}, [])
        )
        for content in ("x" * 7000 + "\0", None)
    )
    assert read_output(original_report, "report.html") == read_output(pruned_report, "report.html")


def test_overridden_gate_is_reported_as_caveat(build_report):
    gate = GateResult(rehearsal=False, passed=True, checks=(), repeated_runs=(), accepted=True)
    report_directory = build_report(fabricate_scores(1), gate=gate)
    for name in OUTPUT_NAMES[:2]:
        assert "No arm did the first task" in read_output(report_directory, name)


def test_reports_give_standalone_cost_charge_and_upper_bound_part_of_spend(build_report):
    scores = edit_scores(fabricate_scores(1, reps=2), standalone_cost_usd=0.36, cost_usd=0.07)
    directory = build_report(scores.model_copy(update={"spent_usd": 10.38, "unknown_usd": 10.04}))
    markdown = read_output(directory, "report.md").replace("\\$", "$")
    assert "| Cost a run | Charged, all runs |" in markdown
    assert "| $0.36 | $0.14 |" in markdown
    assert re.search(r"\$10\.38 spent.* Of that, \$10\.04 is only an upper bound", markdown)
    page_text = re.sub(r"(<[^>]*>|\s)+", " ", read_output(directory, "report.html"))
    assert "Standalone cost $0.36 Charged $0.07" in page_text
    assert "only an upper bound, for replies that broke off $10.04" in page_text
