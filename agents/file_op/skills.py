"""The project's Agent Skills, each offered as an action that gives its instructions or one of its files."""

import asyncio
import json
import os
import re
import sys
from collections.abc import Awaitable, Callable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from switchboard import Agent, Context, InputError
from switchboard.agents.file_op import reading
from switchboard.agents.file_op.walk import shown, walk
from switchboard.agents.shared.protected_files import confirm_access
from switchboard.agents.shared.workspace import is_private, locate, skill_files
from switchboard.config import project_dir
from switchboard.documents import DocumentReader
from switchboard.files import explained, parse_yaml, textfile

_PREFIX = "skill-"
_DESCRIPTION_CHARS = 1024  # as the format allows
_LISTED = 50  # of a skill's other files
_FRONT = re.compile(r"\s*^---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
# Other programs accept `description: Use when: ...`, which YAML does not.
_BARE_COLON = re.compile(r"""^(description: +)([^\s"'|>].*: .*)$""", re.MULTILINE)


class Skill(NamedTuple):
    name: str
    file: str  # its SKILL.md, from the project
    description: str
    hidden: bool
    body: str


class Skills:
    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.description = agent.info.description
        self.found: tuple[list[Skill], list[str]] = [], []

    async def offer(self) -> None:
        """Makes the agent's actions follow the folders. Its description names the skills that are broken."""
        found = await asyncio.to_thread(discover, project_dir().resolve())
        if found == self.found:
            return
        skills, problems = self.found = found
        for name in [name for name in self.agent.handlers if name.startswith(_PREFIX)]:
            del self.agent.handlers[name]
        for skill in skills:
            self.agent.action(name=_PREFIX + skill.name, hidden=skill.hidden)(_action(skill))
        notes = [f"Skipped the skill {problem}" for problem in problems]
        self.agent.info.description = " ".join([self.description, *notes])
        for note in notes:
            print(note, file=sys.stderr)


def discover(project: Path) -> tuple[list[Skill], list[str]]:
    """The skills, and what is wrong with each that cannot be used."""
    skills: dict[str, Skill] = {}
    problems = []
    for file in skill_files(project):
        try:
            skill = load(project, str(file.relative_to(project)))
        except InputError as error:
            problems.append(shown(str(error)))
            continue
        first = skills.setdefault(skill.name, skill)
        if (first.description, first.body) != (skill.description, skill.body):
            problems.append(f"{skill.file}: {first.file} has the name '{skill.name}' too.")
    return list(skills.values()), problems


def load(project: Path, file: str) -> Skill:
    target = locate(project, file)
    with explained(file):
        if shown(file) != file:
            raise InputError("its folder's name is not UTF-8.")
        if is_private(project, file, target):
            raise InputError("it is, or leads to, a hidden or configuration file.")
        text = re.sub(r"\r\n?", "\n", textfile.load(target).text)
        if not (front := _FRONT.match(text)):
            raise InputError("it must start with `name` and `description` between two lines of ---.")
    spaced = front[1].replace("\xa0", " ")  # as text that was copied from a web page has
    quoted = _BARE_COLON.sub(lambda line: line[1] + json.dumps(line[2], ensure_ascii=False), spaced)
    data = parse_yaml("\n" * text.count("\n", 0, front.start(1)) + quoted, file).data
    fields = {key.lower(): value for key, value in data.items()} if isinstance(data, dict) else {}
    description = fields.get("description")
    if not isinstance(description, str) or not description.strip():
        raise InputError(f"{file}: it needs a `description` that says when to use it.")
    name = re.sub(r"[^\w-]+", "-", str(fields.get("name") or Path(file).parent.name).strip().lower())[:64]
    description = " ".join(description.split())[:_DESCRIPTION_CHARS]
    hidden = fields.get("disable-model-invocation") is True
    return Skill(name, file, description, hidden, text[front.end() :].strip())


def _action(skill: Skill) -> Callable[..., Awaitable[str]]:
    async def use(ctx: Context, file: str = "") -> str:
        project, folder = project_dir().resolve(), os.path.dirname(skill.file)
        if not file:
            return await asyncio.to_thread(_instructions, project, skill.file, ctx.workspace)
        path = os.path.join(folder, file.removeprefix(f"{folder}/"))
        target = locate(project, path)
        if not target.is_relative_to(locate(project, folder)):
            raise InputError(f"{file} is outside the skill's folder, {folder}.")
        await confirm_access(ctx, project, path, target, "read")
        with explained(path), DocumentReader() as documents:
            return await asyncio.to_thread(reading.read, target, "", "", "", documents)

    use.__doc__ = f"Instructions to read first. {skill.description}"
    return use


def _instructions(project: Path, file: str, workspace: Path) -> str:
    folder = locate(project, os.path.dirname(file))
    everything = walk(folder, folder, lambda found: not found.path.startswith("."), lambda *_: None)
    files = (found.path for found in everything if not found.is_folder and not found.path.startswith("."))
    others = list(islice((name for name in files if name != os.path.basename(file)), _LISTED + 1))
    body = load(project, file).body
    if not others:
        return body
    listed = ", ".join(others[:_LISTED]) + (", …" if others[_LISTED:] else "")
    place = os.path.relpath(folder, workspace.resolve())
    return body + shown(f"\n\nThis skill's files are in {place}/. To read one, give it as `file`: {listed}")
