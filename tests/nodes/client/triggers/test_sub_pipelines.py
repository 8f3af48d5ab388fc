import asyncio
import time

import pytest

from switchboard.common.errors import InputError
from switchboard.nodes.client.triggers.starting import start_once
from tests.nodes.client.triggers.world import World

PARENT = "schedule: '* * * * *'\nstages: [{name: one, steps: [{pipeline: ../parts/middle.yaml}]}]"
INNER = "steps: [{agent: look}]"


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    world.write("parts/middle.yaml", "steps: [{pipeline: inner.yaml}]")
    world.write("parts/inner.yaml", INNER)
    world.write("pipelines/parent.yaml", PARENT)
    world.tick()
    time.sleep(0.06)  # so that no later step of a model is taken for their author
    return world


def test_a_models_change_to_a_file_that_a_trigger_runs_holds_it_until_that_is_released(world):
    with world.models_step():
        world.write("parts/inner.yaml", f"{INNER}\nname: changed")
    world.tick(60)
    (trigger,) = world.views()
    assert (world.runs, trigger["held"]["file"]) == ({}, "parts/inner.yaml")
    asyncio.run(world.triggers.release("parts/inner.yaml", trigger["held"]["version"]))
    world.restart()
    world.tick()
    assert len(world.runs) == 1


def test_a_models_file_is_held_also_when_a_person_names_it_only_later(world):
    with world.models_step():
        world.write("parts/new.yaml", INNER)
    time.sleep(0.12)
    world.tick(0)
    world.write("parts/middle.yaml", "steps: [{pipeline: new.yaml}]")
    assert world.views()[0]["held"]["file"] == "parts/new.yaml"


def test_a_file_that_changes_between_the_look_and_the_start_does_not_run(world):
    world.write("parts/inner.yaml", f"{INNER}\nname: changed")
    with pytest.raises(InputError, match=r"parts/inner\.yaml has changed since it was checked"):
        asyncio.run(start_once(world, world.triggers.entries[0], "key", {}))
