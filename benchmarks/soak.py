"""Whether a long history costs memory or time."""

import asyncio
import sqlite3
import time

import psutil

from benchmarks.stage import AGENT, Client, chain, folder, spread, table


def main(quick):
    rows, done = [], 0
    with folder() as project:
        project.up(files=[AGENT])
        for steps in (10_000, 20_000 if quick else 100_000):
            asyncio.run(work(project, steps - done))
            done = steps
            time.sleep(2)
            memory = psutil.Process(project.pids()["router"]).memory_info().rss / 1e6
            size = (project.dir / ".switchboard/journal.db").stat().st_size / 1e6
            rows.append([f"{steps:,}", f"{memory:.0f}", f"{size:.0f}", timed(lambda: project.cli("runs"))])
            with folder() as copy:  # a restart here would also reset the memory that is being watched
                copy.wire(files=[AGENT])
                source = project.dir / ".switchboard/journal.db"
                backup(source, copy.write(".switchboard/journal.db", b""))
                copy.start().down()
                rows[-1].append(timed(copy.start, copy.down))
    table(["Steps so far", "Router, MB RSS", "Journal, MB", "`runs`, ms", "Start-up, ms"], rows)


async def work(project, steps):
    client = Client(project)
    for _ in range(steps // 500):
        await asyncio.gather(*(client.run(pipeline={"steps": chain(10)}) for _ in range(50)))
    client.close()


def backup(source, target):
    with sqlite3.connect(source) as old, sqlite3.connect(target) as new:
        old.backup(new)
    old.close()
    new.close()


def timed(action, after=lambda: None):
    seconds = []
    for _ in range(5):
        began = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - began)
        after()
    return spread(seconds)
