"""A client without the SDK: it sends one request and prints its run."""

import json

import pyarrow as pa
from dora import Node

REQUEST = "Count the words in this text: the quick brown fox"

node = Node()
node.send_output("query", pa.array([REQUEST]))
run = None
for event in node:
    if event["type"] == "STOP":
        break
    # Every run's events arrive here, several to a message.
    for log in map(json.loads, event["value"].to_pylist() if event["type"] == "INPUT" else []):
        if log["status"] == "accepted" and log["input"] == REQUEST:
            run = log["workflow_id"]
        elif log["workflow_id"] != run:
            continue
        elif log["status"] == "finished":
            print(
                "Failed:" if log["output"] is None else "Answer:", log["output"] or log["message"], flush=True
            )
        elif log["status"] in ("started", "completed", "failed"):
            print(log["node_id"], log["status"], flush=True)
