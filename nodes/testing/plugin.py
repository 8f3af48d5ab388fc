"""The `dataflow` fixture. pytest loads this in every project, so it imports the rest only when used."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from switchboard.nodes.caller.client import Client


@pytest.fixture
def dataflow(tmp_path: Path) -> Iterator[Callable[..., "Client"]]:
    """`dataflow(*FILES)` starts a dataflow in `tmp_path`, with these agents too, and gives its Client."""
    from switchboard.common.errors import InputError
    from switchboard.nodes.caller.client import Client
    from switchboard.nodes.dataflow.sources import is_built_in, nodes_for
    from switchboard.nodes.dataflow.wiring import Dataflow

    started: list[Client] = []

    def start(*files: str | os.PathLike[str], embedded_model: bool = False) -> Client:
        if started:
            raise InputError("This test has its dataflow already. Name all the agents in one call.")
        wiring = Dataflow.of(tmp_path)
        if not embedded_model and "model" in wiring.nodes:  # a test should not download one by accident
            wiring.remove("model")
        for file in (Path(each) for each in files if not is_built_in(str(each))):
            for node in nodes_for(file, tmp_path):
                wiring.add(node)
        wiring.save(tmp_path)
        started.append(cleanup.enter_context(Client(tmp_path)))
        return started[0]

    with ExitStack() as cleanup:
        yield start
