"""Unbroken load, with no idle moment in which to do the observers' and the mirrors' work."""

import asyncio
import time

from benchmarks import peers
from benchmarks.stage import AGENT, DEFAULT, Client, chain, folder, table
from switchboard.nodes.observers.feed import offset_of
from switchboard.router.journal.reader import History
from tests.project import eventually

STEPS = chain(5)
CALLERS = 50


def main(quick):
    seconds = 5 if quick else 60
    with folder() as project:
        our_rate = asyncio.run(ours(project.up(DEFAULT, [AGENT]), seconds))
        project.down()
        their_rate = asyncio.run(theirs(project, seconds))
    table(
        ["Runs a second", "Switchboard", "LangGraph", "Times as fast"],
        [[f"Over {seconds} s", f"{our_rate:.0f}", f"{their_rate:.0f}", f"{our_rate / their_rate:.1f}"]],
    )


async def repeat(work, until):
    """How often it was done."""
    count = 0
    while time.perf_counter() < until:
        await work()
        count += 1
    return count


async def ours(project, seconds):
    client, began = Client(project), time.perf_counter()
    callers = [repeat(lambda: client.run(pipeline={"steps": STEPS}), began + seconds) for _ in range(CALLERS)]
    runs = sum(await asyncio.gather(*callers))
    last = History(project.dir).last_offset()
    eventually(lambda: observed(project) == last and has_mirrors(project, runs), timeout=600)
    client.close()
    return runs / (time.perf_counter() - began)


def observed(project):
    """The offset that both observers have reached."""
    state = project.dir / ".switchboard"
    *_, last_line, _ = ["", *max((state / "records").iterdir()).read_text().split("\n")]
    return min(int((state / "status.offset").read_text()), offset_of(last_line) if last_line else 0)


def has_mirrors(project, runs):
    return len(list((project.dir / ".switchboard/runs").iterdir())) == runs


async def theirs(project, seconds):
    async with peers.blocking(project.dir, STEPS, 1) as work:
        return await repeat(work, time.perf_counter() + seconds) / seconds
