"""Each kind of work through each interface, at its usual size and at ten times that."""

import asyncio
import json
import random
import subprocess
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import switchboard
from benchmarks.stage import AGENT, DEFAULT, Client, alternate, chain, folder, noop, spread, table
from switchboard.nodes.dataflow.wiring import Dataflow
from tests import documents
from tests.project import SWITCHBOARD, eventually
from tests.scripted_model import ScriptedModel

SENTENCE = "The survey of the northern coast went on through the winter, and found number {} unchanged. "


class Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def cases(project, model, site, scale):
    entries = "".join(
        f"<item><title>Story {n}</title><link>{site}/{n}</link>"
        f"<description>{SENTENCE.format(n) * 3}</description></item>"
        for n in range(100 * scale)
    )
    project.write(
        f"feed{scale}.xml", f'<rss version="2.0"><channel><title>News</title>{entries}</channel></rss>'
    )
    text = "".join(f"<p>{SENTENCE.format(n) * 5}</p>" for n in range(200 * scale))
    project.write(
        f"page{scale}.html", f"<html><title>Survey</title><body><article>{text}</article></body></html>"
    )
    model.on("agent", lambda request: "abc " * int(request.last.partition("tokens=")[2].split()[0]))
    for n in range(500 * scale):
        project.write(f"notes{scale}/{n // 100}/{n}.txt", f"{SENTENCE.format(n)}\n" * 20)
    project.write(f"book{scale}.pdf", documents.pdf(*(SENTENCE.format(n) for n in range(50 * scale))))
    project.write(f"data{scale}.bin", random.Random(scale).randbytes(scale * 5_000_000))
    project.write("inner.yaml", json.dumps({"steps": chain(2)}))
    raw = {"id": "file", "agent": "file_op", "input": {"op": "read", "path": f"data{scale}.bin"}}
    return {
        "No-op chain (10 steps)": chain(10 * scale),
        "Result (1 MB)": [{"agent": "idle", "input": {"op": "text", "size": scale * 1_000_000}}],
        "Shell output (100,000 lines)": [{"run": f"seq {scale * 100_000}"}],
        "Commands (10)": [{"for_each": list(range(10 * scale)), "run": "echo {{item}}"}],
        "Token stream (500)": [{"agent": "react", "input": {"task": f"tokens={500 * scale} ", "rounds": 0}}],
        "Feed (100 entries)": [{"agent": "rss", "input": {"url": f"{site}/feed{scale}.xml", "limit": 100}}],
        "Page (100 KB)": [
            {"agent": "web_search", "input": {"op": "open", "url": f"{site}/page{scale}.html"}}
        ],
        "Search (500 files, every line a weak match)": [
            {"agent": "file_op", "input": {"op": "search", "query": "number 77", "path": f"notes{scale}"}}
        ],
        "Document (50 pages)": [{"agent": "file_op", "input": {"op": "read", "path": f"book{scale}.pdf"}}],
        "File into a command (5 MB)": [raw, {"run": "wc -c < {{step:file.result}}"}],
        "Cached items (500)": [noop("each") | {"for_each": f"notes{scale}/*/*.txt", "sources": "{{item}}"}],
        "Sub-pipelines (10)": [{"for_each": list(range(10 * scale)), "pipeline": "inner.yaml"}],
    }


def main(quick):
    with ScriptedModel() as model, folder() as project:
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=project.dir))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        project.write("config.toml", '[web]\nallow_hosts = ["127.0.0.1"]\n')
        project.wire(DEFAULT, [AGENT], model=model)
        _wire_relay(project)
        asyncio.run(
            measure(project.start(), model, f"http://127.0.0.1:{server.server_port}", 2 if quick else 5)
        )


def _wire_relay(project):
    queue = {"queue_size": 10000, "queue_policy": "backpressure"}
    data = Dataflow.of(project.dir).document.data
    data["nodes"][0]["inputs"]["query_relay"] = "relay/query"
    inputs = {"workflow_status": {"source": "router/workflow_status", **queue}}
    script = str(Path(__file__).with_name("relay_node.py"))
    data["nodes"].append(
        {"id": "relay", "path": "python", "args": script, "inputs": inputs, "outputs": ["query"]}
    )
    project.write("dataflow.yml", json.dumps(data))


async def measure(project, model, site, repeats):
    client, library = Client(project), switchboard.Client(project.dir)
    eventually((project.dir / "relay.sock").exists)
    reader, writer = await asyncio.open_unix_connection(project.dir / "relay.sock")

    async def dora(steps):
        command = {"command": "start", "id": f"r{time.time_ns()}", "pipeline": {"steps": steps}}
        writer.write(f"{json.dumps(command)}\n".encode())
        assert await reader.readline() == b"succeeded\n"

    async def cli(steps):
        command = [SWITCHBOARD, "run", project.write("work.yml", json.dumps({"steps": steps}))]
        subprocess.run(command, cwd=project.dir, env=project.env, capture_output=True, check=True)

    async def mcp(steps):
        """Commands run in the sandbox here. Without one, their approval over HTTP is part of the time."""
        pipeline = {"name": "mcp", "steps": steps}  # a model's cached steps would replace the person's
        call = {"name": "run_pipeline", "arguments": {"pipeline": pipeline, "wait": 50}}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        accepted = {"Accept": "application/json, text/event-stream"}
        task = project.http.post("/mcp", json=body, headers=accepted).json()["result"]["structuredContent"]
        if task["status"] == "waiting":
            task = project.http.post(f"/api/runs/{task['task_id']}/approve?wait=60").json()
        assert task["status"] == "succeeded", task

    async def http(steps):
        await client.run(pipeline={"steps": steps})

    async def python(steps):
        library.run({"steps": steps}).check()

    interfaces = {"HTTP": http, "dora client": dora, "MCP": mcp, "Python": python, "CLI": cli}
    small, large = (cases(project, model, site, scale) for scale in (1, 10))
    rows = []
    for name in small:
        for label, steps in ((name, small[name]), ("× 10", large[name])):
            times = await alternate({key: partial(call, steps) for key, call in interfaces.items()}, repeats)
            rows.append([label, *map(spread, times.values())])
    table(["ms", *interfaces], rows)
    client.close()
    library.close()
    writer.close()
