"""What a project has stored, for reading."""

import time
from typing import TYPE_CHECKING

from switchboard.nodes.cli.display.output import put_json, put_table
from switchboard.nodes.dataflow.terminal import note

if TYPE_CHECKING:
    from switchboard.common.protocol.views import Preference


def put_preferences(found: list["Preference"], as_json: bool) -> None:
    if as_json:
        return put_json(found)
    if not found:
        return note("No preferences.")
    rows = [[each["id"], each["agent"], _confidence(each), each["text"]] for each in found]
    put_table([["ID", "AGENT", "CONFIDENCE", "TEXT"], *rows])


def _confidence(preference: "Preference") -> str:
    return f"{preference['confidence']:.2f}{'' if preference['in_use'] else ' (not in prompts)'}"


def local_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
