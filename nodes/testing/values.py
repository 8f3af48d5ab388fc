"""Values on their way into and out of a step, with its files in memory."""

from typing import Any

from pydantic_core import from_json

from switchboard.common.protocol.messages import flow_row
from switchboard.common.sdk.results import becoming_json, sendable
from switchboard.common.values.binary import has_content, with_references
from switchboard.common.values.files import File, Holder
from switchboard.common.values.references import replace_references


class StepFiles(Holder):
    """Holds each file until the step ends, also one that nothing but a reference names."""

    def __init__(self) -> None:
        super().__init__()
        self._held: list[File] = []

    def hold(self, file: File) -> None:
        super().hold(file)
        self._held.append(file)


def as_json(result: Any) -> Any:
    """A result as the router gets it."""
    with becoming_json():
        referring = with_references(result) if has_content(result) else result
    row = sendable(lambda: flow_row(workflow_id="", result=referring))
    return from_json(row)["result"]


def with_files(value: Any) -> Any:
    return replace_references(value, File.of)
