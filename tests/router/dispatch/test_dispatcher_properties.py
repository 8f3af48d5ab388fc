"""Seeded worlds in which messages are late or lost, steps hang, and routers and agents die."""

import random
from collections import Counter

import pytest

from tests.router.dispatch.world import TIMEOUT, World

MOVES = 200
DEEDS = {"succeed": 12, "fail": 2, "ask": 3, "hang": 1, "linger": 2}


def new_world(rng):
    world = World()
    for agent, risk in ("look", "read"), ("change", "write"):
        control, concurrency = rng.random() < 0.65, rng.randint(1, 3)
        echoes_attempt = control or rng.random() < 0.5
        for replica in range(rng.choice([1, 1, 2])):
            descriptor = {"id": agent, "risk": risk, "control": control, "concurrency": concurrency}
            world.add(f"{agent}{replica}", echoes_attempt, **descriptor)
    world.start_router()
    deliver_all(world)
    return world


def start_run(world, rng):
    steps = []
    for number in range(rng.randint(1, 6)):
        step = {"id": f"s{number}", "agent": rng.choice(["look", "change"]), "input": {"number": number}}
        step["after"] = [earlier["id"] for earlier in steps if rng.random() < 0.2]
        step["retries"] = rng.choice([0, 0, 2])
        step["continue_on_failure"] = rng.random() < 0.5
        if rng.random() < 0.2:
            step |= {"for_each": [1, 2, 3], "input": {"number": number, "item": "{{item}}"}}
        steps.append(step)
    world.accept(steps)


def agent_reads(world, rng):
    rng.choice([*world.nodes.values()]).read()


def agent_acts(world, rng):
    if choices := [(node, work) for node in world.nodes.values() for work in node.active()]:
        node, work = rng.choice(choices)
        node.act(work, *rng.choices([*DEEDS], DEEDS.values()))


def router_receives(world, rng):
    if nodes := [node for node in world.nodes.values() if node.outbox]:
        world.receive(rng.choice(nodes))


def time_passes(world, rng):
    world.tick(rng.choice([0.1, 0.1, 0.1, 1, 1, 6, TIMEOUT + 1]))


def agent_dies(world, rng):
    rng.choice([*world.nodes.values()]).restart(keeps_inbox=rng.random() < 0.3)


def router_dies(world, rng):
    """It loses what it had received and not journaled, and what it had journaled and not sent."""
    for node in world.nodes.values():
        for _ in range(rng.randint(0, len(node.outbox))):
            node.outbox.popleft()
        for _ in range(rng.randint(0, len(node.inbox))):
            node.inbox.pop()
    world.restart_router()


def router_dies_before_a_commit(world, _rng):
    world.dies_before_commit = True


def person_answers(world, rng):
    if waits := world.waits():
        world.answer(*rng.choice(waits), agrees=rng.random() < 0.8)


def person_cancels(world, rng):
    if ids := world.open_runs():
        world.cancel_run(rng.choice(ids))


USUAL = {start_run: 3, agent_reads: 50, agent_acts: 20, router_receives: 30, person_answers: 5}
TROUBLES = {
    "none": {},
    "router dies": {router_dies: 4},
    "router dies before a commit": {router_dies_before_a_commit: 8},
    "agent dies": {agent_dies: 4},
    "timeouts": {time_passes: 10},
    "cancel": {person_cancels: 2},
    "all": {router_dies: 3, router_dies_before_a_commit: 2, agent_dies: 2, time_passes: 8, person_cancels: 1},
}


def deliver_all(world):
    for node in world.nodes.values():
        for _ in range(len(node.inbox)):
            node.read()
        while node.outbox:
            world.receive(node)


