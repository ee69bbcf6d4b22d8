"""Remove a skill's text, and the calls that load it, from what the judge is shown."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path, PurePosixPath

from skillbench.agents.activity import SKILLS_ROOT, SimpleCommand, parse_calls
from skillbench.agents.transcript import TranscriptStep
from skillbench.skills.skill import Skill

PATH_IN_SKILLS = re.compile(rf"{SKILLS_ROOT.pattern}(?P<suffix>(?:/[\w.-]+)*)(?P<slash>/?)")
# Relative to `SKILLS_ROOT`: that directory itself, or the directory of a skill or a plugin.
SKILL_DIRECTORY = re.compile(r"(?:/[^/]+)?|.*/(?:skills|plugins)(?:/[^/]+)?")
TEMPLATE_PATH = re.compile("asset|template", re.IGNORECASE)
# What `ls -l`, `cat -n`, `grep -n` and the like print before a line.
LINE_PREFIX = re.compile(r"\A(?:[-d][-rwx]{9}.* |(?:\S+?[:-](?=\S))?\s*(?:\d+[\t:-])?)")
# Less output than this may equal a part of the skill by chance, as a script's "OK" does.
MIN_QUOTED_LINE_COUNT = 3
MIN_QUOTED_CHARACTERS = 80


def remove_skill_paths(text: str) -> str:
    """Reduce each path of a skill's file in `text` to its name, and a skill's directory to "."."""

    def shorten_path(match: re.Match[str]) -> str:
        if match["slash"] or SKILL_DIRECTORY.fullmatch(match["suffix"]):
            return f".{match['slash']}"
        return match["suffix"].rpartition("/")[2]

    return PATH_IN_SKILLS.sub(shorten_path, text)


def remove_skill_copies(
    files: Mapping[str, Path], skills: Sequence[Skill], mentioned_paths: set[str]
) -> dict[str, Path]:
    """Return `files`, by name, without the copies of SKILL.md and Markdown references of `skills`.

    A copy of a template stays. So does any copy of a reference that is at the top level or in
    `mentioned_paths`, because the agent may have used it as a template.
    """
    instructions = {text for skill in skills for text in skill.texts_by_skill_name.values()}
    references = {
        text
        for skill in skills
        for path, text in skill.markdown_files.items()
        if not TEMPLATE_PATH.search(path)
    }

    def is_copy(name: str) -> bool:
        if not (skills and name.lower().endswith(".md")):
            return False
        text = files[name].read_bytes().decode(errors="replace")
        is_deliverable = "/" not in name or name in mentioned_paths
        return bool(text) and (text in instructions or (text in references and not is_deliverable))

    return {name: path for name, path in files.items() if not is_copy(name)}


def remove_skill_loads(
    steps: Sequence[TranscriptStep], skills: Sequence[Skill]
) -> list[TranscriptStep]:
    """Return `steps` without the calls that load or read `skills`, and without their text.

    A call that also does other work stays, as does one that runs a skill's script. The agent's
    messages are unchanged.
    """
    load_ids = set()
    filtered_ids = set()
    for call, commands in parse_calls(steps):
        if call.tool_kind == "skill":
            load_ids.add(call.call_id)
        elif SKILLS_ROOT.search(call.text) or any(command.is_in_skill for command in commands):
            if _is_skill_view(call, commands):
                load_ids.add(call.call_id)
            elif call.tool_kind != "write":
                filtered_ids.add(call.call_id)
    skill_lines = _collect_lines(skills) if filtered_ids else set()
    blinded_steps = []
    for step in steps:
        if step.kind not in ("tool", "result"):
            blinded_steps.append(step)
        elif step.call_id not in load_ids:
            text = step.text
            if step.kind == "result" and step.call_id in filtered_ids:
                text = _remove_quoted_lines(text, skill_lines)
            blinded_steps.append(replace(step, text=remove_skill_paths(text)))
    return blinded_steps


def _is_skill_view(call: TranscriptStep, commands: Sequence[SimpleCommand]) -> bool:
    """Return whether `call`, which refers to a skill and runs `commands`, only views its files."""
    if call.tool_kind != "shell":
        return call.tool_kind in ("read", "search", "list")
    return all(
        command.is_viewing and all(map(SKILLS_ROOT.match, command.viewed_paths))
        for command in commands
    )


def _collect_lines(skills: Sequence[Skill]) -> set[str]:
    """Return the stripped lines of every file of `skills`, their paths' components, and ""."""
    lines = {"", "SKILL.md"}
    for skill in skills:
        lines.update(part for path in skill.files for part in PurePosixPath(path).parts)
        contents = (content.decode(errors="replace") for content in skill.files.values())
        lines.update(line.strip() for text in (skill.text, *contents) for line in text.splitlines())
    return lines


def _remove_quoted_lines(output: str, skill_lines: set[str]) -> str:
    """Return `output` without its passages of consecutive `skill_lines`, unless they are short."""

    def is_skill_line(line: str) -> bool:
        return line.strip() in skill_lines or LINE_PREFIX.sub("", line).strip() in skill_lines

    remaining_lines = []
    for is_quoted, group in groupby(output.splitlines(), is_skill_line):
        lines = list(group)
        is_long = (
            sum(bool(line.strip()) for line in lines) >= MIN_QUOTED_LINE_COUNT
            or sum(map(len, lines)) >= MIN_QUOTED_CHARACTERS
        )
        if not (is_quoted and is_long):
            remaining_lines += lines
    return "\n".join(remaining_lines)
