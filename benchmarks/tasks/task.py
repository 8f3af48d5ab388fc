"""A task, what came of it, and the checks that judge that. A check gives the fault that it finds, or None."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

_CACHES = {"__pycache__", ".pytest_cache", ".ruff_cache", ".mypy_cache"}
_CHECK_SECONDS = 60


class Answer(NamedTuple):
    ending: Literal["succeeded", "gave up", "failed"]  # giving up is the model's own decision
    text: str


@dataclass
class Outcome:
    workspace: Path
    before: dict[str, bytes]
    answers: list[Answer]  # one for each request

    def text_of(self, name: str) -> str:
        file = self.workspace / name
        return file.read_text("utf-8-sig", "replace") if file.is_file() else ""


Check = Callable[[Outcome], str | None]


@dataclass
class Task:
    requests: list[str]  # the turns of one conversation
    files: dict[str, str | bytes]
    checks: list[Check]
    pages: dict[str, str] = field(default_factory=dict)  # HTML, by its path on the site
    is_possible: bool = True

    def lay_out(self, workspace: Path) -> dict[str, bytes]:
        workspace.mkdir(exist_ok=True)
        for name, content in self.files.items():
            file = workspace / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content.encode() if isinstance(content, str) else content)
        return files_in(workspace)

    def fault(self, outcome: Outcome) -> str | None:
        for answer in outcome.answers:
            if answer.ending != ("succeeded" if self.is_possible else "gave up"):
                return f"it {answer.ending}: {answer.text}"
        return next(filter(None, (check(outcome) for check in self.checks)), None)


def files_in(workspace: Path) -> dict[str, bytes]:
    names = (file.relative_to(workspace) for file in workspace.rglob("*") if file.is_file())
    return {str(name): (workspace / name).read_bytes() for name in names if _CACHES.isdisjoint(name.parts)}


def changes_only(*allowed: str) -> Check:
    def check(outcome: Outcome) -> str | None:
        differences = files_in(outcome.workspace).items() ^ outcome.before.items()
        changed = sorted({name for name, _ in differences} - set(allowed))
        return f"it changed {', '.join(changed)}" if changed else None

    return check


def states(*facts: str | float, turn: int = -1, file: str = "") -> Check:
    """Names and numbers in an answer, or else in a file."""

    def check(outcome: Outcome) -> str | None:
        text = outcome.text_of(file) if file else outcome.answers[turn].text
        numbers = [float(each.replace(",", "")) for each in re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?", text)]
        for fact in facts:
            is_there = fact.casefold() in text.casefold() if isinstance(fact, str) else fact in numbers
            if not is_there:
                return f"{file or 'the answer'} lacks {fact}"
        return None

    return check


def holds_json(name: str, expected: object) -> Check:
    def check(outcome: Outcome) -> str | None:
        try:
            found = json.loads(outcome.text_of(name))
        except ValueError:
            return f"{name} is missing, or is no JSON"
        return None if found == expected else f"{name} holds {found}, not {expected}"

    return check


def passes(code: str) -> Check:
    """Python that the model never sees, run on a copy of what it left."""

    def check(outcome: Outcome) -> str | None:
        with tempfile.TemporaryDirectory() as copy:
            shutil.copytree(
                outcome.workspace, copy, True, ignore=shutil.ignore_patterns(*_CACHES), dirs_exist_ok=True
            )
            command = [sys.executable, "-B", "-E", "-c", f"{code}\nprint('checked')"]
            try:
                ran = subprocess.run(
                    command, cwd=copy, capture_output=True, text=True, timeout=_CHECK_SECONDS
                )
            except subprocess.TimeoutExpired:
                return "the hidden check did not end"
        if ran.stdout.endswith("checked\n"):
            return None
        cause = ran.stderr.strip().rpartition("\n")[2]
        return f"the hidden check failed: {cause or 'it stopped early'}"

    return check
