"""What the benchmarks share: a dataflow to run on, a light HTTP client, and tables of medians."""

import asyncio
import gc
import json
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.project import Project

AGENT = Path(__file__).with_name("idle_agent.py")
SNAKEMAKE = Path(sys.executable).with_name("snakemake")
DEFAULT = ["model", "file_op", "web_search", "rss", "react", "shell", "notify"]


@contextmanager
def folder():
    """A project that is not started yet."""
    with tempfile.TemporaryDirectory() as path:
        project = Project(path)
        try:
            yield project
        finally:
            project.down()


def noop(id, *after):
    return {"id": id, "agent": "idle", "input": {"op": "noop"}, "after": list(after)}


def chain(size):
    return [noop(f"s{index}", *([f"s{index - 1}"] if index else [])) for index in range(size)]


def fan_out(size):
    steps = [noop(f"s{index}") for index in range(size)]
    return [*steps, noop("join", *(step["id"] for step in steps))]


class Client:
    """HTTP/1.1 on kept connections. With httpx, the load itself would take one of two cores."""

    def __init__(self, project):
        self.port = urlsplit(project.url).port
        self.head = f"Host: 127.0.0.1:{self.port}\r\nAuthorization: Bearer {project.token}\r\n"
        self.idle = []

    async def run(self, **body):
        """Starts a run, and returns it once it has succeeded."""
        reader, writer = (
            self.idle.pop() if self.idle else await asyncio.open_connection("127.0.0.1", self.port)
        )
        data = json.dumps(body).encode()
        head = f"{self.head}Content-Type: application/json\r\nContent-Length: {len(data)}\r\n"
        writer.write(f"POST /api/runs?wait=600 HTTP/1.1\r\n{head}\r\n".encode() + data)
        headers = (await reader.readuntil(b"\r\n\r\n")).lower()
        run = json.loads(await reader.readexactly(int(headers.split(b"content-length:")[1].split()[0])))
        self.idle.append((reader, writer))
        assert run.get("status") == "succeeded", str(run)[:2000]
        return run

    def close(self):
        while self.idle:
            self.idle.pop()[1].close()


async def alternate(contestants, repeats, rest=0.15):
    """Times each contestant in turn, round after round, after one round of warming up."""
    times = {name: [] for name in contestants}
    for _ in range(repeats + 1):
        for name, work in contestants.items():
            gc.collect()
            await asyncio.sleep(rest)  # for whatever the one before left its observers to do
            start = time.perf_counter()
            await work()
            times[name].append(time.perf_counter() - start)
    return {name: seconds[1:] for name, seconds in times.items()}


def spread(seconds, unit=1000):
    """The median, with the first and third quartile."""
    low, middle, high = statistics.quantiles(seconds, method="inclusive") if seconds[1:] else seconds * 3
    digits = 0 if middle * unit >= 100 else 1 if middle * unit >= 10 else 2
    return f"{middle * unit:,.{digits}f} ({low * unit:,.{digits}f}–{high * unit:,.{digits}f})"


def ratio(these, those):
    return statistics.median(these) / statistics.median(those)


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    print("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines), end="\n\n", flush=True)
