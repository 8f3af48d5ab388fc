"""Start-up, idle memory, and the cost of one command."""

import asyncio
import signal
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.stage import DEFAULT, alternate, folder, ratio, spread, table
from switchboard.nodes.dataflow.launcher import DORA
from tests.project import SWITCHBOARD


def main(quick):
    repeats = 2 if quick else 7
    with folder() as project:
        count = len(project.up(DEFAULT).pids())
        project.write("one.yml", "steps: [{run: 'true'}]")
        time.sleep(3)
        dora = project.dora()
        runner = dora.parent()
        memory = sum(each.memory_full_info().pss for each in (runner, *runner.children(recursive=True))) / 1e6

        async def command(*words):
            subprocess.run(words, cwd=project.dir, env=project.env, capture_output=True, check=True)

        commands = {
            "ours": lambda: command(SWITCHBOARD, "run", "one.yml"),
            "bare": lambda: command(sys.executable, "-c", "import httpx"),
        }
        one = asyncio.run(alternate(commands, repeats * 3))
        project.down()
        start = {"ours": [], count: [], 1: []}
        for _ in range(repeats):
            began = time.perf_counter()
            asyncio.run(command(SWITCHBOARD, "up", "--detach"))
            start["ours"].append(time.perf_counter() - began)
            project.down()
            for size in (count, 1):
                start[size].append(bare_start(project, size))
    rows = [
        [name, spread(times["ours"]), spread(times["bare"]), f"{ratio(times['ours'], times['bare']):.2f}x"]
        for name, times in (
            (f"`up --detach`, against {count} bare nodes", start | {"bare": start[count]}),
            ("The same, against one bare node", start | {"bare": start[1]}),
            ('`run` of one step, against `python -c "import httpx"`', one),
        )
    ]
    table(["ms", "Switchboard", "Yardstick", "Ratio"], rows)
    print(f"Idle memory, dora included: {memory:.0f} MB PSS\n")


def bare_start(project, count):
    script = Path(__file__).with_name("bare_node.py")
    node = "- {{id: n{0}, path: {1}, args: {2} idle {0}, inputs: {{tick: dora/timer/secs/60}}}}\n"
    file = project.write(
        "bare/dataflow.yml",
        "nodes:\n" + "".join(node.format(n, sys.executable, script) for n in range(count)),
    )
    began = time.perf_counter()
    with subprocess.Popen(
        [*DORA, "run", file], env=project.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as dora:
        while len(ready := list(file.parent.glob("ready-*"))) < count and dora.poll() is None:
            time.sleep(0.02)
        seconds = time.perf_counter() - began
        dora.send_signal(signal.SIGINT)
    assert len(ready) == count
    for mark in ready:
        mark.unlink()
    return seconds
