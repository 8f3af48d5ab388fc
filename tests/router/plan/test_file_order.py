import json

import pytest

from switchboard.common.errors import InputError
from switchboard.common.protocol.commands import PipelineBody
from switchboard.router.plan.load import load
from tests.router.simulation import catalog


@pytest.fixture
def waits(tmp_path):
    def of(params=None, **fields):
        agents = catalog()
        agents.agents["shell"].checks_files = True
        steps = [{"id": id} | ({} if "pipeline" in own else {"run": "x"}) | own for id, own in fields.items()]
        body = PipelineBody(pipeline={"steps": steps, "params": params or {}})
        return {step.id: step.after for step in load(body, agents, "person", workspace=tmp_path)[1]}

    return of


@pytest.mark.parametrize(
    ("reader", "maker", "is_read"),
    [
        ({"sources": "./a/../c.txt"}, {"outputs": "c.txt"}, True),
        ({"sources": "c.txt"}, {"outputs": "d.txt"}, False),
        ({"sources": "."}, {"outputs": "out/x"}, True),
        ({"sources": "out/x"}, {"outputs": "out/"}, True),
        ({"sources": "out/*.{c,h}"}, {"outputs": "out/x.h"}, True),
        ({"sources": "**/*.c"}, {"outputs": "generated"}, True),
        ({"sources": ["**/*.c", "*/*.h"]}, {"outputs": "x.o"}, False),
        ({"sources": "{{params.file}}"}, {"outputs": "c.txt"}, True),
        ({"sources": "{{run.date}}.txt"}, {"outputs": "{{ run.date }}.txt"}, True),
        ({"for_each": "out/*.txt"}, {"outputs": "out"}, True),
        ({"for_each": ["b", "c"], "sources": "{{item}}.txt"}, {"outputs": "c.txt"}, True),
        ({"sources": "out/*.wav"}, {"for_each": "in/*.wav", "outputs": "out/{{item.name}}"}, True),
        ({"sources": "out/*.mp3"}, {"for_each": "in/*.wav", "outputs": "out/{{item.name}}"}, False),
    ],
)
def test_a_step_waits_for_the_one_that_makes_what_it_reads(waits, reader, maker, is_read):
    assert waits({"file": "c.txt"}, use=reader, gen=maker) == {"use": ["gen"] * is_read, "gen": []}


def test_a_sub_pipeline_reads_and_makes_what_its_steps_do(waits, tmp_path):
    inner = {"run": "x", "sources": "{{params.name}}.c", "outputs": "{{params.name}}.o"}
    (tmp_path / "cc.yaml").write_text(json.dumps({"params": {"name": "a"}, "steps": [inner]}))
    found = waits(
        link={"sources": "b.o"},
        a={"pipeline": "cc.yaml"},
        b={"pipeline": "cc.yaml", "params": {"name": "b"}},
        gen={"outputs": "b.c"},
    )
    assert found == {"link": ["b"], "a": [], "b": ["gen"], "gen": []}


def test_the_written_order_stands_and_a_guess_gives_way(waits):
    found = waits(backup={"sources": "db"}, update={"outputs": "db", "after": "backup"})
    assert found == {"backup": [], "update": ["backup"]}
    found = waits(link={"sources": "a.o", "outputs": "app"}, cc={"sources": "**/*.c", "outputs": "a.o"})
    assert found == {"link": ["cc"], "cc": []}
    found = waits(**{name: {"sources": "**/*.c", "outputs": name} for name in ("server", "client")})
    assert found == {"server": [], "client": []}
    assert waits(work={"sources": "."}, tidy={"always": True, "outputs": "log"})["tidy"] == ["work"]


def test_steps_that_read_each_others_outputs_are_refused(waits):
    with pytest.raises(InputError, match="read each other's outputs: a → b → a"):
        waits(a={"sources": ".", "outputs": "x"}, b={"sources": "x", "outputs": "y"})
