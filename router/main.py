"""The router node: connects dora's events to the hub."""

import asyncio
import itertools

from pydantic import Field

from switchboard.common.config.settings import Settings, learn_configured_secrets, load_config
from switchboard.common.errors import InputError
from switchboard.common.link import Event, Link, connect, run_node
from switchboard.common.paths import claim, is_temporary, project_dir
from switchboard.common.protocol.commands import Reply
from switchboard.router.node import messages
from switchboard.router.node.commands import Desk
from switchboard.router.node.loop import Hub

_TICK_SECONDS = 0.05
_TICKS_PER_INIT = 20


class RouterSettings(Settings):
    step_timeout: float = Field(300, gt=0)  # for a step that states none, of an agent that states none


def main() -> None:
    run_node(serve(connect()))


async def serve(link: Link) -> None:
    if not claim("router"):
        return
    try:
        settings = load_config().section("router", RouterSettings)
    except InputError as error:  # pipelines without a model still run, and the others fail with this
        print(error, flush=True)
        settings = RouterSettings()
    hub = Hub(link, project_dir(), settings.step_timeout)
    desk = Desk(hub)
    for id in hub.journal.open_runs(link.dataflow_id if is_temporary() else ""):
        hub.load(id)
    hub.answer(Reply(id=""))  # tells clients to send again what an earlier router left unanswered
    async with asyncio.TaskGroup() as tasks:
        ticking = tasks.create_task(_tick(hub, desk))
        while all(event.type != "STOP" for event in _handle(hub, desk, await link.receive())):
            pass
        ticking.cancel()
    hub.send_status()
    hub.mirror(float("inf"))


async def _tick(hub: Hub, desk: Desk) -> None:
    for count in itertools.count():
        # The rare `init` also shows dora that a dataflow without a timer has not finished.
        if count % (_TICKS_PER_INIT if hub.registry.missing else 30 * _TICKS_PER_INIT) == 0:
            hub.link.send("init", ["{}"])
        if count % _TICKS_PER_INIT == 0:
            learn_configured_secrets()
        desk.heed_pause()
        desk.take([])
        hub.tick()
        await asyncio.sleep(_TICK_SECONDS)


def _handle(hub: Hub, desk: Desk, events: list[Event]) -> list[Event]:
    queries: list[object] = []
    # A node's last results come before the news of its death, and that before its successor registers.
    for event in sorted(events, key=lambda e: (e.id.startswith("register_"), e.type != "INPUT")):
        kind, _, name = event.id.partition("_")
        is_text = all(isinstance(row, str) for row in event.rows)  # if not, it is one malformed row
        rows: list[object] = event.rows if is_text else [event.rows[:20]]
        worker = hub.registry.workers.get(name)
        if event.type == "NODE_RESTARTED":
            for each in hub.registry.workers.values():
                if hub.link.source(f"register_{each.node}") == event.id:
                    hub.dispatcher.gone(each)
        elif event.type == "INPUT_CLOSED" and worker and kind == "result":
            hub.dispatcher.gone(worker, f"its process has exited. See the log of {worker.node}.")
        elif kind == "query":
            queries += rows
        for row in rows:
            if kind == "result" and worker:
                messages.on_result(hub, worker, row)
            elif kind == "register" and worker:
                hub.registry.register(worker, row)
                hub.dispatcher.reconcile(worker)
            elif kind == "log":
                messages.on_log(hub, name, row)
    if queries or desk.held:
        desk.take(queries)
    hub.turn()
    return events
