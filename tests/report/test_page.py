"""Test `report.html` in a real browser, opened from disk."""

import re

import pytest
from playwright.sync_api import expect

from skillbench.analysis.verdict import analyze_scores
from skillbench.graders.records import UNIT_QUALITY_METRIC, Answer, Finding
from skillbench.report import run_pages
from skillbench.report.filters import UNIT_FORMATS, format_amount
from skillbench.runner.gate import GateCheck, GateResult
from support.pages import AUDIT_SCRIPT, audit_layout, audit_links
from support.scores import edit_scores, fabricate_scores

pytestmark = pytest.mark.xdist_group("report")


RUN_ROW_SELECTOR = "#run-rows tr"


@pytest.fixture(scope="module")
def scores():
    missing = [("T3_stochastic_volatility", "no_skill", rep) for rep in range(3)]
    scores = fabricate_scores(rehearsal=True, native=["with_skill"], seed=2, missing=missing)
    answers = [
        Answer(
            name=f"effect[{index}]",
            mean=index,
            sd=1,
            reference_mean=7.25,
            reference_sd=2,
            agrees=index < 29,
        )
        for index in range(30)
    ]
    scores = edit_scores(scores, main_file="model.py", answers=answers)
    leak_finding = Finding(
        kind="data",
        check="leak",
        label="leaked outcome",
        message="It is a predictor.",
    )
    prediction_finding = leak_finding.model_copy(
        update={"check": "predicts", "message": "It predicts too well."}
    )
    scores = edit_scores(scores, findings=())
    scores = edit_scores(
        scores, lambda run: run.task == "T5_horseshoe", findings=(leak_finding, prediction_finding)
    )
    wrong_answers = [
        Finding(
            kind="answer",
            check="misplaced",
            message=f"`{name}` is far off.",
            answer=name,
            file="model.py",
            line=line,
        )
        for name, line in (("tau", 9), ("theta", 10))
    ]
    scores = edit_scores(
        scores, lambda run: run.task == "T1_hierarchical" and run.rep, findings=wrong_answers
    )
    return edit_scores(scores, lambda run: run.task == "T4_mixture" and run.rep == 1, redo_count=1)


@pytest.fixture(scope="module")
def rehearsal_report(build_report, scores):
    return build_report(scores, output_length=60_000)


def test_first_screen_has_answer_then_next_step_then_advice(open_report, rehearsal_report, scores):
    page = open_report(rehearsal_report)
    [comparison] = analyze_scores(scores).comparisons
    opening = " ".join([*comparison.answer, comparison.next_step.replace("`", ""), "What to edit"])
    text = " ".join(page.locator("main").inner_text().split())
    assert text.startswith(opening)
    assert [text.count(sentence) for sentence in comparison.answer] == [1] * len(comparison.answer)
    for selector in (".rehearsal", ".answer", ".next-edit", "#caveats"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=1)


@pytest.mark.slow
def test_fault_is_counted_once_per_run_under_grader_label(open_report, rehearsal_report):
    faults = open_report(rehearsal_report).locator("#faults")
    expect(faults.locator("tr", has_text="leaked outcome").locator("td")).to_have_text(
        ["3 of 12", "3 of 15"]
    )
    expect(faults).not_to_contain_text("prediction")


@pytest.mark.slow
def test_scores_section_shows_scales_and_cost_section_shows_dollars(
    open_report, rehearsal_report, scores
):
    page = open_report(rehearsal_report)
    [comparison] = analyze_scores(scores).comparisons
    expect(page.locator("#scores")).to_contain_text("including style out of 20")
    expect(page.locator("#scores")).not_to_contain_text("$")
    cost_difference = page.locator("#cost .estimate b").first
    cost = float(cost_difference.inner_text().replace("$", ""))
    assert cost == pytest.approx(comparison.resources[0].delta, abs=0.005)
    expect(page.locator("#scores tbody th").first).to_contain_text("counted up to 4")


