import json
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from skillbench.errors import UserError
from support.plans import create_test_plan


def build_skill_text(name, body="Advice."):
    return f"---\nname: {name}\ndescription: About {name} in PyMC\n---\n{body}\n"


def plan_skill(skill, **settings):
    arms = {"control": {}, "treatment": {"skill": True, **settings}}
    return create_test_plan({"skill": skill, "conditions": arms, "tasks": "T1_hierarchical"})


def load_skill_arm(skill, **settings):
    return plan_skill(skill, **settings).arms["treatment"]


def test_skill_file_includes_mentioned_files_and_notes_dead_links(write_files):
    text = (
        "See [priors](references/priors.md#top), `my notes.md` and faq.md.\n"
        "Run `python ${CLAUDE_SKILL_DIR}/scripts/run.py`. Copy from assets/fonts/.\n"
        "[Gone](references/gone.md), [up](../shared.md), [key](evals/evals.json), "
        "[web](https://example.com/a.md) and scripts/lost.py."
    )
    mentioned_files = {
        "references/priors.md": "More in [scales](deep/scales.md).",
        "references/deep/scales.md": "Back to [priors](../priors.md). Use tool.py.",
        "references/faq.md": "",
        "my notes.md": "",
        "tool.py": "import helper",
        "helper.py": "",
        "scripts/run.py": "",
        "scripts/schema.xsd": "",
        "assets/fonts/a.ttf": "",
    }
    other_files = {
        "SKILL.md": text,
        "README.md": "",
        "references/unused.md": "",
        "evals/evals.json": "",
    }
    write_files(
        {f"s/{name}": content for name, content in (mentioned_files | other_files).items()}
        | {"shared.md": ""}
    )
    plan = plan_skill("s/SKILL.md")
    assert plan.arms["treatment"].readable_files == sorted(mentioned_files)
    note = plan.notes[-1]
    assert note.endswith(": ../shared.md, evals/evals.json, references/gone.md, scripts/lost.py.")


def test_skill_file_in_study_root_excludes_study_files(write_files):
    text = "Read config.yaml, data/x.csv, results/ and a.md."
    write_files(
        {"SKILL.md": text, "config.yaml": "reps: 1", "data/x.csv": "", "results/a": "", "a.md": ""}
    )
    assert load_skill_arm("SKILL.md").readable_files == ["a.md"]


def test_answer_keys_are_withheld_at_any_depth(write_files):
    expected_paths = [
        "assets/app/tests/test_a.py",
        "references/evaluation.md",
        "scripts/ab_test.py",
    ]
    expected_paths = sorted(
        [*expected_paths, "google-workspace/a.md", "references/eval_config.yaml"]
    )
    answer_key_paths = [
        *("evals/files/a.csv", "references/evals.json", "trigger-evals.json", "tests/test_a.py"),
        *("mine/one/prompt.md", "mine/one/rubric.yaml", "assets/x/solution/solve.sh"),
        *("s-workspace/iteration-1/out.txt", "old/results/store/a", "old/config.yaml", "s.skill"),
    ]
    write_files(
        {f"s/{name}": "" for name in expected_paths + answer_key_paths}
        | {"s/SKILL.md": build_skill_text("s", " ".join(answer_key_paths))}
    )
    write_files({"s/cases.json": json.dumps([{"query": "Go.", "expected": "Gone"}])})
    write_files({"s/assets/copy.json": json.dumps([{"prompt": "Go.", "assertions": ["Gone"]}])})
    Path("s/references/link.md").symlink_to("../evals/files/a.csv")
    with zipfile.ZipFile("s/release.zip", "w") as archive:
        archive.writestr("s/evals/evals.json", "")
    plan = create_test_plan({"skill": "s", "tasks": "s/cases.json"})
    assert plan.arms["with_skill"].readable_files == expected_paths
    assert not set(load_skill_arm("s/SKILL.md").readable_files) & set(answer_key_paths)


def test_skill_directory_excludes_hidden_study_and_external_files(write_files, monkeypatch):
    write_files(
        {
            "s/SKILL.md": build_skill_text("s"),
            "s/assets/.lint": "",
            "s/study/notes.md": "",
            "outside": "",
        }
    )
    write_files({"s/.secret": "", "s/assets/.env": "", "s/assets/.git/config": ""})
    monkeypatch.chdir("s/study")
    assert load_skill_arm("..").readable_files == ["assets/.lint"]
    Path("../key").symlink_to("../outside")
    with pytest.raises(UserError, match="symbolic link to a path outside the skill's directory"):
        load_skill_arm("..")
    with pytest.raises(UserError, match="is the study directory"):
        load_skill_arm(".")


