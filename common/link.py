"""A node's connection to the dataflow. No other module imports dora."""

import asyncio
import gc
import os
import sys
import traceback
from collections.abc import Callable, Coroutine, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple, NoReturn

import pyarrow as pa
from dora import Node

from switchboard.common.errors import SwitchboardError

_BATCH_CHARS = 4 << 20
_UTF8, _BINARY, _UINT8 = pa.string(), pa.binary(), pa.uint8()


class Bytes(NamedTuple):
    """A UInt8 array, which is how dora's own nodes send raw data. It counts as one row."""

    data: bytes
    metadata: dict[str, Any]


class Event(NamedTuple):
    type: str  # INPUT, INPUT_CLOSED, NODE_RESTARTED or STOP, among others
    id: str  # the input; for NODE_RESTARTED, the node
    rows: list[Any]

    @property
    def is_binary(self) -> bool:
        """Whether this is a piece of a file."""
        return len(self.rows) == 2 and all(isinstance(row, bytes) for row in self.rows)

    @property
    def texts(self) -> list[Any]:
        """The rows of a channel of the protocol. An array of any other type counts as one malformed row."""
        return self.rows if all(isinstance(row, str) for row in self.rows) else [self.rows[:20]]


class Link:
    def __init__(self) -> None:
        self._node: Any = Node()
        config = self._node.node_config()
        self.inputs: dict[str, Any] = config["inputs"]
        self.outputs: set[str] = set(config["outputs"])
        self.dataflow_id: str = self._node.dataflow_id()

    def nodes(self) -> list[dict[str, Any]]:
        """The nodes of the dataflow file."""
        return list(self._node.dataflow_descriptor()["nodes"])

    def source(self, input: str) -> str:
        """The id of the node that feeds an input."""
        wiring = self.inputs.get(input, "")
        return str(wiring["source"] if isinstance(wiring, dict) else wiring).partition("/")[0]

    def send(self, output: str, rows: Sequence[str]) -> None:
        """Sends rows in as few messages as their size allows."""
        start = size = 0
        for index, row in enumerate(rows):
            size += len(row)
            if size > _BATCH_CHARS and index > start:
                self._node.send_output(output, pa.array(rows[start:index], _UTF8))
                start, size = index, len(row)
        if rows:
            self._node.send_output(output, pa.array(rows[start:], _UTF8))

    def send_binary(self, output: str, rows: list[bytes]) -> None:
        self._node.send_output(output, pa.array(rows, _BINARY))

    def send_bytes(self, output: str, message: Bytes) -> None:
        array = pa.Array.from_buffers(_UINT8, len(message.data), [None, pa.py_buffer(message.data)])
        self._node.send_output(output, array, message.metadata)

    def send_values(self, output: str, values: list[Any]) -> None:
        """Sends an array of any type, for nodes outside the protocol."""
        self._node.send_output(output, pa.array(values))

    def log(self, text: str) -> None:
        """One record in the node's log, however many lines it has."""
        self._node.log("info", text)

    async def receive(self, unread: str = "") -> list[Event]:
        """Waits for an event, and returns it with all that are already there. `unread` gets no rows."""
        first = await self._node.recv_async()
        try:
            return [_event(raw, unread) for raw in (first, *self._node.drain())]
        except RuntimeError:  # the channel closed behind the last event
            return [_event(first, unread)]

    def __iter__(self) -> Iterator[Event]:
        """Blocks for each event, until the dataflow stops."""
        while (event := _event(self._node.next())).type != "STOP":
            yield event


class Outbox:
    """Gathers the rows of one turn of the event loop, and hands them on together."""

    def __init__(self, send: Callable[[list[str]], None]) -> None:
        self._send = send
        self._rows: list[str] = []

    def put(self, row: str) -> None:
        if not self._rows:
            asyncio.get_running_loop().call_soon(self._flush)
        self._rows.append(row)

    def _flush(self) -> None:
        rows, self._rows = self._rows, []
        self._send(rows)


@cache
def connect() -> Link:
    """This process's one link. Call it first: a node that exits unconnected stops the whole dataflow."""
    if "DORA_NODE_CONFIG" not in os.environ:
        sys.exit("This is a node, which a dataflow starts. For an agent's file, use `switchboard add FILE`.")
    link = Link()
    gc.freeze()  # what the imports made is never garbage, and walking it stalls a busy node
    gc.set_threshold(20_000, 10, 10)
    return link


def run_node(main: Coroutine[Any, Any, None]) -> NoReturn:
    """Runs a node to its end, and exits without waiting for threads that user code left behind."""
    import uvloop

    loop = uvloop.new_event_loop()
    asyncio.set_event_loop(loop)
    code = 0
    try:
        loop.run_until_complete(main)
    except SwitchboardError as error:
        print(error, file=sys.stderr)
        code = 1
    except Exception:
        traceback.print_exc()
        code = 1
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


def _event(raw: dict[str, Any] | None, unread: str = "") -> Event:
    if raw is None:
        return Event("STOP", "", [])
    rows = _rows(raw) if raw["type"] == "INPUT" and raw["id"] != unread else []
    return Event(raw["type"], raw.get("id", ""), rows)


def _rows(raw: dict[str, Any]) -> list[Any]:
    array = raw["value"]
    if array.type != _UINT8 or array.null_count:
        return list(array.to_pylist())
    data = array.buffers()[1].slice(array.offset, len(array)).to_pybytes() if len(array) else b""
    return [Bytes(data, raw["metadata"])]
