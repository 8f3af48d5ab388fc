"""Tells targets with `on` that a run has ended or waits. The journal is their queue."""

import asyncio
import json
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from switchboard.common.delivery import Gone, Target, deliver, targets
from switchboard.common.errors import InputError, StepError, SwitchboardError, describe
from switchboard.common.paths import state_dir, write_atomic
from switchboard.common.protocol.events import Finished, Paused, event_of
from switchboard.common.protocol.messages import WorkflowLog
from switchboard.common.text import as_text, clip
from switchboard.nodes.client.service import Service
from switchboard.router.journal.damage import StorageError
from switchboard.router.journal.reader import History
from switchboard.router.journal.views import run_view
from switchboard.router.run.state import Run

_LOOK_SECONDS = 0.5
_LONGEST_PAUSE = 300
_GIVE_UP_SECONDS = 24 * 3600
_CLOSING_SECONDS = 3
_ANSWER_CHARS = 100_000
_CHAT_CHARS = 1000


class Webhooks:
    def __init__(self, history: History) -> None:
        self.history = history
        self.store = state_dir(history.path.parents[1]) / "webhooks.json"
        self.offsets: dict[str, int] = {}
        with suppress(OSError, ValueError):
            self.offsets = json.loads(self.store.read_bytes())
        self.looked = history.last_offset()
        self.senders: dict[str, asyncio.Task[None]] = {}
        self.retries: dict[str, tuple[float, float]] = {}  # when, and after how long a pause
        self.gone: set[str] = set()  # the URLs that asked for no more

    def look(self) -> None:
        """Starts a sender for each target that is behind. One that is down holds up only itself."""
        last = self.history.last_offset()
        with suppress(InputError):  # the notify agent reports it, and the offsets wait
            wanted = {name: target for name, target in targets().items() if target.on}
            self._save({name: min(self.offsets.get(name, self.looked), last) for name in wanted})
            self.looked = last
            self.senders = {name: task for name, task in self.senders.items() if not task.done()}
            for name in wanted.keys() - self.senders.keys():
                if self.offsets[name] < last and self.retries.get(name, (0, 0))[0] <= time.monotonic():
                    self.senders[name] = asyncio.create_task(self._catch_up(name, wanted[name], last))

    async def _catch_up(self, name: str, target: Target, last: int) -> None:
        try:
            while page := self.history.since(
                self.offsets.get(name, last), last, (Paused.name, Finished.name)
            ):
                for event in page:
                    happened = event_of(event)
                    status = happened.status if isinstance(happened, Finished) else "waiting"
                    if status in target.on and not self.history.is_preview(event.workflow_id):
                        await self._send(name, target, event)
                        self._save(self.offsets | {name: event.offset})
                        self.retries.pop(name, None)
                self.offsets[name] = page[-1].offset
            self._save(self.offsets | {name: last})
        except (SwitchboardError, OSError, StorageError) as error:
            pause = min(self.retries.get(name, (0, 0.5))[1] * 2, _LONGEST_PAUSE)
            self.retries[name] = (time.monotonic() + pause, pause)
            print(f"{describe(error)} The next try is in {pause:g} s.", flush=True)

    async def _send(self, name: str, target: Target, event: WorkflowLog) -> None:
        if target.url in self.gone:
            return
        body = self._body(event)
        run = body["data"]
        asks = [f"- {step['id']}: {step['message']}" for step in run["waiting"][:10]]
        said = clip("\n".join(asks) or run["error"] or as_text(run["answer"]), _CHAT_CHARS)
        title = f"{clip(run['title'], 100)}: {run['status']}"
        text = f"{said}\n\n`switchboard show {run['id']}`".strip()
        try:
            await deliver(name, target, title, text, f"msg_{run['id']}_{event.seq}", body)
        except Gone as error:
            self.gone.add(target.url)
            print(f"{error} It gets no more news until its url changes or the dataflow restarts.", flush=True)
        except StepError as error:
            if error.retryable and (time.time() < event.time + _GIVE_UP_SECONDS or name not in self.retries):
                raise
            print(f"{error} The news of run {run['id']} is dropped.", flush=True)

    def _body(self, event: WorkflowLog) -> dict[str, Any]:
        """The run as it stood at the event, so that every try says the same."""
        run = run_view(Run(event.workflow_id, self.history.events(event.workflow_id)[: event.seq]))
        answer = as_text(run["answer"])
        data = {
            "id": run["id"],
            "title": run["title"],
            "status": run["status"],
            "answer": run["answer"] if len(answer) <= _ANSWER_CHARS else clip(answer, _ANSWER_CHARS),
            "error": run["error"],
            "usage": run["usage"],
            "waiting": [
                {"id": step["id"], "agent": step["agent"], "kind": wait["kind"], "message": wait["message"]}
                for step in run["steps"]
                if (wait := step["wait"])
            ],
        }
        stamp = datetime.fromtimestamp(event.time, UTC).isoformat()
        return {"type": f"run.{run['status']}", "timestamp": stamp, "data": data}

    def _save(self, offsets: dict[str, int]) -> None:
        if offsets != self.offsets:
            write_atomic(self.store, json.dumps(offsets).encode())
            self.offsets = offsets


async def serve(service: Service) -> None:
    webhooks = Webhooks(service.history)
    try:
        while True:
            with suppress(OSError, StorageError):  # a full disk is the router's to report
                webhooks.look()
            await asyncio.sleep(_LOOK_SECONDS)
    except asyncio.CancelledError:
        # A temporary dataflow stops the moment its run ends, and that is news too.
        with suppress(TimeoutError, OSError, StorageError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                await asyncio.gather(*webhooks.senders.values())
                webhooks.look()
                await asyncio.gather(*webhooks.senders.values())
        raise
