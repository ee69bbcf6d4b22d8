"""Test the captions of the Snakemake report, in `workflow/report`."""

from types import SimpleNamespace

import pytest
from docutils.core import publish_parts
from jinja2 import StrictUndefined, Template

from skillbench.paths import SHIPPED_DIRECTORY

CAPTION_NAMES = [
    *("workflow", "effects", "criteria", "cost", "summary", "effects_table"),
    *("verdict", "gate", "provenance", "page"),
]


@pytest.mark.parametrize("name", CAPTION_NAMES)
def test_caption_starts_with_notice_only_in_rehearsal(name):
    source = (SHIPPED_DIRECTORY / "workflow" / "report" / f"{name}.rst").read_text(encoding="utf-8")
    template = Template(source, undefined=StrictUndefined, trim_blocks=True)
    rehearsed, paid = (
        publish_parts(
            template.render(snakemake=SimpleNamespace(config={"agent": agent})),
            writer="html",
            settings_overrides={"halt_level": 1},
        )["body"]
        for agent in ("rehearsal", "claude")
    )
    assert rehearsed.startswith("<p><strong>Rehearsal.")
    assert paid.startswith("<p>")
    assert "ehears" not in paid
