"""Check the wiring, configuration, model, agents and tools."""

import shutil
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager

from switchboard.common.config.settings import Config, fallbacks, load_config
from switchboard.common.errors import SwitchboardError, did_you_mean
from switchboard.common.paths import project_dir
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.output import put
from switchboard.nodes.cli.display.team import is_faulty
from switchboard.nodes.cli.model_check import try_model
from switchboard.nodes.dataflow.api import route
from switchboard.nodes.dataflow.launcher import Launcher
from switchboard.nodes.dataflow.wiring import Dataflow

_TOOLS = ("git", "claude", "codex", "cursor-agent")


class _Findings:
    def __init__(self) -> None:
        self.failed: list[str] = []

    def note(self, verdict: str, subject: str, text: str) -> None:
        first, _, rest = text.partition("\n")
        put(f"{verdict:<5} {subject}: {first}\n{textwrap.indent(rest, ' ' * 6)}".rstrip())
        if verdict == "FAIL":
            self.failed.append(subject)

    @contextmanager
    def checking(self, subject: str) -> Iterator[None]:
        try:
            yield
        except SwitchboardError as error:
            self.note("FAIL", subject, str(error))


@command()
def doctor() -> int:
    project, findings = project_dir(), _Findings()
    findings.note("ok", "project", str(project))
    dataflow = None
    with findings.checking("wiring"):
        dataflow = Dataflow.of(project)
        dataflow.check()
        findings.note("ok", "wiring", f"{len(dataflow.nodes)} nodes")
    with findings.checking("configuration"):
        _check_models(load_config(project), dataflow, findings)
    launcher = Launcher(project)
    if dataflow and "wiring" not in findings.failed and (launcher.running() or not dataflow.machines()):
        with findings.checking("dataflow"), launcher.attached() as api:
            status = api.get(route("status"))
            if status["error"]:
                findings.note("FAIL", "journal", status["error"])
            for agent in status["agents"]:
                if agent["error"]:
                    findings.note("FAIL" if is_faulty(agent) else "-", agent["id"], agent["error"])
                else:
                    findings.note("ok", agent["id"], "registered")
    _check_sandbox(findings)
    for tool in _TOOLS:
        path = shutil.which(tool)
        findings.note(
            "ok" if path else "-", tool, path or "not on PATH, and needed only by agents that use it"
        )
    return 1 if findings.failed else 0


def _check_sandbox(findings: _Findings) -> None:
    import asyncio

    from switchboard.common.process.sandbox.copy import why_no_sandbox

    if why := asyncio.run(why_no_sandbox()):
        findings.note("-", "sandbox", f"none, so every command that a model chose asks first: {why}")
    else:
        findings.note("ok", "sandbox", "a model's commands run on a copy of the workspace")


def _check_models(config: Config, dataflow: Dataflow | None, findings: _Findings) -> None:
    nodes = ["router", *(dataflow.nodes if dataflow else ())]
    known = ["llm", "web", *nodes]
    for name, table in config.tables.items():
        config.expand(table, (name,))
        # Agents name their own sections, so only a near miss of a known one can be called a mistake.
        hint = did_you_mean(name, known)
        if name not in known and hint.startswith("Did you mean"):
            chooses_model = "model" in table or "provider" in table  # which only a node's section can
            verdict = "FAIL" if chooses_model or name.lower() in known else "note"
            findings.note(verdict, "configuration", f"no node is named after [{name}]. {hint}")
    choices = [config.llm(node) for node in nodes]
    choices += [spare for each in choices for spare in fallbacks(each)]
    models = {(each.provider, each.url, each.model, each.key): each for each in choices}
    if "configuration" not in findings.failed:
        findings.note("ok", "configuration", "config.toml" if config.tables else "the defaults")
    for settings in models.values():
        with findings.checking("model"):
            if not settings.is_embedded:
                findings.note("ok", "model", try_model(settings))
            elif "model" in nodes or not dataflow:
                findings.note("ok", "model", "the embedded one, loaded on first use")
            else:
                findings.note("ok", "model", "none, so only pipelines can run")
