"""No-op steps through the HTTP API, with the journal and every default node on, beside the peers."""

import asyncio
from functools import partial
from importlib.metadata import version

from benchmarks import peers
from benchmarks.stage import AGENT, DEFAULT, Client, alternate, chain, fan_out, folder, ratio, spread, table

WORK = {
    "Chain of 100": (chain(100), 1),
    "Fan-out of 100": (fan_out(100), 1),
    "200 runs of 5": (chain(5), 200),
}


def main(quick):
    print(", ".join(f"{name} {version(name)}" for name in ("dora-rs", "langgraph", "dbos")), end="\n\n")
    with folder() as project:
        asyncio.run(measure(project.up(DEFAULT, [AGENT]), 3 if quick else 11))


async def measure(project, repeats):
    client = Client(project)

    async def ours(steps, runs):
        await asyncio.gather(*(client.run(pipeline={"steps": steps}) for _ in range(runs)))

    peers.launch_dbos(project.dir)
    columns = []
    for steps, runs in WORK.values():
        async with peers.langgraph(project.dir, steps, runs) as graphs:
            contestants = {
                "Switchboard": partial(ours, steps, runs),
                **graphs,
                "DBOS, SQLite": peers.dbos(steps, runs),
            }
            columns.append(await alternate(contestants, repeats))
        client.close()
    rows = [
        [
            name,
            *(f"{spread(times[name])}, {ratio(times[name], times['Switchboard']):.1f}x" for times in columns),
        ]
        for name in columns[0]
    ]
    table(
        ["ms: median (quartiles), against ours", *WORK],
        [*rows, ["dora, 100 bare round trips", spread(peers.bare_round_trips(project)), "", ""]],
    )

    writes = [step | {"input": {"op": "change"}} for step in chain(100)]
    async with peers.blocking(project.dir, writes, 1, synchronous="FULL", durability="sync") as synced:
        times = await alternate({"Switchboard": partial(ours, writes, 1), "LangGraph": synced}, repeats)
    lead = ratio(times["LangGraph"], times["Switchboard"])
    table(
        ["ms", *times, "Times as fast"],
        [["Chain of 100 `write` steps", *map(spread, times.values()), f"{lead:.1f}"]],
    )

    rows = []
    for name, shape in (("Chain", chain), ("Fan-out", fan_out)):
        sizes = {size: partial(ours, shape(size), 1) for size in (1000, 10_000)}
        times = await alternate(sizes, min(repeats, 5), rest=1)
        small, large = ([each / size for each in times[size]] for size in sizes)
        rows.append([name, spread(small, 1e6), spread(large, 1e6), f"{ratio(large, small):.2f}x"])
    table(["µs per step", "1,000 steps", "10,000 steps", "Ratio"], rows)
    client.close()
    peers.DBOS.destroy()
