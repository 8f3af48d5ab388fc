import asyncio
from pathlib import Path

import pytest

from switchboard import Agent, File, Image, StepError
from switchboard.agents.yaml.prompting import outside_assignment
from tests.pictures import picture
from tests.steps import Step

RED, NOTES = Image(picture(), "red.png"), File(b"The word is pear.", "notes.txt")


def told(tmp_path, opens_paths, **results):
    ctx = Step(Agent("it", "Takes text."), tmp_path, aggregated=results).ctx
    return asyncio.run(outside_assignment("Describe it.", ctx, opens_paths))


def test_a_program_on_this_machine_is_given_a_copy_of_a_picture(tmp_path):
    assert Path(told(tmp_path, True, a=RED.reference).splitlines()[1]).read_bytes() == picture()


def test_another_is_told_what_it_misses_and_fails_if_that_is_all(tmp_path):
    text = told(tmp_path, False, a=RED.reference, b=NOTES.reference)
    assert "The word is pear." in text and "red.png is not shown to you" in text
    with pytest.raises(StepError, match=r"has not seen red\.png"):
        told(tmp_path, False, a=RED.reference)