def calm_down(world):
    """From here on all goes well, though nobody answers. Time passes only when nothing else can happen."""
    idle, world.dies_before_commit = 0, False
    while idle < 20:
        before = len(world.began), sum(map(len, world.journal.values()))
        deliver_all(world)
        for node in world.nodes.values():
            for work in node.active():
                node.act(work, "succeed")
        check_slots(world)
        if any(node.outbox or (node.inbox and is_listening(node)) for node in world.nodes.values()):
            continue
        world.tick(TIMEOUT / 4)
        idle = idle + 1 if before == (len(world.began), sum(map(len, world.journal.values()))) else 0


def is_listening(node):
    return node.descriptor.control or not node.held


def check_slots(world):
    for node in world.nodes.values():
        assert len(world.unanswered[node]) <= node.slots, f"{node.name} was sent more than it has slots for"
        worker = world.registry.workers[node.name]
        assert worker.busy == sum(not flight.requests for flight in worker.flights.values())


def check_no_write_is_repeated_unasked(world):
    steps = {(id, step["id"]): step for id in world.runs for step in world.view(id)["steps"]}
    writes = [key for key in world.began if steps[key[:2]]["risk"] == "write"]
    assert len(writes) == len(set(writes)), "An attempt ran twice"
    for step, times in Counter(key[:2] for key in writes).items():
        assert times <= 1 + world.approvals[step] + world.failures[step], f"{step} ran {times} times"


def check_no_result_is_lost(world):
    steps = {(id, step["id"]): step for id in world.runs for step in world.view(id)["steps"]}
    for key in world.succeeded - world.excused:
        step = steps[key[:2]]
        assert step["status"] == "succeeded", f"The result of {key} is lost"
        assert step["result"] == list(key), f"The result of {key} is replaced"
    for key, step in steps.items():
        if step["status"] == "succeeded" and isinstance(step["result"][0], str):
            assert tuple(step["result"][:2]) == key, f"{key} has another step's result"


def check_every_attempt_arrives(world):
    """The router's death alone costs an agent with `control` nothing."""
    unanswered = [key for key, attempt in world.open.items() if attempt.node.descriptor.control]
    assert set(unanswered) <= set(world.began), "An attempt never reached its agent"


def check_every_slot_is_free(world):
    for node in world.nodes.values():
        assert all(work.state == "hung" and work.cancelled for work in node.held.values())
    for node in world.nodes.values():
        world.accept([{"agent": node.descriptor.id, "for_each": list(range(node.slots))}])
    for node in world.nodes.values():
        assert len(world.unanswered[node]) == node.slots, f"{node.name} has lost a slot"


def play(trouble, seed):
    rng = random.Random(seed)
    moves = USUAL | TROUBLES[trouble]
    world = new_world(rng)
    start_run(world, rng)
    for move in rng.choices([*moves], moves.values(), k=MOVES):
        move(world, rng)
        check_slots(world)
    calm_down(world)
    if trouble.startswith("router dies"):
        check_every_attempt_arrives(world)
    waiting = {id for id, _ in world.waits()}
    for id in world.runs:
        view = world.view(id)
        assert view["ended"] or (view["status"] == "waiting" and id in waiting), f"{id} is stuck"
    while waits := world.waits():
        world.answer(*waits[0], agrees=True)
        calm_down(world)
    assert all(world.view(id)["ended"] for id in world.runs), "A run is stuck after its last answer"
    check_no_write_is_repeated_unasked(world)
    check_no_result_is_lost(world)
    check_every_slot_is_free(world)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("trouble", TROUBLES)
def test_runs_end_with_no_write_repeated_and_no_slot_or_result_lost(trouble, seed):
    play(trouble, seed)


def plain_world():
    """One agent whose results echo the input, and name neither the step nor the attempt."""
    world = World()
    world.add("look", echoes_attempt=False, id="look")
    world.start_router()
    deliver_all(world)
    return world, world.nodes["look"]


def results_of(world, id):
    return {step["id"]: step["result"][1] for step in world.view(id)["steps"]}


TWO_STEPS = [{"id": id, "agent": "look", "input": {"name": id}} for id in ("first", "second")]


