"""The `model` node. Until a step needs the embedded model, it only listens."""

from switchboard.common.link import Link, connect, run_node
from switchboard.nodes.model.host import hosting


def main() -> None:
    run_node(_serve(connect()))


async def _serve(link: Link) -> None:
    async with hosting():
        while all(event.type != "STOP" for event in await link.receive()):
            pass
