"""The settings of zenoh, dora's direct transport between nodes, for a dataflow on one machine.

dora's daemon takes anyone for a node who knows the dataflow's random id, and zenoh names that id to its
peers. dora's build of zenoh ignores passwords and has no TLS. So zenoh gets no links, and dora sends every
message through its daemon, as it does anyway for an input with backpressure.
"""

import json
import os
from pathlib import Path

from switchboard.common.paths import state_dir, write_atomic
from switchboard.nodes.dataflow.wiring import Dataflow

_OVERLAY = "DORA_ZENOH_CONFIG_OVERLAY"
_CLOSED = {
    "transport": {"link": {"protocols": []}},
    "listen": {"exit_on_failure": False},
    "connect": {"exit_on_failure": False, "timeout_ms": 0},
    "scouting": {"delay": 0, "multicast": {"enabled": False}},
}
# dora names every peer, so there is nobody to scout for. By default, each node would wait half a second.
_OPEN = {"scouting": {"delay": 0}, "connect": {"retry": {"period_init_ms": 20}}}


def zenoh_variables(project: Path) -> dict[str, str]:
    """For dora's environment. A user's own settings take the place of ours."""
    if os.environ.keys() & {_OVERLAY, "ZENOH_CONFIG"}:
        return {}
    # A dynamic node needs zenoh, and dora tells the id to whoever asks to be that node.
    has_dynamic_node = any(node.get("path") == "dynamic" for node in Dataflow.of(project).nodes.values())
    file = state_dir(project) / "zenoh.json"
    write_atomic(file, json.dumps(_OPEN if has_dynamic_node else _CLOSED).encode())
    return {_OVERLAY: str(file)}