def test_a_registration_from_before_the_routers_restart_does_not_shift_a_plain_agents_results():
    world, _ = plain_world()
    world.send_init()
    id = world.accept(TWO_STEPS)
    world.restart_router()
    calm_down(world)
    assert results_of(world, id) == {"first": "first", "second": "second"}


def test_a_step_sent_before_the_news_of_a_plain_agents_restart_does_not_shift_its_results():
    world, node = plain_world()
    node.restart()
    world.send_init()
    id = world.accept(TWO_STEPS)
    calm_down(world)
    assert results_of(world, id) == {"first": "first", "second": "second"}


def test_a_plain_agent_that_hangs_across_the_routers_restart_is_restarted():
    world, node = plain_world()
    world.accept(TWO_STEPS[:1])
    node.read()
    node.act(*node.active(), "hang")
    world.tick(TIMEOUT + 1)
    world.restart_router()
    calm_down(world)
    assert node.restarts == 1


def test_an_agent_that_hangs_on_several_steps_is_restarted_once():
    world = World()
    world.add("look", id="look", control=True, concurrency=2)
    world.start_router()
    deliver_all(world)
    world.accept(TWO_STEPS)
    deliver_all(world)
    node = world.nodes["look"]
    for work in node.active():
        node.act(work, "hang")
    calm_down(world)
    assert node.restarts == 1


def test_a_plain_agent_may_change_the_input_that_it_echoes():
    world, node = plain_world()
    id = world.accept(TWO_STEPS)
    for _ in TWO_STEPS:
        node.read()
        [work] = node.active()
        work.step.input.clear()
        node.act(work, "succeed")
        deliver_all(world)
    assert results_of(world, id) == {"first": "first", "second": "second"}


def test_a_registration_from_before_the_death_of_both_sides_does_not_repeat_a_write():
    world = World()
    world.add("change", id="change", risk="write", control=True)
    world.start_router()
    deliver_all(world)
    node = world.nodes["change"]
    world.send_init()
    world.accept([{"agent": "change"}])
    node.read()  # it registers, holding nothing
    node.read()  # and begins the write
    world.restart_router()
    node.restart()
    calm_down(world)
    check_no_write_is_repeated_unasked(world)


def controlled_world(*agents):
    world = World()
    for agent in agents:
        world.add(agent, id=agent, control=True, risk="write" if agent == "change" else "read")
    world.start_router()
    deliver_all(world)
    return world


def test_a_write_is_never_sent_before_its_commit():
    world = controlled_world("change")
    world.dies_before_commit = True
    world.accept([{"agent": "change"}])
    assert world.dies_before_commit


def test_a_step_that_a_dead_router_sent_unrecorded_does_not_stand_in_for_one_with_another_input():
    world = controlled_world("change", "look")
    first, second = world.nodes["change"], world.nodes["look"]
    id = world.accept([{"id": "a", "agent": "change"}, {"id": "b", "agent": "look", "after": ["a"]}])
    first.read()
    first.act(*first.active(), "succeed")
    world.dies_before_commit = True
    world.receive(first)
    second.read()
    second.act(*second.active(), "succeed")
    second.outbox.clear()  # it went to no router
    first.restart()
    second.read()
    world.receive(second)  # it registers, and its result is still on its way
    while first.outbox:
        world.receive(first)
    world.answer(*world.waits()[0], agrees=True)
    for _ in range(len(first.inbox)):
        first.read()
    first.act(*first.active(), "succeed")
    calm_down(world)
    assert [step["result"] for step in world.view(id)["steps"]] == [[id, "a", 2], [id, "b", 2]]


def test_an_item_that_a_loop_makes_anew_runs_again_at_once():
    world = controlled_world("look")
    loop = {"condition": "{{step:each.result}} == never", "max": 3}
    world.accept([{"id": "each", "agent": "look", "for_each": [1], "until": loop}])
    for _ in range(3):
        deliver_all(world)
        world.nodes["look"].act(*world.nodes["look"].active(), "succeed")
        deliver_all(world)
    assert len(world.began) == 3
