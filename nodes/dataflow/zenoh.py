"""The settings of zenoh, dora's transport, for a dataflow on one machine."""

import json
import os
from pathlib import Path

from switchboard.common.paths import state_dir, write_atomic

_OVERLAY = "DORA_ZENOH_CONFIG_OVERLAY"
# dora names every peer, so there is nobody to scout for. By default, each node would wait half a second.
_SETTINGS = {"scouting": {"delay": 0}, "connect": {"retry": {"period_init_ms": 20}}}


def zenoh_variables(project: Path) -> dict[str, str]:
    """For dora's environment. A user's own settings take the place of ours."""
    if os.environ.keys() & {_OVERLAY, "ZENOH_CONFIG"}:
        return {}
    file = state_dir(project) / "zenoh.json"
    write_atomic(file, json.dumps(_SETTINGS).encode())
    return {_OVERLAY: str(file)}
