"""A plain agent that misbehaves as its input says."""

import json
import os
import time

import pyarrow as pa
from dora import Node

node = Node()


def send(output, row):
    node.send_output(output, pa.array([row if isinstance(row, str) else json.dumps(row)]))


for event in node:
    if event["type"] != "INPUT":
        continue
    if event["id"] == "init":
        send(
            "register_plain",
            {"id": "plain", "description": "Misbehaves.", "inputs": "{}", "aggregate": False},
        )
        continue
    message = json.loads(event["value"][0].as_py())
    task = message["input"]
    while not os.path.exists(task.get("until", ".")):
        time.sleep(0.02)
    answer = {
        name: message[name] for name in ("workflow_id", "node_id", "input", "prev_result", "aggregated")
    }
    answer["result"] = task.get("say")
    if task.get("foreign"):
        send("result_plain", answer | {"workflow_id": "other", "result": "foreign"})
    if task.get("log"):
        send(
            "log_plain", {"workflow_id": message["workflow_id"], "status": "finished", "message": task["log"]}
        )
    for _ in range(task.get("times", 1)):
        send("result_plain", task.get("raw", answer))
        time.sleep(0.1)
