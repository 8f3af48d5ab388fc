"""A built-in node's shared memory is small, and must not bound what it sends."""

import random
import re

import pytest

from tests.project import TOY, Project, eventually

ECHO = """
from dora import Node
node = Node()
for event in node:
    if event["type"] == "INPUT":
        node.send_output("data", event["value"], {"name": "back.bin"})
"""
# The observers fill a gap from the journal, so only a plain node shows what the edge itself carried.
TAP = """
from dora import Node
for event in Node():
    if event["type"] == "INPUT":
        with open("tapped", "a") as file:
            print(*event["value"].to_pylist(), sep="\\n", file=file)
"""


@pytest.fixture(scope="module", params=["queued", "direct"])
def project(request, tmp_path_factory):
    """An input with backpressure goes through dora's daemon, and any other from node to node."""
    with Project(tmp_path_factory.mktemp(request.param)) as project:
        project.write("echo.py", ECHO)
        project.write("tap.py", TAP)
        echo = project.write("echo.yaml", "name: echo\ndriver: dora\ndriver_config: {path: echo.py}")
        tap = {
            "id": "tap",
            "path": "python",
            "args": "tap.py",
            "inputs": {"events": "router/workflow_status"},
        }
        project.wire(["file_op", "shell"], files=[TOY, echo], nodes=[tap])
        if request.param == "direct":
            wired = (project.dir / "dataflow.yml").read_text()
            project.write("dataflow.yml", wired := wired.replace(", queue_policy: backpressure", ""))
            assert "queue_policy" not in wired
        yield project.start()


@pytest.mark.parametrize("size", [300_000, 3_000_000])
def test_a_message_beyond_the_shared_memory_arrives_on_every_edge(project, size):
    project.write("in.bin", data := random.Random(size).randbytes(size))
    text = data[: size // 2].hex()
    steps = {
        "shell": {"agent": "shell", "input": {"command": "cat", "stdin": text}},
        "toy": {"agent": "toy", "input": {"op": "echo", "value": "{{step:shell.result.stdout}}"}},
        "text": {"agent": "echo", "input": {"data": "{{step:toy.result}}"}},
        "read": {"agent": "file_op", "input": {"op": "read", "path": "in.bin", "raw": True}},
        "file": {"agent": "echo", "input": {"data": "{{step:read.result}}"}},
    }
    run = project.run([{"id": id} | step for id, step in steps.items()])
    assert run["status"] == "succeeded", run["error"]
    results = {step["id"]: step["result"] for step in run["steps"]}
    assert results["text"] == text
    assert results["file"]["$file"] == results["read"]["$file"]

    eventually(lambda: re.search(rf"{run['id'][:8]} .* finished succeeded", project.log))
    eventually(lambda: text in (project.dir / "tapped").read_text())
    eventually(lambda: any(text in file.read_text() for file in project.dir.glob(".switchboard/records/*")))
