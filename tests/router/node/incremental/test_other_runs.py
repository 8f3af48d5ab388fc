"""Runs that put different things into the same files."""

import pytest

from tests.project import eventually


def gate(name):
    return f"touch {name}-reached; until test -e {name}; do sleep 0.02; done"


def making(word, file="mid", **fields):
    return {"id": file, "run": f"printf {word} > {file}", "outputs": file, **fields}


def using(before="true", **fields):
    return {"id": "use", "run": f"{before}; cat mid", "after": "mid", **fields}


def act(space, run, verb, **body):
    return space.project.http.post(f"/api/runs/{run}/{verb}?wait=60", json=body).raise_for_status().json()


def wait_until_held(space, run, holder):
    eventually(lambda: any(holder in (event["message"] or "") for event in space.project.events(run)))


def printed(space, run):
    return space.project.settle(run)["answer"]["stdout"]


@pytest.mark.parametrize("meanwhile", ["nothing", "it is cached", "the router is killed"])
def test_an_output_is_not_replaced_while_another_run_may_read_it(space, meanwhile):
    if meanwhile == "it is cached":
        space.run([making("one")])
    first = space.run([making("one"), using(gate("go"))], wait=0)["id"]
    eventually((space.dir / "go-reached").exists)
    if meanwhile == "the router is killed":
        space.project.kill("router")
    second = space.run([making("two"), using()], wait=0)["id"]
    wait_until_held(space, second, first)
    space.write("go", "")
    assert (printed(space, first), printed(space, second)) == ("one", "two")


def test_another_pipeline_waits_too(space):
    first = space.run([making("one"), using(gate("go"))], wait=0)["id"]
    eventually((space.dir / "go-reached").exists)
    second = space.run([making("two", id="other", outputs="./mid")], wait=0)["id"]
    wait_until_held(space, second, first)
    space.write("go", "")
    assert (printed(space, first), space.project.settle(second)["status"]) == ("one", "succeeded")


def test_a_run_that_would_make_the_same_does_not_wait(space):
    first = space.run([making("one"), using(gate("go"))], wait=0)["id"]
    eventually((space.dir / "go-reached").exists)
    assert space.ran([making("one"), using()]) == ["use"]
    space.write("go", "")
    assert printed(space, first) == "one"


def test_equal_runs_at_once_share_their_items(space):
    each = {"id": "each", "for_each": list(range(12)), "max_parallel": 2, "outputs": "out{{item}}"}
    each["run"] = "echo {{item}} | tee -a log > out{{item}}"
    meeting = "touch at-{{run.id}}; until test $(ls at-* | wc -l) = 3; do sleep 0.02; done; wc -l < log"
    steps = [each, {"run": meeting, "after": "each"}]
    runs = [space.run(steps, wait=0)["id"] for _ in range(3)]
    assert [printed(space, run) for run in runs] == ["12\n"] * 3


def test_of_two_runs_that_would_wait_for_each_other_one_fails(space):
    def steps(word, early, late):
        pause = {"id": "pause", "run": gate(word), "after": early}
        last = {"run": "cat x y", "after": late}
        return [making(word, early), pause, making(word, late, after="pause"), last]

    first = space.run(steps("one", "x", "y"), wait=0)["id"]
    second = space.run(steps("two", "y", "x"), wait=0)["id"]
    eventually(lambda: len(list(space.dir.glob("*-reached"))) == 2)
    space.write("one", "")
    space.write("two", "")
    ended = {run["status"]: run for run in map(space.project.settle, (first, second))}
    assert "each need to replace files" in ended["failed"]["error"]
    assert ended["succeeded"]["answer"]["stdout"] in ("oneone", "twotwo")


@pytest.mark.parametrize("ending", ["true", "false"])
def test_an_approved_step_does_not_get_another_runs_output(space, ending):
    first = space.run([making("one"), using(approve=True)])["id"]
    second = space.run([making("two", run=f"printf two > mid; {ending}"), using()])["id"]
    assert f"Run {second} has since replaced the outputs of mid" in act(space, first, "approve")["error"]
    assert act(space, first, "retry")["status"] == "waiting"
    assert act(space, first, "approve")["answer"]["stdout"] == "one"


def test_an_output_that_was_made_again_alike_still_serves(space):
    first = space.run([making("one"), using(approve=True)])["id"]
    space.run([making("one")], force=True)
    assert act(space, first, "approve")["answer"]["stdout"] == "one"


@pytest.mark.parametrize("options", [{}, {"step": "use"}, {"fork": True}])
def test_a_retry_makes_again_what_another_run_has_replaced(space, options):
    first = space.run([making("one"), using("test -e fixed || exit 1")])["id"]
    space.run([making("two")])
    space.write("fixed", "")
    assert act(space, first, "retry", **options)["answer"]["stdout"] == "one"


def test_runs_that_are_retried_together_each_get_their_own(space):
    runs = [space.run([making(word), using("test -e fixed || exit 1")])["id"] for word in ("one", "two")]
    space.write("fixed", "")
    for run in runs:
        space.project.http.post(f"/api/runs/{run}/retry").raise_for_status()
    assert [printed(space, run) for run in runs] == ["one", "two"]
