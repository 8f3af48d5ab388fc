"""A trigger's payload is data, though it stands among a person's parameters."""

import json

import pytest

from switchboard.common.errors import InputError
from switchboard.common.secrets.markers import redact
from tests.router.run.test_privacy import MADE_UP, Research
from tests.router.simulation import Simulation, load

TRIGGERED = "on: {files: '*.txt'}\nsteps: [{run: 'echo {{params.event}}'}]\n"


def test_only_the_other_parameters_are_marked_as_chosen():
    params = {"event": {"flag": "-rf"}, "flag": "-l"}
    simulation = Simulation([{"id": "a", "run": "ls {{params.flag}} {{params.event.flag}}"}], params=params)
    assert json.loads(simulation.sent["a"])["input"]["command"]["chosen"] == [True, False]


def test_text_in_a_payload_is_no_glob():
    step = {"id": "a", "agent": "look", "for_each": "{{params.event.names}}"}
    simulation = Simulation([step], params={"event": {"names": "*\n*.key"}})
    assert [item.item[1] for item in simulation.run.steps["a"].children] == ["*", "*.key"]


@pytest.mark.parametrize(("name", "waits"), [("event", True), ("topic", False)])
def test_a_payload_vouches_for_no_address_and_counts_as_outside_text(name, waits):
    research = Research(params={name: {"link": MADE_UP}}).read_file()
    assert bool(research.search("kumquat")) == waits
    assert bool(research.open(MADE_UP)) == waits


@pytest.mark.parametrize("payload", [None, "123", "null", 0, False, [], {"a": "{{params.event}}"}])
def test_any_json_arrives_unchanged_and_needs_no_declaration(payload):
    spec, _ = load(TRIGGERED, event=payload)
    assert json.dumps(spec.params) == json.dumps({"event": payload})


@pytest.mark.parametrize(
    ("on", "message"),
    [
        ("{file: '*'}", "Did you mean 'files'"),
        ("{webhook: {}}", "on.webhook.secret"),
        ("{webhook: }", "give `webhook`, with its `secret`"),
    ],
)
def test_a_mistake_in_on_is_named(on, message):
    with pytest.raises(InputError, match=message):
        load(f"on: {on}\nsteps: [{{run: date}}]")


def test_a_secret_is_hidden_unless_a_model_chose_it():
    source = "on: {webhook: {secret: made-up-9f3k2}}\nsteps: [{agent: look}]"
    load(source, "model")
    assert redact("made-up-9f3k2") == "made-up-9f3k2"
    load(source)
    assert redact("made-up-9f3k2") == "[redacted:secret]"
