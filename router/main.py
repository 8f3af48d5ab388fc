"""The router node: makes its parts, and hands dora's events to them."""

import asyncio
import itertools
import time
from functools import partial

from switchboard.common.config.settings import learn_configured_secrets, settings_or_defaults
from switchboard.common.link import Link, connect, run_node
from switchboard.common.paths import claim, is_temporary, project_dir
from switchboard.common.protocol.commands import Reply
from switchboard.router.dispatch.dispatcher import Dispatcher
from switchboard.router.dispatch.registry import Registry
from switchboard.router.journal.mirrors import Mirrors
from switchboard.router.journal.preferences import Preferences
from switchboard.router.journal.writer import Journal
from switchboard.router.node.commands import Commands
from switchboard.router.node.loop import Loop
from switchboard.router.node.messages import Messages
from switchboard.router.node.open_runs import OpenRuns
from switchboard.router.node.previews import Previews
from switchboard.router.node.readiness import Readiness
from switchboard.router.node.replies import Replies
from switchboard.router.node.restart import restart_node
from switchboard.router.node.settings import RouterSettings
from switchboard.router.node.transfers import Transfers
from switchboard.router.node.undos import Undos

_TICK_SECONDS = 0.05
_TICKS_PER_SECOND = 20


def main() -> None:
    run_node(serve(connect()))


async def serve(link: Link) -> None:
    if not claim("router"):
        return
    settings, wake = settings_or_defaults("router", RouterSettings), asyncio.Event()
    journal = Journal(project_dir(), link.dataflow_id)
    registry = Registry(
        link.inputs, link.outputs, journal.descriptors(), journal.save_descriptor, time.monotonic
    )
    dispatcher = Dispatcher(registry, settings.step_timeout, partial(restart_node, link), time.monotonic)
    preferences, replies = Preferences(journal), Replies(link)
    previews = Previews(dispatcher, replies)
    runs = OpenRuns(journal, dispatcher, preferences, previews, wake)
    loop = Loop(link, journal, dispatcher, runs, replies, Mirrors(journal.run_folders), wake)
    readiness = Readiness(journal, dispatcher, runs)
    undos = Undos(journal, runs, wake)
    commands = Commands(journal, runs, replies, readiness, preferences, previews, undos, loop)
    transfers = Transfers(link, journal)
    messages = Messages(link, journal, registry, dispatcher, runs, replies, previews, transfers)

    async def tick() -> None:
        for count in itertools.count():
            # The rare `init` also shows dora that a dataflow without a timer has not finished.
            if count % (_TICKS_PER_SECOND * (1 if registry.missing else 30)) == 0:
                link.send("init", ["{}"])
            if count % _TICKS_PER_SECOND == 0:
                learn_configured_secrets()
                transfers.drop_idle()
            readiness.heed_pause()
            previews.heed_deadlines()
            commands.take([])
            loop.tick()
            await asyncio.sleep(_TICK_SECONDS)

    for id in journal.open_runs(link.dataflow_id if is_temporary() else ""):
        runs.load(id)
    replies.say(Reply(id=""))  # tells clients to send again what an earlier router left unanswered
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(tick()), group.create_task(loop.turn_when_woken())]
        is_stopping = False
        while not is_stopping:
            events = await link.receive()
            messages.take(events)
            commands.take(
                [row for event in events if event.id.partition("_")[0] == "query" for row in event.texts]
            )
            loop.turn()
            is_stopping = any(event.type == "STOP" for event in events)
        for task in tasks:
            task.cancel()
    loop.flush()
