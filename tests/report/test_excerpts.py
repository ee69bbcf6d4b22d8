import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillbench.agents.transcript import TranscriptStep
from skillbench.report import excerpts


def test_read_file_excerpts_reads_only_text_inside_directory_within_budget(tmp_path):
    contents = {
        "a.py": b"caf\xe9 " + b"x" * 30,
        "b.bin": b"\x89\0",
        "c.csv": b"1\n" * 10**6,
        "d.md": b"d",
    }
    (tmp_path / "files").mkdir()
    for name, content in contents.items():
        (tmp_path / "files" / name).write_bytes(content)
    (tmp_path / "private").write_text("private")
    (tmp_path / "files/link").symlink_to(tmp_path / "private")
    unreadable_names = ["../private", str(tmp_path / "private"), "link", "pruned"]
    files = excerpts.read_file_excerpts(
        tmp_path / "files", [*unreadable_names, *contents], character_budget=5000
    )
    assert [len(file.text) for file in files] == [0, 0, 0, 0, 35, 0, 5000 - 35, 0]
    assert [file.name for file in files if file.text and file.is_truncated] == ["c.csv"]


LONG_TEXTS = st.builds(
    lambda letter, length: letter * length, st.sampled_from('a"━'), st.integers(0, 9000)
)


@given(st.lists(LONG_TEXTS, min_size=1, max_size=4), st.integers(250, 5000))
def test_truncate_text_retains_every_error_and_counts_omitted_characters(parts, max_length):
    errors = {f"tag {index}": f"Error {index}." for index in range(len(parts) - 1)}
    full_text = "".join(
        part + line for part, line in zip(parts, [*errors.values(), ""], strict=True)
    )
    fragments = excerpts.truncate_text(full_text, max_length, errors)
    position = 0
    for fragment in fragments:
        assert full_text.startswith(fragment.text, position + fragment.omitted_character_count)
        position += fragment.omitted_character_count + len(fragment.text)
    assert position == len(full_text)
    assert {fragment.tag: fragment.text for fragment in fragments if fragment.tag} == errors
    assert sum(len(fragment.text) for fragment in fragments if not fragment.tag) <= max_length
    assert any(fragment.omitted_character_count for fragment in fragments) <= (
        len(full_text) > max_length
    )


def truncate_steps(texts, tags_by_step=None):
    steps = excerpts.truncate_transcript(
        [TranscriptStep("text", text) for text in texts], tags_by_step or {}, character_budget=5000
    )
    return steps, ["".join(fragment.text for fragment in step.fragments) for step in steps]


def test_truncate_transcript_shortens_longest_steps_first():
    _, texts = truncate_steps(["\x1b[32mshort\x1b[0m", "a" * 2000, "b" * 10**6])
    assert texts[:2] == ["short", "a" * 2000]
    assert sum(map(len, texts)) == pytest.approx(5000, abs=2)


def test_truncate_transcript_retains_first_last_and_tagged_steps():
    steps, texts = truncate_steps(map(str, range(5000)), {2500: {"an error": "2500"}})
    assert {"0", "2499", "2500", "4999"} < set(texts)
    assert len(steps) < 30
    assert len(steps) + sum(step.omitted_step_count for step in steps) == 5000
