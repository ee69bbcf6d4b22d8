from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillbench.skills.links import find_dead_links, find_mentioned_paths


@given(st.text("ab./()[]`<>\n #%0", max_size=40))
def test_mentioned_paths_stay_inside_skill_directory(text):
    assert all(
        ".." not in Path(path).parts and path[0] != "/"
        for path in find_mentioned_paths("a/b.md", text)
    )
    assert all(find_dead_links({"s/SKILL.md": text}, []))


@pytest.mark.parametrize(
    ("text", "expected_path"),
    [
        ("[a](my%20notes.md#top)", "my notes.md"),
        ('[`a`](<my notes.md> "Title")', "my notes.md"),
        ("[a](notes(v2)_old.md)", "notes(v2)_old.md"),
        ("[![a](my%20plot.png)](https://example.com)", "my plot.png"),
        ("[a][1]\n\n[1]: <my notes.md>", "my notes.md"),
        ("[a](${CLAUDE_SKILL_DIR}/notes.md)", "notes.md"),
        ("<important>\n[a](my%20notes.md)\n</important>", "my notes.md"),
        ("Steps:\n\n    [a](my%20notes.md)", "my notes.md"),
        ("Read `references/notes.md`.", "references/notes.md"),
    ],
)
def test_link_is_mentioned_and_is_dead_unless_target_exists(text, expected_path):
    assert expected_path in find_mentioned_paths("SKILL.md", text)
    assert find_dead_links({"s/SKILL.md": text}, []) == [expected_path]
    assert find_dead_links({"s/SKILL.md": text}, [f"s/{expected_path}"]) == []


@pytest.mark.parametrize(
    "text", ["`[a](a.md)`", "````md\n```\n[a](a.md) references/a.md\n```\n````", "[^1]: a.md"]
)
def test_path_in_code_or_footnote_is_mentioned_but_is_not_dead_link(text):
    assert "a.md" in find_mentioned_paths("SKILL.md", text)
    assert find_dead_links({"s/SKILL.md": text}, []) == []
