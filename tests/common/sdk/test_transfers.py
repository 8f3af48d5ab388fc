"""An agent's and the router's halves, each with a disk of its own, over a link that can fail."""

import asyncio
import os
import random
from types import SimpleNamespace

import pytest

from switchboard import File, SwitchboardError
from switchboard.common.files.store import Store
from switchboard.common.protocol.pieces import PIECE_BYTES
from switchboard.common.sdk.transfers import Transfers
from switchboard.router.node.transfers import Transfers as RouterTransfers

DATA = random.Random(0).randbytes(PIECE_BYTES * 2 + 5)


class Wire:
    def __init__(self, folder, crashes=0.0, seed=0, borrower="far"):
        self.near = folder / "near"
        self.far = folder / "far" if borrower else self.near
        for each in (self.near, self.far):
            each.mkdir(exist_ok=True)
        self.crashes, self.chance = crashes, random.Random(seed)
        self.carried, self.spoil = 0, False
        os.environ["SWITCHBOARD_PROJECT"] = str(self.far)
        self.agent = Transfers(self.to_router, borrower)
        self.restart()

    def restart(self):
        self.router = RouterTransfers(self, SimpleNamespace(has_run=lambda run: run in ("run", "other")))

    def has_crashed(self):
        if crashed := self.chance.random() < self.crashes:
            self.restart()
            for _ in range(2):  # each `init` has the agent repeat itself
                asyncio.get_running_loop().call_soon(self.agent.repeat)
        return crashed

    def carry(self, rows):
        self.carried += len(rows[1])
        return [rows[0], rows[1][::-1]] if self.spoil else rows

    def to_router(self, rows):
        if not self.has_crashed():
            os.environ["SWITCHBOARD_PROJECT"] = str(self.near)
            self.router.take("agent", self.carry(rows))
            os.environ["SWITCHBOARD_PROJECT"] = str(self.far)

    def send_binary(self, _node, rows):
        if not self.has_crashed():
            asyncio.get_running_loop().call_soon(self.agent.take, self.carry(rows))

    def held(self, data, run="run"):
        sha256, size = Store(run, self.near).add(data)
        return {"$file": sha256, "name": "a", "type": "", "size": size}

    async def reverse(self, reference):
        with self.agent.step_of("run"):
            await self.agent.fetch("run", f'"$file":"{reference["$file"]}"')
            made = File(File.of(reference).read_bytes()[::-1])
            await self.agent.deliver("run", str(made))
        return Store("run", self.near).read(made.sha256)


@pytest.fixture(autouse=True)
def project_is_put_back(monkeypatch):
    monkeypatch.setenv("SWITCHBOARD_PROJECT", "")


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_content_crosses_whole_however_often_the_router_dies(tmp_path, seed):
    wire, data = Wire(tmp_path, crashes=0.15, seed=seed), DATA[: [0, 1, PIECE_BYTES, len(DATA)][seed % 4]]
    assert asyncio.run(wire.reverse(wire.held(data))) == data[::-1]
    assert [path.name for path in wire.far.rglob("*") if path.is_file()] == [".gitignore"]


def test_nothing_crosses_to_an_agent_that_shares_the_disk(tmp_path):
    wire = Wire(tmp_path, borrower="")
    assert asyncio.run(wire.reverse(wire.held(DATA))) == DATA[::-1] and wire.carried == 0


def test_the_router_hands_out_nothing_of_another_run(tmp_path):
    wire = Wire(tmp_path)
    with pytest.raises(SwitchboardError, match="holds no file"):
        asyncio.run(wire.reverse(wire.held(DATA, run="other")))
    assert wire.carried == 0


def test_content_that_was_damaged_on_its_way_is_refused_by_either_side(tmp_path):
    wire = Wire(tmp_path)
    wire.spoil = True

    async def deliver():
        with wire.agent.step_of("run"):
            await wire.agent.deliver("run", str(File(b"made there")))

    for work in (wire.reverse(wire.held(b"made here")), deliver()):
        with pytest.raises(SwitchboardError, match="damaged on its way"):
            asyncio.run(work)