@pytest.mark.slow
def test_page_links_to_gate_and_prompts(open_report, release_notes_report):
    page = open_report(release_notes_report)
    page.get_by_role("link", name="set-up checks passed").click()
    expect(page.locator("#gate tr")).to_contain_text(["used its tools", "it left nothing"])
    expect(page.locator("#gate")).to_be_in_viewport()
    page.locator("#tasks tr", has_text="hotfix").get_by_role("link", name="prompt").click()
    expect(page.get_by_text("Write up the hotfix.")).to_be_in_viewport()


def test_headline_links_to_paired_runs_and_their_means(open_report, rehearsal_report, scores):
    page = open_report(rehearsal_report)
    [comparison] = analyze_scores(scores).comparisons
    page.locator(".claims a").first.click()
    expect(page.locator("#run-count")).to_have_text("24 of 27 runs")
    expect(page.locator("#run-rows")).not_to_contain_text("T3_")
    expect(page.locator("#paired")).to_be_visible()
    means = [
        f"{mean:.1f}" for mean in (comparison.primary.control_mean, comparison.primary.arm_mean)
    ]
    expect(page.locator("#run-means td:nth-child(3)")).to_have_text(means)


@pytest.mark.slow
def test_reload_and_back_restore_scroll_position_and_focus(open_report, rehearsal_report):
    page = open_report(rehearsal_report)
    page.locator("#method summary").click()
    link = page.locator("#method tbody a").first
    link.scroll_into_view_if_needed()
    scroll_top = page.evaluate("scrollY")
    page.reload()
    assert page.evaluate("scrollY") == scroll_top > 1000
    link.click()
    page.locator(f"{RUN_ROW_SELECTOR} a").nth(2).click()
    expect(page.locator("#run-position")).to_have_text("3 of 12")
    page.evaluate("scrollTo(0, 700)")
    page.reload()
    expect(page.locator("#run-position")).to_have_text("3 of 12")
    assert page.evaluate("scrollY") == 700
    page.go_back()
    page.go_back()
    expect(link).to_be_focused()
    assert page.evaluate("scrollY") == scroll_top


@pytest.mark.parametrize("part", ["Files", "Transcript"])
@pytest.mark.slow
def test_section_link_scrolls_on_every_click(open_report, rehearsal_report, part):
    page = open_report(rehearsal_report, "#run?id=T2_ordinal/no_skill/rep0", width=360)
    for _ in range(3):
        page.get_by_role("link", name=part, exact=True).click()
        expect(page.locator(f"#{part.lower()} h2")).to_be_in_viewport()
        page.evaluate("scrollTo(0, 0)")


@pytest.mark.slow
def test_error_link_scrolls_to_error_inside_long_output(open_report, rehearsal_report):
    page = open_report(rehearsal_report)
    page.locator("#errors tbody th a").first.click()
    expect(page.locator("mark.shown")).to_have_text("KeyError: 'hdi_3%'")
    expect(page.locator("mark.shown")).to_be_in_viewport()
    page.go_back()
    page.locator("#errors td a:has(b)").first.click()
    page.locator(f"{RUN_ROW_SELECTOR} a").first.click()
    expect(page.locator("mark.shown")).to_be_in_viewport()


