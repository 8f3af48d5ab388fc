"""Requests about one file, put to the embedded model through Switchboard and directly, from cold starts."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import yaml
from pydantic import BaseModel

from switchboard.common.errors import ModelError
from switchboard.common.llm.embedded import Notice, Served
from switchboard.common.network import sync_client
from switchboard.common.paths import project_dir
from switchboard.common.text import one_line
from tests.project import SWITCHBOARD, Project

_SERVER = "switchboard.nodes.model.server"
_REPLY_TOKENS = 1024  # as through Switchboard
_POLL_SECONDS = 0.2


class Case(BaseModel):
    request: str
    file: str
    text: str
    says: list[str]
    never: list[str] = []

    def accepts(self, answer: str) -> bool:
        def holds(pattern: str) -> bool:
            return bool(re.search(pattern, answer, re.IGNORECASE))

        is_copy = " ".join(self.text.split()) in " ".join(answer.split())
        return all(map(holds, self.says)) and not any(map(holds, self.never)) and not is_copy


Way = Callable[[Project, Case], str]


def load(half: str) -> list[Case]:
    suite = yaml.safe_load(Path(__file__).with_suffix(".yml").read_text("utf-8"))
    return [Case.model_validate(case) for case in suite[half]]


def measure(half: str, limit: int | None) -> dict[str, Any]:
    cases = load(half)[:limit]
    ways: list[Way] = [switchboard, directly]
    totals: dict[str, Any] = {way.__name__: Counter() for way in ways}
    # What happens once on a machine, such as the download, is timed apart.
    first = _trial(switchboard, load("tune")[0])
    for number, case in enumerate(cases):
        for way in ways if number % 2 else reversed(ways):  # the machine's load may drift
            totals[way.__name__].update(_trial(way, case))
    with _project() as project, _served(project) as served:
        model = served.model
    ratio = totals["switchboard"]["seconds"] / totals["directly"]["seconds"]
    rounded = {way: {name: round(sum, 1) for name, sum in total.items()} for way, total in totals.items()}
    return {"model": model, "cases": len(cases), **rounded, "times_as_long": round(ratio, 2), "first": first}


def switchboard(project: Project, case: Case) -> str:
    project.write(case.file, case.text)
    command = [SWITCHBOARD, "ask", "--json", case.request]
    done = subprocess.run(command, cwd=project.dir, env=project.env, input="", capture_output=True, text=True)
    if done.returncode:
        print(f"It ended with code {done.returncode}: {one_line(done.stdout + done.stderr, 600)}")
        return ""
    return str(json.loads(done.stdout)["answer"])


def directly(project: Project, case: Case) -> str:
    """The same server with no dataflow, and one message. A reply that never ends counts as none."""
    message = {"role": "user", "content": f"{case.text.strip()}\n\n{case.request}"}
    with _served(project) as served, sync_client(timeout=None) as http:
        response = http.post(
            f"{served.url}/chat/completions",
            headers={"Authorization": f"Bearer {served.key}"},
            json={"messages": [message], "max_tokens": _REPLY_TOKENS},
        )
    [choice] = response.raise_for_status().json()["choices"]
    return "" if choice["finish_reason"] == "length" else str(choice["message"]["content"])


def _trial(way: Way, case: Case) -> dict[str, float]:
    with _project() as project, _watching(project.dir) as cpu_seconds:
        start = time.monotonic()
        answer = way(project, case)
        seconds = round(time.monotonic() - start, 1)
    figures = {
        "right": int(case.accepts(answer)),
        "seconds": seconds,
        "model_cpu_seconds": round(sum(cpu_seconds.values()), 1),
    }
    print(f"{case.request} [{way.__name__}] {json.dumps(figures)} {one_line(answer, 1000)}", flush=True)
    return figures


@contextmanager
def _project() -> Iterator[Project]:
    with tempfile.TemporaryDirectory() as folder:
        for file in [*project_dir().glob("config.toml"), *project_dir().glob(".env")]:
            shutil.copy(file, folder)
        project = Project(folder)
        try:
            yield project
        finally:
            project.down()


@contextmanager
def _served(project: Project) -> Iterator[Served]:
    command, pipe = [sys.executable, "-P", "-m", _SERVER], subprocess.PIPE
    with subprocess.Popen(command, cwd=project.dir, env=project.env, stdin=pipe, stdout=pipe) as server:
        notices = map(Notice.model_validate_json, server.stdout or ())
        last = next((each for each in notices if not each.status), Notice(error="The model's server ended."))
        if not last.served:
            raise ModelError(last.error)
        yield last.served


@contextmanager
def _watching(folder: Path) -> Iterator[dict[int, float]]:
    """The CPU seconds of the folder's model server, by process. Other work changes them little."""
    seconds: dict[int, float] = {}
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(5 * _POLL_SECONDS):
            for process in psutil.process_iter():
                with suppress(psutil.Error):
                    if _SERVER in process.cmdline() and process.cwd() == str(folder):
                        follow(process)

    def follow(process: psutil.Process) -> None:
        while not ended.wait(_POLL_SECONDS):
            used = process.cpu_times()
            seconds[process.pid] = used.user + used.system

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield seconds
    finally:
        ended.set()
        watcher.join()