@pytest.mark.parametrize("path", ["s", "s/SKILL.md"])
def test_skill_assets_exclude_env_files(write_files, path):
    names = ["assets/.env", "assets/.env.local", "assets/.env.example"]
    write_files({f"s/{name}": "x" for name in names})
    write_files({"s/SKILL.md": build_skill_text("s", f"Copy assets/, with {' '.join(names)}.")})
    [skill] = load_skill_arm(path).skills
    assert list(skill.files) == ["assets/.env.example"]


def test_skills_load_from_repository_or_path_list(write_files):
    write_files(
        {
            "repo/skills/test/SKILL.md": build_skill_text("b", "See [a](../a/SKILL.md)."),
            "repo/.claude/skills/a/SKILL.md": build_skill_text("a"),
            "repo/.claude/skills/a/more.md": "",
            "repo/evals/fixture/SKILL.md": build_skill_text("fixture"),
            "empty/README.md": "",
        }
    )
    repository_plan = plan_skill("repo")
    list_plan = plan_skill(["repo/skills/test", "repo/.claude/skills/a"])
    assert repository_plan.arms["treatment"].description == "a + b, loaded on demand"
    assert list_plan.arms["treatment"].description == "a + b, appended to the system prompt"
    assert repository_plan.arms["treatment"].readable_files == ["a/more.md"]
    assert repository_plan.notes == ()
    assert [skill.name for skill in load_skill_arm("repo", without="b").skills] == ["a"]
    with pytest.raises(
        UserError, match=r"empty: no SKILL.md in this directory or its subdirectories"
    ):
        load_skill_arm("empty")
    with pytest.raises(UserError, match="the same `name`"):
        load_skill_arm(["repo", "repo/skills/test"])


def test_skills_with_non_latin_names_remain_distinct(write_files):
    write_files(
        {
            f"repo/{name}/SKILL.md": build_skill_text(name)
            for name in ("\u8868\u683c", "\u6587\u6863")
        }
    )
    assert len(load_skill_arm("repo").skills) == 2


def test_mcp_servers_are_rejected_or_omitted_from_plugin(write_files):
    write_files(
        {"p/.claude-plugin/plugin.json": "{}", "p/.mcp.json": '{"mcpServers": {"docs": {}}}'}
    )
    for path in ("p", "p/.mcp.json"):
        with pytest.raises(UserError, match="MCP servers cannot be measured"):
            load_skill_arm(path)
    write_files({"p/commands/go.md": build_skill_text("go")})
    plan = plan_skill("p")
    assert plan.arms["treatment"].description.startswith("the plugin p less its MCP servers")
    assert plan.notes[-1].endswith("The plugin is measured without docs.")


@pytest.mark.parametrize(
    "text", ["No front matter.", "---\ndescription: a\nm:\n  by: [A](b)\n---\nC"]
)
def test_native_delivery_rejects_skill_not_listed_to_model(write_files, text):
    write_files({"repo/s/SKILL.md": text})
    assert not load_skill_arm("repo").is_native
    with pytest.raises(UserError, match="would never be told"):
        load_skill_arm("repo/s", delivery="native")


@pytest.mark.parametrize("path", ["s", "s/SKILL.md"])
def test_revision_loads_committed_skill(write_files, require_program, path):
    def commit_all():
        git = [require_program("git"), "-c", "user.name=t", "-c", "user.email=t@example.com"]
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "More"]):
            subprocess.run([*git, *arguments], check=True)

    write_files({"README.md": ""})
    commit_all()
    write_files(
        {"s/SKILL.md": build_skill_text("s", "See references/a.md."), "s/references/a.md": "A"}
    )
    commit_all()
    committed_skills = load_skill_arm(path).skills
    write_files({"s/SKILL.md": "New"})
    shutil.rmtree("s/references")
    assert (
        load_skill_arm(path, revision="HEAD").skills
        == committed_skills
        != load_skill_arm(path).skills
    )
    assert committed_skills[0].files == {"references/a.md": b"A"}
    with pytest.raises(UserError, match='at revision "HEAD~": the path does not exist'):
        load_skill_arm(path, revision="HEAD~")
    with pytest.raises(UserError, match='at revision "--help": unknown revision'):
        load_skill_arm(path, revision="--help")