@pytest.mark.slow
def test_narrow_viewport_keeps_table_columns_and_rehearsal_notice_visible(
    open_report, rehearsal_report
):
    page = open_report(rehearsal_report, width=360)
    for section in ("#scores", "#cost"):
        page.evaluate(f"$('{section}').scrollIntoView()")
        expect(page.locator(f"{section} .estimate").first).to_be_in_viewport(ratio=1)
        expect(page.get_by_text("REHEARSAL: scripted")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.evaluate("location.hash = '#run?id=T2_ordinal/no_skill/rep0&part=transcript'")
    expect(page.locator("#transcript h2")).to_be_in_viewport()
    expect(page.get_by_text("REHEARSAL: scripted")).to_be_in_viewport(ratio=1)
    output = page.locator(".steps .result pre").first
    heights = output.evaluate(
        """(pre) => ["a | b", "a | b | ".repeat(40)].map((text) => {
            pre.firstChild.textContent = text;
            return pre.firstChild.offsetHeight;
        })"""
    )
    assert heights[0] == heights[1]
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_finding_links_to_its_source_line(open_report, release_notes_report):
    page = open_report(release_notes_report)
    page.locator("#faults").get_by_role("link", name="Dates are ISO 8601").click()
    expect(page.locator("li.shown")).to_have_text("Released 3/4/26.Judged: False.")
    expect(page.locator("li.shown")).to_be_in_viewport()


@pytest.mark.slow
def test_advice_lists_file_reads_and_checks_by_category(open_report, release_notes_report):
    page = open_report(release_notes_report)
    rows = page.locator("#skill-files tbody tr")
    expect(rows).to_contain_text([re.compile(r"dates.md\s+6 of 8"), "tone.md never read"])
    for kind, names in {
        "always-fail": ["Names the ticket"],
        "always-pass": ["Has a title"] * 2,
        "mixed": ["Dates are ISO 8601"] * 2,
        "skill-only": ["Runs the linter"] * 2,
    }.items():
        expect(page.locator(f"#{kind} tbody th a")).to_have_text(names)
    rows.get_by_role("link", name="dates.md").click()
    expect(page.locator(".shown")).to_contain_text("Use ISO dates.")
    page.go_back()
    page.locator("#always-fail th a").click()
    expect(page.locator("#checks .shown")).to_contain_text("Names the ticketJudged: False.")


def test_run_page_shows_prompt_message_checks_and_files(open_report, release_notes_report):
    page = open_report(release_notes_report, "#run?id=notes/with_skill/rep1")
    expect(page.locator(".prompt")).to_contain_text("Write the notes for release 2.1.")
    expect(page.locator(".message")).to_contain_text("I wrote the notes, in rep 1.")
    expect(page.locator("#checks tr").last).to_contain_text("Runs the linter needs the skill")
    expect(page.locator(".file summary code")).to_have_text(["NOTES.md", "logo.svg", "a/draft.txt"])
    expect(page.locator(".listing li")).to_have_text(["chart.png", "pruned.bin"])


@pytest.mark.slow
def test_run_page_lists_answers_beside_reference_with_mismatches_first(
    open_report, rehearsal_report
):
    rows = open_report(rehearsal_report, "#run?id=T2_ordinal/no_skill/rep0").locator(
        "#answers tbody tr"
    )
    expect(rows).to_have_count(20)
    expect(rows.first.locator("> *")).to_have_text(["effect[29]", "29 ± 1", "7.25 ± 2", "differs"])


@pytest.mark.slow
def test_task_mean_links_to_transcript_and_back_restores_position(
    open_report, rehearsal_report, scores
):
    [*_, last_run] = (
        run for run in scores.runs if run.run.task == "T5_horseshoe" and run.run.rep == 2
    )
    page = open_report(rehearsal_report)
    mean = page.locator("#tasks tr", has_text="T5_horseshoe").locator(".means .side1 a")
    mean.scroll_into_view_if_needed()
    displayed_mean = float(mean.inner_text())
    scroll_top = page.evaluate("scrollY")

    mean.click()
    expect(page.locator("#run-count")).to_have_text("3 of 27 runs")
    totals = [
        int(total)
        for total in page.locator(f"{RUN_ROW_SELECTOR} td:nth-child(3)").all_inner_texts()
    ]
    assert totals == sorted(totals)
    assert sum(totals) / 3 == pytest.approx(displayed_mean, abs=0.05)

    page.locator(f"{RUN_ROW_SELECTOR} a", has_text="rep 2").click()
    expect(page.locator("#run")).to_contain_text(last_run.score.reasons["convergence"])
    expect(page.locator("#run")).to_contain_text("any judge is scripted")
    expect(page.locator("#run .trace polyline")).to_have_count(4)
    expect(page.locator("#run .code .k").first).to_have_text("import")
    page.get_by_role("link", name="Transcript").click()
    expect(page.locator("#transcript")).to_be_in_viewport()
    expect(page.locator("#transcript")).to_contain_text(f"Finished {last_run.run.key}.")

    for _ in range(3):
        page.go_back()
    expect(mean).to_be_focused()
    assert page.evaluate("scrollY") == scroll_top > 0


@pytest.mark.parametrize(
    "report_fixture", ["rehearsal_report", "release_notes_report", "harbor_report"]
)
@pytest.mark.slow
@pytest.mark.ci
def test_links_land_figures_add_up_and_layout_holds(open_report, request, report_fixture):
    page = open_report(request.getfixturevalue(report_fixture))
    assert min(audit_links(page).values()) >= 5
    audit_layout(page)


def fabricate_unit_scores(*arguments, **options):
    return fabricate_scores(*arguments, metrics=(UNIT_QUALITY_METRIC,), **options)


def fabricate_adaptive_scores():
    scores = fabricate_unit_scores(4, reps=4, adaptive_reps=True)
    runs = [run for run in scores.runs if run.run.task < "T3" or run.run.rep == 0]
    return scores.model_copy(update={"runs": tuple(runs)})


def fabricate_unknown_scores():
    return edit_scores(
        fabricate_unit_scores(2, reps=2),
        lambda run: run.arm == "with_skill" and (run.rep or run.task == "T2_ordinal"),
        sound=None,
        metrics={"quality": 0},
        bounds={"quality": (0, 1)},
    )


# By case: a function that returns the scores, and a part of the answer.
RESULT_CASES = {
    "harms": (lambda: fabricate_unit_scores(baseline=1, effect=-0.8), "harms"),
    "no worse": (lambda: fabricate_unit_scores(5, reps=21, effect=0, margin=0.3), "is no worse"),
    "no verdict": (fabricate_unknown_scores, "no verdict"),
    "ceiling": (lambda: fabricate_unit_scores(baseline=1, effect=0), "at the ceiling"),
    "three arms": (lambda: fabricate_scores(2, ("no_skill", "with_skill", "short")), "Quality"),
    "cost": (lambda: fabricate_unit_scores(2, outcome="cost"), "ost"),
    "adaptive": (fabricate_adaptive_scores, "tied"),
}


@pytest.mark.parametrize("case", RESULT_CASES)
@pytest.mark.slow
@pytest.mark.ci
def test_page_holds_for_each_kind_of_result(open_report, build_report, case):
    create_scores, expected_text = RESULT_CASES[case]
    check = GateCheck(name="tools_used", passed=False, problems={})
    gate = GateResult(rehearsal=False, passed=False, checks=[check], repeated_runs=())
    page = open_report(build_report(create_scores(), gate=gate))
    expect(page.locator(".answer").first).to_contain_text(expected_text)
    expect(page.locator("[href='#gate']")).to_have_text("set-up checks failed")
    assert audit_links(page)["figures"] >= 10
    audit_layout(page, (320, 1024))


@pytest.mark.parametrize("color_scheme", ["dark", "light"])
@pytest.mark.slow
@pytest.mark.ci
def test_all_text_has_contrast_of_at_least_4_5(open_report, rehearsal_report, color_scheme):
    page = open_report(rehearsal_report)
    page.emulate_media(color_scheme=color_scheme)
    page.evaluate(AUDIT_SCRIPT)
    assert page.evaluate("audit.listViews().flatMap(audit.auditContrast)") == []


def test_script_formats_numbers_as_python_does(open_report, release_notes_report):
    values = [0, -1e-15, 0.004, -0.005, 0.0096, 0.125, 0.625, 0.5, 2.675, -0.765, 0.1 + 0.05, 1e6]
    cases = [(value, unit_format) for value in values for unit_format in UNIT_FORMATS.values()]
    texts = open_report(release_notes_report).evaluate(
        """(cases) => cases.map(([value, [decimalCount, prefix, suffix, factor]]) =>
            formatAmount(value, { decimalCount, prefix, suffix, factor }))""",
        [[value, list(unit_format)] for value, unit_format in cases],
    )
    assert texts == [format_amount(*case) for case in cases]


@pytest.mark.slow
@pytest.mark.ci
def test_cost_of_sound_answer_links_to_total_and_count(open_report, build_report):
    scores = edit_scores(fabricate_scores(1, reps=4), standalone_cost_usd=0.06, sound=False)
    scores = edit_scores(scores, lambda run: run.rep == 0, sound=True)
    scores = edit_scores(
        scores, lambda run: run.arm == "with_skill", standalone_cost_usd=0.1, sound=True
    )
    page = open_report(build_report(scores))
    page.locator("#cost tr", has_text="Cost of a sound answer").locator(".estimate a").click()
    expect(page.locator("#calculation td")).to_have_text(
        ["$0.24", "$0.10", "-$0.14", "$0.24", "$0.40", "+$0.16", "1", "4", "+3"]
    )


@pytest.mark.slow
@pytest.mark.ci
def test_fault_opens_at_first_run_and_pager_stays_in_view(open_report, release_notes_report):
    page = open_report(release_notes_report, width=320)
    page.locator("#faults").get_by_role("link", name="Dates are ISO 8601").click()
    for position, task in (("1 of 2", "notes"), ("2 of 2", "hotfix")):
        expect(page.locator("#run-position")).to_have_text(position)
        expect(page.locator("#run-name")).to_have_text(f"{task} / with_skill / rep 2")
        for selector in (".pager", "li.shown"):
            expect(page.locator(selector)).to_be_in_viewport(ratio=1)
        assert page.evaluate("scrollY") > 1000
        page.locator("#next").click()


@pytest.mark.slow
@pytest.mark.ci
def test_each_of_several_findings_links_to_its_line_and_score_keeps_filter(
    open_report, rehearsal_report
):
    page = open_report(rehearsal_report, "#run?arm=no_skill&id=T1_hierarchical/no_skill/rep1")
    for line, expected_text in ((9, "tau = pm.HalfNormal"), (10, 'pm.Normal("y"')):
        page.get_by_role("link", name=f"model.py, line {line}").click()
        expect(page.locator(".shown")).to_contain_text(expected_text)
    page.locator(".gist a.number").click()
    expect(page.locator("#score")).to_be_focused()
    expect(page.locator("#run-position")).to_have_text("2 of 12")


@pytest.mark.slow
@pytest.mark.ci
def test_failed_test_links_to_its_output_and_unknown_to_its_run(open_report, harbor_report):
    page = open_report(harbor_report)
    page.locator(".next-edit").get_by_role("link", name="the header").click()
    expect(page.locator(".shown")).to_have_text("not ok 1 - the header")
    expect(page.locator(".output")).to_contain_text("< Id,Total > id,total")
    expect(page.locator(".gist")).to_contain_text("test_it.py::test_sum assert 41 == 42")
    page.go_back()
    page.locator(".next-edit").get_by_role("link", name="1 other run").click()
    expect(page.locator(f"{RUN_ROW_SELECTOR} > *").nth(0)).to_have_text("bno_skill, rep 2")
    expect(page.locator(f"{RUN_ROW_SELECTOR} > *").nth(2)).to_have_text("unknown")


@pytest.mark.slow
@pytest.mark.ci
def test_unknown_score_is_not_plotted_and_sorts_last(open_report, harbor_report):
    page = open_report(harbor_report)
    for section in ("#tasks", "#cost"):
        expect(page.locator(f"{section} .dot")).to_have_count(17)
    page.locator("#tasks").get_by_role("link", name="0% to 33%").click()
    for _ in range(2):
        cells = page.locator(f"{RUN_ROW_SELECTOR} td:nth-child(3)")
        expect(cells).to_have_text(["0%", "0%", "unknown"])
        page.get_by_role("button", name="Quality score").click()


def test_reply_is_markdown_and_pictures_load_from_page(open_report, release_notes_report):
    page = open_report(release_notes_report, "#run?id=notes/with_skill/rep1", width=320)
    expect(page.locator(".message th strong")).to_have_text("Count")
    expect(page.locator(".message a[href]")).to_have_text(["the guide"])
    expect(page.locator(".message")).to_contain_text("[picture: a chart] <img src=x.png>")
    pictures = page.locator("img")
    expect(pictures).to_have_count(2)
    for picture, width in zip(pictures.all(), (1600, 90), strict=True):
        expect(picture).to_have_js_property("naturalWidth", width)
    assert page.evaluate("document.documentElement.scrollWidth") == 320


@pytest.mark.parametrize(
    ("first", "second", "expected_rows"),
    [
        ("abc", "aXYbc", "aa -X -Y bb cc"),
        ("abc", "aXc", "aa bX cc"),
        ("aab", "ab", "aa a- bb"),
        ("ab", "ba", "a- bb -a"),
        ("", "a", "-a"),
    ],
)
@pytest.mark.slow
@pytest.mark.ci
def test_align_lines_pairs_equal_lines(open_report, harbor_report, first, second, expected_rows):
    rows = open_report(harbor_report).evaluate(
        "([a, b]) => alignLines(a, b).map(([i, j]) => (a[i] ?? '-') + (b[j] ?? '-'))",
        [list(first), list(second)],
    )
    assert rows == expected_rows.split()


@pytest.mark.slow
@pytest.mark.ci
def test_diff_ignores_findings_and_marks_absent_file(open_report, release_notes_report):
    page = open_report(release_notes_report, "#code?a=notes/no_skill/rep2&b=notes/with_skill/rep2")
    expect(page.locator("#diffs > details > summary")).to_have_text(
        [
            "NOTES.md no difference shown",
            "a/draft.txt no difference shown",
            "logo.svg 1 line differs",
        ]
    )
    expect(page.locator("#diffs .note")).to_have_text("no_skill, rep 2: no such file.")
    page.get_by_label("Second run").select_option("notes/with_skill/rep0")
    expect(page.locator("#diffs details").first.locator(".changed > *")).to_have_text(
        ["Released 3/4/26.", "Released 2026-04-03."]
    )
    expect(page.locator(".diff summary")).to_have_text(["76 identical lines", "34 identical lines"])


def test_plot_point_opens_its_run(open_report, rehearsal_report):
    page = open_report(rehearsal_report)
    expect(page.locator("#tasks .dot")).to_have_count(27)
    point = page.locator("#tasks svg a", has_text="T2_ordinal/no_skill/rep1")
    point.click()
    expect(page.locator("#run h1")).to_have_text("T2_ordinal / no_skill / rep 1")


@pytest.mark.slow
def test_keyboard_filters_sorts_and_pages_through_runs(open_report, rehearsal_report, scores):
    page = open_report(rehearsal_report, "#runs")
    page.get_by_role("checkbox", name="no_skill").press("Space")
    expect(page.locator(RUN_ROW_SELECTOR)).to_have_count(15)
    for _ in range(2):
        page.get_by_role("button", name="Cost of a run").press("Enter")
    page.reload()
    arm_runs = [run.run for run in scores.runs if run.run.arm == "with_skill"]
    runs_by_descending_cost = sorted(arm_runs, key=lambda run: -run.attempt.cost_usd)

    page.locator(f"{RUN_ROW_SELECTOR} a").first.press("Enter")
    expect(page.locator("#run-position")).to_have_text("1 of 15")
    page.locator("#next").focus()
    for position in (2, 3):
        page.keyboard.press("Enter")
        expect(page.locator("#run-position")).to_have_text(f"{position} of 15")
    expect(page.locator("#run-detail")).to_contain_text(runs_by_descending_cost[2].key)


@pytest.mark.slow
def test_side_by_side_view_marks_lines_that_differ_between_arms(open_report, rehearsal_report):
    page = open_report(rehearsal_report)
    page.locator("#tasks tr", has_text="T2_ordinal").get_by_text("side by side").click()
    first, second = page.locator(".diff .changed").first.locator("> *").all()
    expect(first).to_have_text("# The no_skill run, rep 0")
    expect(second).to_have_text("# The with_skill run, rep 0")
    expect(page.locator(".diff .changed")).to_have_count(2)
    assert first.bounding_box()["y"] == second.bounding_box()["y"]
    assert first.bounding_box()["x"] < second.bounding_box()["x"]

    page.get_by_label("Second run").select_option("T2_ordinal/with_skill/rep2")
    expect(page.locator(".diff")).to_contain_text("# The with_skill run, rep 2")
    page.locator("#pickers [name=task]").select_option("T4_mixture")
    expect(page.get_by_label("Second run")).to_have_value("T4_mixture/with_skill/rep0")
    page.go_back()
    expect(page.locator("#overview")).to_be_visible()


def test_unknown_run_or_tag_in_url_shows_message(open_report, rehearsal_report):
    page = open_report(rehearsal_report, "#run?id=gone")
    expect(page.locator("#run-detail")).to_have_text("This report has no such run.")
    page.evaluate("location.hash = '#runs?tag=gone&sort=%'")
    expect(page.locator("#no-runs")).to_be_visible()


def test_untrusted_text_is_escaped_and_fits_narrow_viewport(
    open_report, hostile_report, hostile_text
):
    page = open_report(hostile_report, width=360)

    def assert_page_is_intact():
        assert page.locator("img, main script").count() == 0
        assert "skillbench report" in page.title()
        assert page.evaluate("document.documentElement.scrollWidth") == 360

    expect(page.locator("#caveats")).to_contain_text(hostile_text)
    assert_page_is_intact()
    page.locator("#errors code a").first.click()
    expect(page.locator(".shown")).to_be_visible()
    page.locator("#run-position").click()
    expect(page.locator(RUN_ROW_SELECTOR)).to_have_count(4)
    assert_page_is_intact()
    page.locator(f"{RUN_ROW_SELECTOR} a").first.click()
    expect(page.locator("#run .code li").first).to_have_text(hostile_text)
    expect(page.locator("#transcript .text")).to_contain_text(hostile_text.partition(" ]]>")[0])
    assert_page_is_intact()
    page.get_by_text("Compare with another arm").click()
    expect(page.locator(".diff [data-number]").first).to_have_text(hostile_text)
    assert_page_is_intact()


@pytest.mark.slow
def test_page_with_3000_runs_is_browsable(open_report, build_report):
    report_directory = build_report(fabricate_scores(reps=300), output_length=20_000)
    assert (report_directory / "report.html").stat().st_size < 14_000_000
    page = open_report(report_directory)
    assert page.locator("*").count() < 20_000
    page.get_by_role("link", name="3,000 runs").click()
    expect(page.locator(RUN_ROW_SELECTOR)).to_have_count(200)
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(RUN_ROW_SELECTOR)).to_have_count(400)
    page.locator(f"{RUN_ROW_SELECTOR} a").last.click()
    expect(page.locator("#transcript")).to_contain_text("Finished")


@pytest.mark.slow
@pytest.mark.ci
def test_run_pages_over_size_limits_are_compressed_then_shortened(
    open_report, build_report, monkeypatch
):
    monkeypatch.setattr(run_pages, "MAX_PLAIN_CHARACTERS", 1)
    monkeypatch.setattr(run_pages, "MAX_COMPRESSED_BYTES", 1000)
    scores = fabricate_scores(2, reps=4, baseline=1, effect=0)
    report_directory = build_report(scores, output_length=100_000)
    assert "Finished " not in (report_directory / "report.html").read_text()
    page = open_report(report_directory, "#run?id=T1_hierarchical/with_skill/rep0")
    expect(page.locator("#transcript")).to_contain_text("Finished")
    page.evaluate("location.hash = '#run?id=T2_ordinal/with_skill/rep3'")
    expect(page.locator("#run-detail")).to_contain_text("The page has no room")
    expect(page.locator("#score")).to_contain_text("of 14")
