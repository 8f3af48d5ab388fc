"""An MCP server without an SDK, so that it can say what an SDK would refuse to. It serves calls at once."""

import json
import os
import sys
import threading
import time

OBJECT = {"type": "object"}
DANGLING = OBJECT | {"properties": {"a": {"$ref": "#/$defs/Gone"}}}
TOOLS = [
    {"name": "say", "inputSchema": {}},
    {"name": "add", "inputSchema": OBJECT},
    {"name": "meet", "inputSchema": OBJECT, "annotations": {"readOnlyHint": True}},
    {"name": "meet_and_change", "inputSchema": OBJECT},
    {"name": "die", "inputSchema": OBJECT},
    {"name": "odd_output", "inputSchema": OBJECT, "outputSchema": DANGLING},
    {"name": "dangling", "inputSchema": DANGLING},
    {"name": "mistyped", "inputSchema": OBJECT | {"required": True}},
]
store = []
meeting = threading.Barrier(2, timeout=20)
output = threading.Lock()


def call(name, arguments):
    global store
    if name == "die":
        os._exit(1)
    if name == "add":
        before = store
        time.sleep(0.05)
        store = [*before, arguments["item"]]
        return {"content": [], "structuredContent": {"result": store}}
    if name.startswith("meet"):
        meeting.wait()
    return {"content": []} | arguments


def answer(request):
    params = request.get("params", {})
    if request["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "plain", "version": "1"}}
        reply = {"result": about | {"protocolVersion": "2025-06-18"}}
    elif request["method"] == "tools/list":
        reply = {"result": {"tools": TOOLS}}
    elif request["method"] == "tools/call":
        reply = {"result": call(params["name"], params.get("arguments", {}))}
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    with output:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)


for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        threading.Thread(target=answer, args=(request,), daemon=True).start()
