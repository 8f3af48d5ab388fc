"""A plain dora node that sends events of its own."""

import json

import pyarrow as pa
from dora import Node

LOGS = [
    {"message": "no status"},
    {"status": "finished", "message": "a status of the router's"},
    {"status": "checkpoint", "input": [1], "output": {"rows": 2}, "step_id": "own", "data": {"percent": 50}},
    {"status": "log", "message": None, "data": {"status": 7, "steps": "none"}},
]

node = Node()


def send(output, row):
    node.send_output(f"{output}_reporter", pa.array([json.dumps(row)]))


for event in node:
    if event["type"] == "INPUT" and event["id"] == "init":
        send("register", {"id": "reporter", "description": "Reports.", "inputs": "{}", "aggregate": False})
    elif event["type"] == "INPUT":
        message = json.loads(event["value"][0].as_py())
        for log in LOGS:
            send("log", log | {"workflow_id": message["workflow_id"]})
        send("result", message | {"result": "reported"})
