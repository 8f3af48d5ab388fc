"""Asks the person at the terminal about the steps that wait. The run's other branches go on meanwhile."""

import json
import os
import select
import shlex
import subprocess
import sys
import tempfile
import termios
from pathlib import Path
from typing import TYPE_CHECKING, Any

from switchboard.common.errors import InputError, SwitchboardError
from switchboard.common.text import read_text
from switchboard.nodes.cli.display.output import interactive
from switchboard.nodes.cli.display.waits import change_of, describe_change, describe_input, waiting
from switchboard.nodes.dataflow.api import Api, route
from switchboard.nodes.dataflow.terminal import tell

if TYPE_CHECKING:
    from switchboard.common.protocol.views import RunView, StepView, WaitView


class _Answered(InputError):
    """Somebody answered elsewhere, such as in the workbench."""

    def __init__(self) -> None:
        super().__init__("Already answered.")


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
        except _Answered as answered:
            tell(f"\n{answered}")
        except InputError as error:
            tell(without_diff(error))


def approve_edited(
    api: Api, run: "RunView", step: "StepView", allow_agent: bool, version: str | None
) -> None:
    prompt = _Prompt(api, run, [step])
    prompt.versions[step["id"]] = version
    prompt.approve_edited(allow_agent)


def without_diff(refusal: InputError) -> str:
    """For where the step is shown next, with its new diff."""
    return str(refusal).partition("\n")[0] if refusal.status == 409 else str(refusal)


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
            return self.approve_edited(allow_agent=False)
        self.decide(choice)

    def approve_edited(self, allow_agent: bool) -> None:
        """An edit is never lost: one that is refused is offered again, and else saved."""
        [step] = self.steps
        input = _edit(self.api, step, step["input"])
        try:
            while True:
                try:
                    return self.send("approve", input=input, allow_agent=allow_agent)
                except InputError as refusal:
                    if not interactive() or self.answered():
                        raise
                    tell(without_diff(refusal))
                input = self.offer_again(input)
        except (SwitchboardError, EOFError, KeyboardInterrupt):
            file = shlex.quote(_save(input))
            again = f'switchboard approve {self.run["id"]} {step["id"]} --input "$(cat {file})"'
            tell(f"Your edit is saved in {file}. To approve with it: `{again}`")
            raise

    def offer_again(self, input: Any) -> Any:
        [step] = self.steps
        assert step["wait"]
        self.show(step, step["wait"])
        tell(f"Your edit of that input:\n{describe_input(input)}")
        choice = self.choose("Approve with your edit? [y]es, [n]o, [e]dit it again: ", "yne")
        if choice == "n":
            raise InputError("Nothing was approved.")
        return _edit(self.api, step, input) if choice == "e" else input

    def decide(self, choice: str) -> None:
        if choice == "n":
            return self.send("reject", reason=self.read("Reason (optional): "))
        self.send("approve", allow_agent=choice == "a")

    def send(self, verb: str, **body: Any) -> None:
        for done, step in enumerate(self.steps):
            version = self.versions[step["id"]] if verb == "approve" else None
            path = route("runs", self.run["id"], "steps", step["id"], verb)
            try:
                self.api.post(path, **body, version=version)
            except InputError:
                if done and verb == "approve":
                    tell(f"Approved so far: {', '.join(each['id'] for each in self.steps[:done])}.")
                raise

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


def _save(input: Any) -> str:
    descriptor, name = tempfile.mkstemp(prefix="switchboard-edit-", suffix=".json")
    with open(descriptor, "w", encoding="utf-8") as file:
        json.dump(input, file, ensure_ascii=False, indent=2)
    return name


def _edit(api: Api, step: "StepView", input: Any) -> Any:
    """The input, after the user has changed it in their editor. Its types are read as a pipeline's are."""
    from switchboard.common.config.yaml import dump_yaml, parse_yaml
    from switchboard.common.values.coercion import settle

    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "input.yaml")
        file.write_text(dump_yaml(input), encoding="utf-8")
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
