"""Starts the run that a trigger owes, once."""

from typing import Any

from switchboard.common.protocol.commands import StartBody, digest
from switchboard.nodes.client.service import Service
from switchboard.nodes.client.triggers.pipelines import Entry


async def start_once(service: Service, entry: Entry, key: str, params: dict[str, Any]) -> str:
    """The run's id. The same key starts no other, even after this node's death or a prune."""
    id = digest(key)
    if not service.history.has_started(id):
        body = StartBody(source=entry.source, file=entry.file, params=params, versions=entry.cleared)
        await service.start(body, id=key)
    return id
