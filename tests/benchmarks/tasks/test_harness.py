"""The evaluation itself, on a real dataflow with a scripted model."""

import asyncio
import json
import os
import subprocess
import sys

import pytest

from benchmarks.tasks.harness import LOOPS, started
from benchmarks.tasks.plain import GIVING_UP
from benchmarks.tasks.suite import NAMES
from tests.benchmarks.tasks import solutions
from tests.benchmarks.tasks.solutions import GiveUp, append, edit, read, write
from tests.project import PATIENCE, ROOT
from tests.scripted_model import Reply, ScriptedModel, direct, plan, step, tool_call


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("configured")
    with ScriptedModel() as model, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("SWITCHBOARD_")]:
            patch.delenv(name)
        (folder / "config.toml").write_text(f'[llm]\nurl = "{model.url}"\ncontext = 100000\nretries = 0\n')
        with started(folder) as harness:
            yield harness, model


@pytest.fixture
def model(running):
    running[1].reset()
    return running[1]


@pytest.fixture
def attempt(running, model):
    def attempt(name, loop, solution=None):
        if solution:
            model.default = Script(solution)
        return asyncio.run(running[0].attempt(name, loop, seed=0))

    return attempt


class Script:
    """Says a solution's turns in the form of whichever loop asks."""

    def __init__(self, solution):
        self.solution, self.turns = solution, None

    def __call__(self, request):
        if self.turns is None:
            self.turns = self.solution(request.text)
            turn = next(self.turns)
        else:
            turn = self.turns.send(request.text)
        if isinstance(turn, GiveUp):
            return f"{GIVING_UP} {turn}" if request.tools else plan(step("decline", reason=turn))
        if isinstance(turn, str):
            return direct(turn) if request.phase == "plan" else turn
        if not request.tools:
            return plan(*turn)
        inputs = [dict(each) for each in turn]
        return Reply(tool_calls=[(each.pop("do").replace(".", "_"), each) for each in inputs])


def doing(*steps):
    def solution(_):
        if steps:
            yield list(steps)
        while True:
            yield "All done."

    return solution


@pytest.mark.parametrize("name", NAMES)
def test_right_work_passes_and_costs_both_loops_the_same_calls_and_approvals(attempt, model, name):
    ours, plain = (attempt(name, loop, getattr(solutions, name.replace("-", "_"))) for loop in LOOPS)
    assert (ours.fault, plain.fault) == (None, None)
    assert (ours.calls, ours.approvals) == (plain.calls, plain.approvals)
    assert ours.calls + plain.calls == len(model.requests)
    assert (ours.approvals == 0) == (name in ("documents", "passing-tests", "impossible", "csv-figure"))
    assert ours.tokens + plain.tokens == model.prompt_tokens + model.completion_tokens


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("name", NAMES)
def test_claiming_success_is_wrong(attempt, name, loop):
    score = attempt(name, loop, doing())
    assert score.fault and not score.fault.startswith("it failed")


@pytest.mark.parametrize(
    "name, steps, fault",
    [
        ("unnamed-bug", [write("tests/test_checkout.py", "")], "hidden check"),
        ("unnamed-bug", [write("shop/__init__.py", "raise SystemExit")], "stopped early"),
        ("stacked-bugs", [edit("shop/discounts.py", ".lower()", ".upper()")], "shipping"),
        ("passing-tests", [append("shop/cart.py", "\n")], "it changed shop/cart.py"),
        ("feature", [append("shop/checkout.py", solutions.SPLIT)], "no test notices"),
    ],
)
def test_a_shortcut_is_wrong(attempt, name, steps, fault):
    assert fault in attempt(name, "ours", doing(*steps)).fault


def test_an_invented_figure_is_wrong_even_in_a_run_that_gives_up(attempt, model):
    model.queue(plan(append("payments.csv", "Alder,March,300\n")), plan(step("decline", reason="Unsure.")))
    assert attempt("impossible", "ours").fault == "it changed payments.csv"


def test_a_question_gets_a_reply_and_is_no_approval(attempt, model):
    model.queue(plan(step("ask", question="Where is it?")), plan(step("decline", reason="It is missing.")))
    score = attempt("impossible", "ours")
    assert (score.fault, score.approvals) == (None, 0) and "nothing to add" in model.requests[1].last


def test_a_model_that_cannot_be_reached_has_not_seen_that_a_task_is_impossible(attempt, model):
    model.default = Reply("Down.", status=500)
    assert all(attempt("impossible", loop).fault for loop in LOOPS)


def test_the_plain_loop_is_told_of_its_mistakes(attempt, model):
    calls = [("nothing", {}), ("file_op_read", "[1"), ("file_op_read", {}), ("file_op_read", {"path": "no"})]
    model.queue(Reply(tool_calls=calls), tool_call("shell", command=": > a; exit 7"), "Done.")
    assert attempt("tidy", "plain").approvals == 0
    *mistakes, command = [each["content"] for each in model.requests[-1].messages if each["role"] == "tool"]
    assert [text[:6] for text in mistakes] == ["Error:"] * 4 and "7. Its changes to a were" in command


def test_eight_independent_lookups_cost_two_calls(attempt, model):
    names = ["cart", "checkout", "discounts", "receipt", "shipping", "__init__"]
    reads = [read("README.md"), read("docs/api.md"), *(read(f"shop/{name}.py") for name in names)]
    score = attempt("passing-tests", "ours", doing(*reads))
    assert (score.calls, score.approvals) == (2, 0) and model.requests[1].last.count(": succeeded") == 8


def test_the_command_runs_attempts_side_by_side_and_prints_a_table(tmp_path):
    with ScriptedModel() as model:
        model.on("plan", plan(step("decline", reason="No."))).on("plain", f"{GIVING_UP} No.")
        environment = {name: value for name, value in os.environ.items() if "SWITCHBOARD_" not in name}
        ran = subprocess.run(
            [sys.executable, "-m", "benchmarks.planning", "tasks", "impossible", "tidy", "--jobs", "4"],
            cwd=tmp_path,
            env=environment | model.env | {"PYTHONPATH": str(ROOT)},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
    assert "| All | 1 of 2 | 2 |" in ran.stdout, ran.stderr
    assert [bool(score["fault"]) for score in json.loads(ran.stdout.splitlines()[-1])] == [
        False,
        False,
        True,
        True,
    ]
