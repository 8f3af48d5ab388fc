"""A plain dora client. It sends each line from its socket as a command, and answers with the outcome."""

import asyncio
import json

import pyarrow as pa
from dora import Node

node = Node()
callers = {}


async def take(reader, writer):
    while line := await reader.readline():
        callers[json.loads(line)["id"]] = writer
        node.send_output("query", pa.array([line.decode()], pa.string()))


async def main():
    async with await asyncio.start_unix_server(take, "relay.sock"):
        while (event := await node.recv_async()) and event["type"] != "STOP":
            for log in map(
                json.loads, event["value"].to_pylist() if callers and event["type"] == "INPUT" else []
            ):
                if log["status"] == "finished" and log["workflow_id"] in callers:
                    callers.pop(log["workflow_id"]).write(f"{log['data']['status']}\n".encode())


asyncio.run(main())
