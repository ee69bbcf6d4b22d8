import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillbench.skills.skill import Skill, get_front_matter
from skillbench.skills.variants import ablate_skills, create_placebo
from support.fake_api import SKILL_TEXT


def test_ablation_removes_subsections_and_ignores_headings_in_code():
    skill = Skill(name="s", text=SKILL_TEXT)
    [ablated_skill] = ablate_skills([skill], ["## priors"])
    assert (
        ablated_skill.text
        == SKILL_TEXT[: SKILL_TEXT.index("## Priors")] + SKILL_TEXT[SKILL_TEXT.index("## Checks") :]
    )
    assert "HalfNormal" in ablate_skills([skill], ["Checks"])[0].text


@pytest.mark.parametrize(
    ("target", "expected_paths"),
    [("references/a.md", ["references/aa.md", "b.py"]), ("references/", ["b.py"])],
)
def test_ablation_removes_file_or_directory(target, expected_paths):
    files = dict.fromkeys(["references/a.md", "references/aa.md", "b.py"], b"")
    [ablated_skill] = ablate_skills([Skill(name="s", text=SKILL_TEXT, files=files)], [target])
    assert (list(ablated_skill.files), ablated_skill.text) == (expected_paths, SKILL_TEXT)


@given(st.text(min_size=1), st.integers(1, 300), st.booleans())
def test_placebo_has_same_length_as_skill(text, repeat_count, keep_front_matter):
    skill = Skill(name="s", text=f"---\nname: s\n---\n{text * repeat_count}")
    placebo = create_placebo(skill, keep_front_matter=keep_front_matter)
    assert len(placebo.text) == len(skill.text)
    assert get_front_matter(placebo.text) == (
        get_front_matter(skill.text) if keep_front_matter else ""
    )
