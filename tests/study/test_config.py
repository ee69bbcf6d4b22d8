import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillbench.agents.registry import get_agent_version
from skillbench.errors import UserError
from skillbench.paths import SHIPPED_DIRECTORY
from skillbench.study.config import Config, load_config
from skillbench.study.models import get_price
from skillbench.study.planning import create_plan
from support.plans import PATHS, create_test_plan

pytestmark = pytest.mark.usefixtures("working_directory")


def test_shipped_config_file_matches_defaults():
    defaults = load_config(PATHS)
    shutil.copy(SHIPPED_DIRECTORY / "config.yaml", ".")
    shipped = load_config(PATHS)
    assert shipped.model_dump(exclude={"tasks"}) == defaults.model_dump(exclude={"tasks"})
    shipped_plan = create_plan(shipped, PATHS, get_agent_version)
    assert shipped_plan.keys == create_plan(defaults, PATHS, get_agent_version).keys
    assert len(shipped_plan.list_runs()) == 30


def test_every_config_key_is_documented():
    documentation = (SHIPPED_DIRECTORY / "docs/configuration.md").read_text()
    assert [key for key in Config.model_fields if f"`{key}" not in documentation] == []


@pytest.mark.parametrize(
    ("config_text", "expected_message"),
    [
        ("repz: 3", 'config.yaml: unknown key "repz". Did you mean "reps"?'),
        ("Reps: 3", 'Did you mean "reps"?'),
        ("reps: 0", "reps: should be at least 1"),
        ("reps: yes", "reps: should be a number, not true"),
        ("reps: 3\nreps: 4", 'line 2: duplicate key "reps"'),
        ("reps: 9999", "over the limit of 20,000"),
        ("budget_usd: .nan", "budget_usd: should be a finite number"),
        ("budget_usd: 1,5", "budget_usd: should be a plain number"),
        ("budget_usd: $30", 'such as 30 or 0.5, not "$30".'),
        ("reps:", "reps: should be a whole number, but is empty."),
        ("rehearsal: {effect: 3}", "rehearsal.effect: should be at most 1"),
        ("# Nothing yet.", "config.yaml: has no settings"),
        ("skill:", "config.yaml: skill is empty"),
        ("tasks:", "config.yaml: tasks is empty"),
        ("conditions: {a: {}, b: {skill: }}", "conditions.b.skill is empty"),
        ("skill: ~/no-such-skill", "~/no-such-skill ("),
        ("skill: ~no-such-user/a", "~no-such-user/a: No such file"),
        ("skill: /no-such-directory/a", "/no-such-directory/a: No such file"),
        ("agent: cluade", 'agent: unknown value "cluade". Did you mean "claude"?'),
        ("- reps", "expected lines of the form"),
        ("reps: [", "not valid YAML"),
        ("tasks: [T1]", 'unknown task "T1". Did you mean "T1_hierarchical"?'),
        ("tasks: []", "the list is empty"),
        ("tasks: [T2_ordinal, T2_ordinal]", "listed twice"),
        ("tasks: no/evals.json", "no/evals.json: No such file"),
        ("tasks: .", "contains no prompt.md"),
        ("tools: [Bash, WebFetch]", "tools: WebFetch needs the network"),
        ("tools: [edit]", 'Did you mean "Edit"?'),
        ("agent_env: [-r more.txt]", "is not a package"),
        ("skill: nowhere.md", "nowhere.md: No such file"),
        ("model: claude-new-9", "no price is known"),
        ("baseline: noskill", 'Did you mean "no_skill"?'),
        ("conditions: {a: {}}", "at least 2 item(s)"),
        ("conditions: {a: {}, b: {skil: true}}", 'conditions.b: unknown key "skil"'),
        ("conditions: {a: {}, b/c: {}}", "should match the pattern"),
        ("conditions: {a: {}, b: {skill: false, placebo: true}}", "has no skill"),
        ("conditions: {a: {}, b: {}, c: {skill: true, model: haiku}}", "set `control: a`"),
        ("conditions: {a: {}, b: {control: b}}", 'must name another arm, not "b"'),
        ("conditions: {a: {control: b}, b: {}}", "control each other"),
        ("conditions: {a: {}, b: {skill: [1, {}]}}", "should be a path, or a list of paths"),
        ("skill: []", "should be a path, or a list of paths"),
        ("conditions: {a: {}, b: {without: Prior advice}}", 'has no section "Prior advice"'),
        ("rehearsal: {effect: {no_skill: -0.6, with_skill: 0.6}}", "range from -0.6 to 0.6"),
        ("rehearsal: {effect: {with_skil: 0.2}}", 'Did you mean "with_skill"?'),
    ],
)
def test_invalid_config_raises_one_line_user_error(config_text, expected_message):
    Path("config.yaml").write_text(config_text)
    with pytest.raises(UserError) as exception_info:
        create_test_plan()
    assert expected_message in str(exception_info.value)
    assert "\n" not in str(exception_info.value)


def test_load_config_keeps_names_and_revisions_as_strings():
    Path("config.yaml").write_text(
        "baseline: no\nconditions:\n  on: &a {skill: yes, revision: 1.10}\n  no:\n  2: {<<: *a}"
    )
    config = load_config(PATHS)
    assert (list(config.conditions), config.baseline) == (["on", "no", "2"], "no")
    assert (config.conditions["2"].skill, config.conditions["2"].revision) == (True, "1.10")


def test_load_config_accepts_bom_and_crlf():
    Path("config.yaml").write_bytes(b"\xef\xbb\xbfreps: 5\r\n\r\nmodel: Haiku\r\n")
    config = load_config(PATHS)
    assert (config.reps, config.model) == (5, "claude-haiku-5-5")


def test_load_config_parses_string_overrides_and_replaces_entire_keys():
    Path("config.yaml").write_text("conditions: {a: {}, b: {}}\nmargin: 1")
    arms = {"x": "", "y": {"skill": "true", "placebo": "true"}, "z": {"skill": "a.md"}}
    config = load_config(
        PATHS, {"conditions": arms, "margin": "null", "tasks": "T2_ordinal,T4_mixture"}
    )
    assert [arm.skill for arm in config.conditions.values()] == [None, True, Path("a.md")]
    assert (config.margin, config.tasks) == (None, ("T2_ordinal", "T4_mixture"))


YAML_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6),
    lambda children: (
        st.lists(children, max_size=2) | st.dictionaries(st.text(max_size=6), children, max_size=2)
    ),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(list(Config.model_fields)), YAML_VALUES, max_size=2))
def test_config_accepts_any_value_or_names_invalid_key(settings):
    try:
        assert isinstance(Config.from_mapping(settings, "source"), Config)
    except UserError as error:
        assert any(key in str(error) for key in settings)


@pytest.mark.parametrize("name", ["sonnet-5", "opus-5", "opus-4-8", "fable-5"])
def test_listed_model_needs_no_prices_setting(name):
    assert get_price(f"claude-{name}", {}).output > 0
