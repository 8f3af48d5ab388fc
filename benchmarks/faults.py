"""Kills random nodes with signal 9 during runs whose steps append to a ledger, and audits the outcome.

Beside them, a model's commands run in the sandbox, wait for approval, and are applied, and requests in words
take several turns of such commands.
"""

import json
import random
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from benchmarks.stage import AGENT, folder, table
from switchboard.nodes.dataflow.api import route
from switchboard.router.journal.reader import History
from tests.project import eventually
from tests.scripted_model import ScriptedModel, plan, step

SEED = 4
CALLERS = 8
APPROVERS = 2
ASKERS = 2
TURNS = 3  # of one request, each with a command
FILES = 20  # that one sandboxed command writes


def main(quick):
    with folder() as project:
        counts = storm(project, *((10, 100) if quick else (100, 1000)))
    table(list(counts), [counts.values()])


def storm(project, kills, runs, seed=SEED):
    """Runs keep coming until both counts are reached. Raises AssertionError if a promise is broken."""
    with ScriptedModel() as model:
        model.on("plan", _next_turn).on("answer", _next_turn)
        project.up(["shell"], [AGENT], model)
        return _storm(project, kills, runs, seed)


def _storm(project, kills, runs, seed):
    ledger, calm, killed = project.write("ledger", ""), threading.Event(), Counter()

    def call(caller):
        accepted = {}
        while not calm.is_set() or len(accepted) < runs / CALLERS:
            name = f"{caller}-{len(accepted)}"
            # As the CLI does, a call is repeated under one key until it is answered.
            run = project.launcher.api.post(route("runs", wait=1), pipeline={"steps": _steps(ledger, name)})
            accepted[run["id"]] = name
        return accepted

    def repeat(work, worker):
        ended = {}
        while not calm.is_set():
            name = f"{worker}-{len(ended)}"
            ended[name] = work(project, name)
        return ended

    with ThreadPoolExecutor(CALLERS + APPROVERS + ASKERS) as pool:
        callers = [pool.submit(call, caller) for caller in range(CALLERS)]
        approvers = [pool.submit(repeat, _approved_command, approver) for approver in range(APPROVERS)]
        askers = [pool.submit(repeat, _request, asker) for asker in range(ASKERS)]
        try:
            dice, nodes, dead = random.Random(seed), sorted(project.pids()), set()
            while killed.total() < kills:
                time.sleep(dice.uniform(0.2, 2))
                node = dice.choice(nodes)
                pid = eventually(lambda node=node: (pid := project.pids().get(node)) not in dead and pid)
                with suppress(psutil.NoSuchProcess):
                    psutil.Process(pid).kill()
                    killed[node] += 1
                dead.add(pid)
        finally:
            calm.set()
        accepted = {id: name for caller in callers for id, name in caller.result().items()}
        sandboxed = {name: run for approver in approvers for name, run in approver.result().items()}
        asked = {name: run for asker in askers for name, run in asker.result().items()}
    _audit_copies(project, sandboxed)
    _audit_turns(project, asked)
    counts = _audit(project, accepted, ledger, {run["id"] for run in (*sandboxed.values(), *asked.values())})
    counts |= {"Sandboxed": len(sandboxed), "Requests": len(asked)}
    return {"Kills": killed.total(), "Of the router": killed["router"], **counts}


def _approved_command(project, name):
    command = f"mkdir -p copies/{name}; echo $RANDOM$RANDOM | tee -a copies/{name}/{{1..{FILES}}}"
    api = project.launcher.api
    id = api.post(route("runs"), pipeline={"steps": [{"run": command}]}, author="model")["id"]
    waiting = project.settle(id)
    assert waiting["status"] == "waiting" and waiting["steps"][0]["wait"]["kind"] == "approval", waiting
    api.post(route("runs", id, "approve"))
    return project.settle(id)


def _audit_copies(project, sandboxed):
    """One approval has applied all of a command's files, once, as that run of it wrote them."""
    for name, run in sandboxed.items():
        assert run["status"] == "succeeded", run
        written = [file.read_text() for file in (project.dir / "copies" / name).iterdir()]
        assert written == [run["answer"]["stdout"]] * FILES, (written, run)


def _request(project, name):
    run = project.launcher.api.post(route("runs"), query=f"Count in turns/{name}", allow=["write"])
    return project.settle(run["id"])


def _next_turn(request):
    """Goes by the results that it is shown, so a turn that is lost or doubled shows in the file."""
    file = re.search(r"Count in (turns/[\d-]+)", request.text)[1]
    done = max(map(int, re.findall(r"counted=(\d+)", request.text)), default=0)
    if done == TURNS:
        return "Counted."
    command = f"mkdir -p turns; echo {done + 1} >> {file}; printf counted=%s {done + 1}"
    return plan(step("shell", command=command))


def _audit_turns(project, asked):
    for name, run in asked.items():
        assert (run["status"], run["answer"]) == ("succeeded", "Counted."), run
        counted = (project.dir / "turns" / name).read_text().split()
        assert counted == [str(turn + 1) for turn in range(TURNS)], (counted, run)


def _steps(ledger, name):
    def note(id, *after):
        input = {"op": "note", "path": str(ledger), "line": f"{name}/{id}"}
        return {"id": id, "agent": "idle", "input": input, "after": list(after)}

    look = {"id": "look", "agent": "idle", "input": {"op": "lookup", "key": "k@0.02"}, "after": "a"}
    return [
        note("a"),
        look,
        {"id": "b", "run": f"echo {name}/b >> ledger", "after": "a"},
        note("c", "look", "b"),
    ]


def _audit(project, accepted, ledger, others):
    ended = {name: project.settle(id) for id, name in accepted.items()}
    listed = project.http.get("/api/runs?limit=100000").json()
    assert {run["id"] for run in listed} == accepted.keys() | others, "a run was lost, or started twice"
    lines = Counter(ledger.read_text().split())
    assert max(lines.values()) == 1, f"done twice: {lines.most_common(3)}"
    for name, run in ended.items():
        assert run["status"] in ("succeeded", "waiting"), run
        for each in run["steps"]:
            if each["id"] == "look":
                continue
            if each["status"] == "waiting":
                assert each["wait"]["kind"] == "unknown", run
            else:
                assert lines[f"{name}/{each['id']}"] == (each["status"] == "succeeded"), run
    last = History(project.dir).last_offset()
    eventually(lambda: recorded(project)[-1] == last)
    offsets = recorded(project)
    assert offsets == list(range(offsets[0], last + 1)), "the record node missed or repeated an event"
    statuses = Counter(run["status"] for run in ended.values())
    return {
        "Runs": len(ended),
        "Succeeded": statuses["succeeded"],
        "Waiting, outcome unknown": statuses["waiting"],
        "Side effects": len(lines),
    }


def recorded(project):
    """The offsets of the record node's whole lines."""
    files = sorted((project.dir / ".switchboard/records").iterdir())
    return [json.loads(line)["offset"] for file in files for line in file.read_bytes().split(b"\n")[:-1]]
