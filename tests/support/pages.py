"""Open `report.html` in a real browser, and check its links, its figures and its layout."""

from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
VIEWPORT_WIDTHS = (320, 390, 740, 844, 1024, 1280)
MAX_AUDITED_RUN_COUNT = 30
AUDIT_SCRIPT = Path(__file__).with_name("page_audit.js").read_text()


@contextmanager
def open_browser_page(chromium_path):
    """Yield an offline page, and a list of its console messages, errors, dialogs and requests."""
    events = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path, args=OFFLINE_FLAGS)
        page = browser.new_context(offline=True).new_page()
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        for event in ("console", "pageerror", "dialog", "request"):
            page.on(event, lambda payload: events.append(payload))
        yield page, events
        browser.close()


def audit_links(page):
    """Assert that every link in the open report lands, and that every linked figure adds up.

    Return the number of `figures`, `counts` and `lines` that were checked.
    """
    page.evaluate(AUDIT_SCRIPT)
    result = page.evaluate("audit.auditOverviewLinks()")
    run_ids = page.evaluate("runs.map((run) => run.id)")[:MAX_AUDITED_RUN_COUNT]
    errors = result["errors"] + page.evaluate("(ids) => ids.flatMap(audit.auditRunLinks)", run_ids)
    assert not errors, errors
    return result["counts"]


def audit_layout(page, widths=VIEWPORT_WIDTHS):
    """Assert that nothing overflows, and no arm's name breaks, in any view at any of `widths`."""
    page.evaluate(AUDIT_SCRIPT)
    for width in widths:
        page.set_viewport_size({"width": width, "height": 800})
        errors = page.evaluate("audit.listViews().flatMap(audit.auditLayout)")
        assert not errors, (width, errors)


def audit_study_page(study_directory, chromium_path):
    """Assert that the links, figures and layout of the report in `study_directory` are right."""
    with open_browser_page(chromium_path) as (page, _):
        page.goto((study_directory / "results/analysis/report.html").as_uri())
        assert all(audit_links(page).values())
        audit_layout(page, (320, 740, 1280))
