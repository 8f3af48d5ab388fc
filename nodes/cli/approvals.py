"""Asks the person at the terminal about the steps that wait. The run's other branches go on meanwhile."""

import json
import os
import select
import shlex
import subprocess
import sys
import tempfile
import termios
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from switchboard.common.errors import InputError
from switchboard.common.paths import project_dir, workspace_path
from switchboard.common.secrets.markers import MARKER_START
from switchboard.common.terminal import tell
from switchboard.common.text import read_text
from switchboard.nodes.dataflow.api import Api, route

if TYPE_CHECKING:
    from switchboard.common.protocol.views import RunView, StepView, WaitView


class _Answered(Exception):
    """Somebody answered elsewhere, such as in the workbench."""


def waiting(run: "RunView") -> list[tuple["StepView", "WaitView"]]:
    return [(step, step["wait"]) for step in run["steps"] if step["wait"]]


def describe_wait(run: "RunView", step: "StepView", wait: "WaitView") -> str:
    """What a person needs in order to decide: the whole resolved input, and what it would do to a file."""
    if wait["kind"] == "question":
        return f"{step['id']} asks: {wait['message']}"
    fields = step["input"] if isinstance(step["input"], dict) else {"input": step["input"]}
    lines = [f"{name}:{_field(value)}" for name, value in fields.items()]
    if step["agent"] == "file_op" and (diff := _diff(run, step)):
        lines += ["", diff.rstrip("\n")]
    head = f"{step['id']} waits for approval ({step['agent']}, {step['risk']}). {wait['message']}"
    return "\n".join([head, textwrap.indent("\n".join(lines), "    ")])


def _diff(run: "RunView", step: "StepView") -> str | None:
    from switchboard.common.config.settings import learn_configured_secrets
    from switchboard.common.files.changes import preview
    from switchboard.router.journal.reader import History

    learn_configured_secrets()
    if MARKER_START not in json.dumps([run["workspace"], step["input"]]):
        return preview(Path(run["workspace"]), step["input"])
    exact = History(project_dir()).exact(run["id"])
    return preview(Path(workspace_path(exact.spec.workspace)), exact.steps[step["id"]].input)


def _field(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return "\n" + textwrap.indent(text, "  | ", lambda _: True) if "\n" in text else f" {text}"


def ask_about(api: Api, run_id: str) -> None:
    """Returns once no step of the run waits."""
    while waits := waiting(run := api.get(route("runs", run_id))):
        approvals = [(step, wait) for step, wait in waits if wait["kind"] != "question"]
        try:
            if len(approvals) > 1 and _ask_about_all(api, run, approvals):
                continue
            for step, wait in waits:
                _Prompt(api, run, [step]).ask_about_one(wait)
        except _Answered:
            tell("\nAlready answered.")
        except InputError as error:
            tell(str(error))


def _ask_about_all(api: Api, run: "RunView", waits: list[tuple["StepView", "WaitView"]]) -> bool:
    tell("\n".join(describe_wait(run, step, wait) for step, wait in waits))
    prompt = _Prompt(api, run, [step for step, _ in waits])
    choice = prompt.choose(f"Approve these {len(waits)} steps? [y]es, [n]o, [o]ne by one: ", "yno")
    if choice != "o":
        prompt.decide(choice)
    return choice != "o"


class _Prompt:
    """Answers name their steps, so that one that began to wait after the prompt is never approved unseen."""

    def __init__(self, api: Api, run: "RunView", steps: list["StepView"]) -> None:
        self.api = api
        self.run = run
        self.steps = steps

    def ask_about_one(self, wait: "WaitView") -> None:
        if self.answered():
            return
        tell(describe_wait(self.run, self.steps[0], wait))
        if wait["kind"] == "question":
            return self.send("reply", text=self.read("> "))
        editable = wait["template"] is not None
        options = f"[y]es, [n]o, {'[e]dit, ' * editable}[a]llow {self.steps[0]['agent']} for this run"
        choice = self.choose(f"Approve? {options}: ", "yna" + "e" * editable)
        if choice == "e":
            return self.send("approve", input=edit(wait["template"]))
        self.decide(choice)

    def decide(self, choice: str) -> None:
        if choice == "n":
            return self.send("reject", reason=self.read("Reason (optional): "))
        self.send("approve", allow_agent=choice == "a")

    def send(self, verb: str, **body: Any) -> None:
        for step in self.steps:
            self.api.post(route("runs", self.run["id"], "steps", step["id"], verb), **body)

    def choose(self, question: str, letters: str) -> str:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed before the step showed is no consent
        while (choice := self.read(question).lower()[:1]) not in list(letters):
            pass
        return choice

    def read(self, question: str) -> str:
        tell(question, end="")
        while not select.select([sys.stdin], [], [], 1)[0]:
            if self.answered():
                raise _Answered
        if not (line := os.read(sys.stdin.fileno(), 1 << 16)):
            raise EOFError
        return line.decode(errors="replace").strip()

    def answered(self) -> bool:
        now = {step["id"] for step, _ in waiting(self.api.get(route("runs", self.run["id"])))}
        return any(step["id"] not in now for step in self.steps)


def edit(input: Any) -> Any:
    """The input, after the user has changed it in their editor."""
    import yaml

    from switchboard.common.config.yaml import parse_yaml

    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "input.yaml")
        file.write_text(yaml.safe_dump(input, allow_unicode=True, sort_keys=False), encoding="utf-8")
        if subprocess.call(f"{editor} {shlex.quote(str(file))}", shell=True):
            raise InputError(f"The editor ({editor}) failed, so nothing was approved.")
        if (edited := parse_yaml(read_text(file), file.name).data) is None:
            raise InputError("The input is empty, so nothing was approved.")
        return edited
