"""The same DAGs on LangGraph and DBOS, and dora's bare round trip."""

import asyncio
import operator
import sqlite3
import subprocess
import sys
import uuid
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Annotated, TypedDict

from dbos import DBOS
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph

from switchboard.nodes.dataflow.launcher import DORA


class State(TypedDict):
    done: Annotated[int, operator.add]


def _node(_state):
    return {"done": 1}


async def _async_node(_state):
    return {"done": 1}


def graph_of(steps, node, saver):
    graph = StateGraph(State)
    for step in steps:
        graph.add_node(step["id"], node)
        graph.add_edge(step["after"] if step["after"][1:] else next(iter(step["after"]), START), step["id"])
    return graph.compile(checkpointer=saver)


def new_thread():
    return {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 10_000}


@asynccontextmanager
async def blocking(folder, steps, runs, synchronous="NORMAL", durability="async"):
    """LangGraph's fastest durable setting: the blocking saver, and one run after another."""
    with closing(sqlite3.connect(folder / "blocking.db", check_same_thread=False)) as db:
        db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = {synchronous}")
        graph = graph_of(steps, _node, SqliteSaver(db))

        async def work():
            ends = [graph.invoke({"done": 0}, new_thread(), durability=durability) for _ in range(runs)]
            assert {end["done"] for end in ends} == {len(steps)}

        yield work


@asynccontextmanager
async def langgraph(folder, steps, runs):
    """Graphs are compiled beforehand, while Switchboard is timed checking its pipeline on every run."""

    def in_loop(saver, **options):
        graph = graph_of(steps, _async_node, saver)

        async def work():
            ends = await asyncio.gather(
                *(graph.ainvoke({"done": 0}, new_thread(), **options) for _ in range(runs))
            )
            assert {end["done"] for end in ends} == {len(steps)}

        return work

    async with (
        blocking(folder, steps, runs) as in_turn,
        AsyncSqliteSaver.from_conn_string(str(folder / "default.db")) as default,
        AsyncSqliteSaver.from_conn_string(str(folder / "tuned.db")) as tuned,
    ):
        await tuned.conn.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        yield {
            "LangGraph, `AsyncSqliteSaver`, defaults": in_loop(default),
            "LangGraph, `AsyncSqliteSaver`, `synchronous=NORMAL`": in_loop(tuned),
            "LangGraph, `SqliteSaver`, `synchronous=NORMAL`": in_turn,
            "LangGraph, no checkpoints": in_loop(None),
        }


@DBOS.step()
async def _dbos_step():
    return 1


@DBOS.workflow()
async def _dbos_workflow(waves):
    return sum([sum(await asyncio.gather(*(_dbos_step() for _ in range(size)))) for size in waves])


def launch_dbos(folder):
    DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{folder}/dbos.db", "log_level": "ERROR"})
    DBOS.launch()


def dbos(steps, runs):
    first = sum(not step["after"] for step in steps)

    async def work():
        ends = await asyncio.gather(
            *(_dbos_workflow([first] + [1] * (len(steps) - first)) for _ in range(runs))
        )
        assert set(ends) == {len(steps)}

    return work


def bare_round_trips(project):
    """Seconds for each of several batches of 100 round trips between two dora nodes."""
    script = Path(__file__).with_name("bare_node.py")
    nodes = "".join(
        f"- {{id: {own}, path: {sys.executable}, args: {script} {own}, outputs: [out], "
        f"inputs: {{in: {{source: {other}/out, queue_size: 10000, queue_policy: backpressure}}}}}}\n"
        for own, other in (("ping", "pong"), ("pong", "ping"))
    )
    file = project.write("bare/dataflow.yml", f"nodes:\n{nodes}")
    subprocess.run([*DORA, "run", file], env=project.env, capture_output=True, check=True)
    return [float(line) for line in file.with_name("times").read_text().split()]
