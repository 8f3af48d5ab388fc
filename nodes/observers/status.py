"""The status node: prints one line per event."""

import sys
import time
from functools import lru_cache, partial

from switchboard.common.link import Link, connect
from switchboard.common.protocol.messages import WorkflowLog
from switchboard.common.text import one_line
from switchboard.nodes.observers.feed import Batch, observe

_PRINTED_LINES = 12


def main() -> None:
    link = connect()
    observe(link, "status", partial(_print, link))


def _print(link: Link, batch: Batch) -> None:
    text = "\n".join(line(WorkflowLog.model_validate_json(row)) for row in batch)
    if len(batch) > _PRINTED_LINES:
        link.log(text)  # dora spends as long on each printed line as the router does on a step
    else:
        sys.stdout.buffer.write(f"{text}\n".encode())
        sys.stdout.flush()


def line(log: WorkflowLog) -> str:
    data = log.data
    outcome = f"finished {data.get('status')}" if log.status == "finished" else log.status
    if isinstance(seconds := data.get("seconds"), float):
        outcome += f" in {seconds:.3f}s"
    if log.status == "planned":
        detail = f"{len(data['steps'])} steps" if len(data["steps"]) != 1 else data["steps"][0]["id"]
    else:
        detail = log.message or data.get("phase") or data.get("mode") or log.input or log.output
    words = f"{log.workflow_id[:8]} {log.step_id or '-'} [{log.node_id}] {outcome}"
    text = f"{_clock(int(log.time))} {words if words.isprintable() else one_line(words)}"
    return f"{text}: {one_line(detail)}" if detail else text


@lru_cache(maxsize=1)
def _clock(second: int) -> str:
    return time.strftime("%H:%M:%S", time.localtime(second))
