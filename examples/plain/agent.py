"""An agent without the SDK: it counts the words in a text."""

import json

import pyarrow as pa
from dora import Node

DESCRIPTOR = {
    "id": "word_count",
    "description": "Counts the words in a text.",
    "inputs": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
    "outputs": {"type": "integer"},
    "aggregate": False,
}

node = Node()
# `init` is not sent again when this node restarts, so it also registers unasked.
node.send_output("register_word_count", pa.array([json.dumps(DESCRIPTOR)]))
for event in node:
    if event["type"] == "STOP":
        break
    if event["type"] == "INPUT" and event["id"] == "init":
        node.send_output("register_word_count", pa.array([json.dumps(DESCRIPTOR)]))
    elif event["type"] == "INPUT":
        message = json.loads(event["value"][0].as_py())
        message["result"] = len(message["input"]["text"].split())
        node.send_output("result_word_count", pa.array([json.dumps(message)]))
