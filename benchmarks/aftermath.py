"""What is asked about a run, or around one: its changes, undo, the call log and `/v1`. Each at two sizes."""

import json
import subprocess
import time

from benchmarks.stage import DEFAULT, folder, spread, table
from tests.project import SWITCHBOARD
from tests.scripted_model import ScriptedModel, direct

SENTENCE = "The tide table for day {} was copied from the harbour's book, and checked against the gauge. "


def seconds_of(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def changes(project, scale):
    """A model's command writes files in the sandbox."""
    steps = [{"run": f"mkdir made; seq {5000 * scale} | split -l 50 -a 4 - made/"}]
    began = time.perf_counter()
    path = f"/api/runs/{project.run(steps, author='model')['id']}"
    project.http.post(f"{path}/approve?wait=60").raise_for_status()
    applied = time.perf_counter() - began
    assert len(list((project.dir / "made").iterdir())) == 100 * scale
    times = {
        "A sandboxed command, and applying its changes (100 files)": applied,
        "Their diff": seconds_of(lambda: project.http.get(f"{path}/changes").raise_for_status()),
        "Undo": seconds_of(lambda: project.http.post(f"{path}/undo").raise_for_status()),
    }
    assert not (project.dir / "made").exists()
    return times


def call_log(project, scale):
    task = {"task": f"{SENTENCE * 40} {{{{item}}}}", "rounds": 0}
    run = project.run([{"agent": "react", "for_each": list(range(20 * scale)), "input": task}])
    path, command = f"/api/runs/{run['id']}/calls", [SWITCHBOARD, "show", run["id"], "--calls"]
    assert len(project.http.get(path).json()) == 20 * scale
    return {
        "The call log (20 calls)": seconds_of(lambda: project.http.get(path)),
        "The same through `show --calls`": seconds_of(
            lambda: subprocess.run(command, cwd=project.dir, env=project.env, capture_output=True, check=True)
        ),
    }


def chat(project, scale):
    turns = [SENTENCE.format(n) * 10 for n in range(20 * scale)]
    history = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(turns)]
    messages = [*history, {"role": "user", "content": f"And now? {time.time()}"}]

    def complete():
        body = {"model": "switchboard", "messages": messages, "stream": True}
        assert "Calm" in project.http.post("/v1/chat/completions", content=json.dumps(body)).text

    return {"`/v1`, streamed (20 earlier messages)": seconds_of(complete)}


def main(quick):
    times = {}
    with ScriptedModel() as model, folder() as project:
        model.on("agent", "Noted.")
        model.on("plan", direct("Calm water."))
        project.up(DEFAULT[1:], model=model)
        for _ in range(1 + (2 if quick else 5)):  # the first round warms up
            for scale in (1, 10):
                for name, seconds in (
                    changes(project, scale) | call_log(project, scale) | chat(project, scale)
                ).items():
                    times.setdefault(name, {1: [], 10: []})[scale].append(seconds)
    rows = [[name, spread(each[1][1:]), spread(each[10][1:])] for name, each in times.items()]
    table(["Over HTTP, ms", "As named", "× 10"], rows)
