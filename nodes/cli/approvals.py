"""Asks the person at the terminal about the steps that wait. The run's other branches go on meanwhile."""

import os
import select
import shlex
import subprocess
import sys
import tempfile
import termios
from pathlib import Path
from typing import TYPE_CHECKING, Any

from switchboard.common.errors import InputError
from switchboard.common.text import read_text
from switchboard.nodes.cli.display.waits import change_of, describe_change, waiting
from switchboard.nodes.dataflow.api import Api, route
from switchboard.nodes.dataflow.terminal import tell

if TYPE_CHECKING:
    from switchboard.common.protocol.views import RunView, StepView, WaitView


class _Answered(Exception):
    """Somebody answered elsewhere, such as in the workbench."""


def ask_about(api: Api, run_id: str) -> None:
    """Returns once no step of the run waits."""
    while True:
        run = api.get(route("runs", run_id))
        waits = waiting(run)
        if not waits:
            return
        approvals = [(step, wait) for step, wait in waits if wait["kind"] != "question"]
        try:
            if len(approvals) > 1 and _ask_about_all(api, run, approvals):
                continue
            for step, wait in waits:
                _Prompt(api, run, [step]).ask_about_one(wait)
        except _Answered:
            tell("\nAlready answered.")
        except InputError as error:
            is_shown_next = error.status == 409  # the next prompt has the new diff
            tell(str(error).partition("\n")[0] if is_shown_next else str(error))


def _ask_about_all(api: Api, run: "RunView", waits: list[tuple["StepView", "WaitView"]]) -> bool:
    prompt = _Prompt(api, run, [step for step, _ in waits])
    for step, wait in waits:
        prompt.show(step, wait)
    choice = prompt.choose(f"Approve these {len(waits)} steps? [y]es, [n]o, [o]ne by one: ", "yno")
    if choice != "o":
        prompt.decide(choice)
    return choice != "o"


class _Prompt:
    """Answers name their steps, and approvals the version that was shown, so nothing is approved unseen."""

    def __init__(self, api: Api, run: "RunView", steps: list["StepView"]) -> None:
        self.api = api
        self.run = run
        self.steps = steps
        self.versions: dict[str, str | None] = {}

    def show(self, step: "StepView", wait: "WaitView") -> None:
        change = change_of(self.api, self.run, step, wait)
        self.versions[step["id"]] = change.version
        tell(describe_change(step, wait, change))

    def ask_about_one(self, wait: "WaitView") -> None:
        if self.answered():
            return
        self.show(self.steps[0], wait)
        if wait["kind"] == "question":
            return self.send("reply", text=self.read("> "))
        allow = f"[a]llow {self.steps[0]['agent']} for this run"
        if wait["template"] is None:
            choice = self.choose(f"Approve? [y]es, [n]o, {allow}: ", "yna")
        else:
            choice = self.choose(f"Approve? [y]es, [n]o, [e]dit, {allow}: ", "ynea")
        if choice == "e":
            return self.send("approve", input=edit(self.api, self.steps[0]))
        self.decide(choice)

    def decide(self, choice: str) -> None:
        if choice == "n":
            return self.send("reject", reason=self.read("Reason (optional): "))
        self.send("approve", allow_agent=choice == "a")

    def send(self, verb: str, **body: Any) -> None:
        for step in self.steps:
            version = self.versions[step["id"]] if verb == "approve" else None
            self.api.post(route("runs", self.run["id"], "steps", step["id"], verb), **body, version=version)

    def choose(self, question: str, letters: str) -> str:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed before the step showed is no consent
        while True:
            choice = self.read(question).lower()[:1]
            if choice and choice in letters:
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
        """A step that waits again has been answered too, and may by now have another input."""
        waits = waiting(self.api.get(route("runs", self.run["id"])))
        now = {step["id"]: (step["attempts"], step["input"]) for step, _ in waits}
        return any(now.get(step["id"]) != (step["attempts"], step["input"]) for step in self.steps)


def edit(api: Api, step: "StepView") -> Any:
    """The input, after the user has changed it in their editor. Its types are read as a pipeline's are."""
    from switchboard.common.config.yaml import dump_yaml, parse_yaml
    from switchboard.common.values.coercion import settle

    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "input.yaml")
        file.write_text(dump_yaml(step["input"]), encoding="utf-8")
        if subprocess.call(f"{editor} {shlex.quote(str(file))}", shell=True):
            raise InputError(f"The editor ({editor}) failed, so nothing was approved.")
        edited = parse_yaml(read_text(file), file.name, spelled=True).data
    if edited is None:
        raise InputError("The input is empty, so nothing was approved.")
    return settle(edited, _schema(api, step, edited))


def _schema(api: Api, step: "StepView", input: Any) -> dict[str, Any]:
    """That of the action which the input picks. It says where `True` is text."""
    from switchboard.common.protocol.messages import NodeDescriptor
    from switchboard.common.protocol.plan import Step
    from switchboard.router.plan.catalog import Catalog

    catalog = Catalog()
    for agent in api.get(route("agents")):
        catalog.add(NodeDescriptor.model_validate(agent))
    return catalog.schema_for(Step(id=step["id"], agent=step["agent"], input=input))
