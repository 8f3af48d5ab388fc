"""A node with nothing of Switchboard's: `ping` times round trips to `pong`, and the others only connect."""

import sys
import time
from pathlib import Path

sys.modules["numpy"] = None  # as our nodes do, since pyarrow would load it

import pyarrow as pa  # noqa: E402
from dora import Node  # noqa: E402

node, role = Node(), sys.argv[1]
row = pa.array(["x"], pa.string())
if role == "ping":
    batches = []
    for _ in range(21):
        start = time.perf_counter()
        for _ in range(100):
            node.send_output("out", row)
            node.next()["value"].to_pylist()
        batches.append(time.perf_counter() - start)
    Path("times").write_text(" ".join(map(str, batches[1:])))
else:
    if role == "idle":
        Path(f"ready-{sys.argv[2]}").touch()
    for event in node:
        if event["type"] == "INPUT" and role == "pong":
            event["value"].to_pylist()
            node.send_output("out", row)
