import json

import pytest

from switchboard.common.protocol.messages import Entry, Inexact, Report
from switchboard.common.secrets.known import keep_secret
from switchboard.router.run import scope
from tests.router.bench import Bench
from tests.router.simulation import Simulation

SKIPPED = {"id": "pick", "agent": "look", "when": "false"}
CUT = Report(inexact={"stdout": Inexact(why="it has 99 bytes", intact_tail=3)})
PRINTED = {"stdout": "one [left out] two", "stderr": "", "exit_code": 0}


def sent(run, id):
    return json.loads(run.sent[id])["input"]


def error(run, id):
    return run.run.steps[id].error


@pytest.mark.parametrize(
    "step",
    [
        {"run": "rm -rf out/{{step:pick.result.stdout}}"},
        {"run": "rm -rf {{step:pick.output}}"},
        {"run": "cat {{prompt}}", "prompt": "{{step:pick.output}}"},
        {"agent": "change", "input": {"content": "{{step:pick.result}}"}},
        {"agent": "look", "input": {"url": "https://site.example/{{step:pick.output}}"}},
        {"run": "rm {{item}}", "for_each": "out/{{step:pick.output}}*"},
    ],
)
def test_a_skipped_step_gives_no_value(step):
    run = Simulation([SKIPPED, {"id": "use", **step}])
    assert (
        not run.sent and "step 'pick' was skipped" in error(run, "use") and "| default:" in error(run, "use")
    )


@pytest.mark.parametrize("result, why", [({"name": None}, "null"), ({"name": ""}, "empty")])
def test_nothing_cannot_stand_for_a_name_in_a_path(result, why):
    run = Simulation(
        [{"id": "pick", "agent": "look"}, {"id": "use", "run": 'rm -r "out/{{step:pick.result.name}}"'}]
    )
    run.finish("pick", result)
    assert "use" not in run.sent and f"it is {why}" in error(run, "use")


@pytest.mark.parametrize(
    "default, value",
    [("default: a.b c", "a.b c"), ("default:", ""), ("default('x')", "x"), ('default: " "', " ")],
)
def test_a_reference_can_give_a_default(default, value):
    run = Simulation([SKIPPED, {"id": "use", "run": f"ls out/{{{{step:pick.result.stdout | {default}}}}}"}])
    assert sent(run, "use")["command"]["values"] == [value]


def test_a_default_also_stands_for_a_missing_part_and_never_for_a_value():
    input = {"a": "{{item.a | default: none}}", "b": "{{item.b | default: none}}"}
    run = Simulation([{"id": "use", "agent": "change", "for_each": [{"a": 0}], "input": input}])
    assert sent(run, "use.1") == {"a": 0, "b": "none"}


def test_a_prompt_a_condition_and_a_list_take_a_skipped_step_for_nothing():
    write = {"id": "write", "agent": "writer", "prompt": "Notes: {{step:pick.output}}"}
    write["when"] = "not {{step:pick.result}}"
    run = Simulation([SKIPPED, write, {"id": "each", "run": "ls", "for_each": "{{step:pick.result}}"}])
    assert sent(run, "write") == {"text": "Notes: "} and run.statuses["each"] == "succeeded"


def test_a_loops_first_pass_has_no_earlier_result():
    until = {"condition": "{{step:check.output}} == ok", "repeat": ["fix"]}
    check = {"id": "check", "agent": "look", "after": "fix", "until": until}
    assert "has not run yet" in error(
        Simulation([{"id": "fix", "run": "rm x{{step:check.output}}"}, check]), "fix"
    )
    run = Simulation([{"id": "fix", "run": "rm x{{step:check.output | default: 0}}"}, check])
    assert sent(run, "fix")["command"]["values"] == ["0"]
    run.finish("fix")
    run.finish("check", "1")
    assert sent(run, "fix")["command"]["values"] == ["1"]


@pytest.mark.parametrize(
    "step",
    [
        {"agent": "change", "input": {"content": "{{step:s.output}}"}},
        {"agent": "change", "input": {"content": ["{{step:s.result}}"]}},
        {"agent": "change", "input": {"content": "{{step:s.output.tail:4}}"}},
        {"agent": "change", "for_each": "{{step:s.result.stdout}}"},
        {"agent": "change", "when": "{{step:s.output}} not contains FAIL"},
        {"agent": "look", "after": "s"},  # a plain agent, which gets it as prev_result
    ],
)
def test_an_output_that_was_cut_fails_its_user_also_after_a_restart(step):
    run = Simulation(
        [{"id": "s", "run": "seq"}, {"id": "gate", "agent": "look"}, {"id": "use", "after": "gate"} | step]
    )
    run.finish("s", PRINTED, report=CUT)
    run.restart()
    run.finish("gate")
    assert "use" not in run.sent and "it has 99 bytes" in error(run, "use")


def test_the_exact_parts_of_a_cut_result_can_be_used():
    input = {"end": "{{step:s.output.tail:3}}", "code": "{{step:s.result.exit_code}}"}
    steps = [{"id": "s", "run": "seq"}, {"id": "gate", "agent": "look"}]
    run = Simulation([*steps, {"id": "use", "agent": "change", "input": input, "after": "gate"}])
    run.finish("s", PRINTED, report=CUT)
    run.finish("gate")
    assert sent(run, "use") == {"end": "two", "code": 0}


def test_a_cut_item_spoils_the_list_and_the_answer_says_so():
    use = {"id": "use", "agent": "change", "input": {"all": "{{step:s.result}}"}, "continue_on_failure": True}
    run = Simulation([{"id": "s", "run": "seq", "for_each": [1]}, use], answer="s")
    run.finish("s.1", PRINTED, report=CUT)
    assert "99 bytes" in error(run, "use") and run.view["inexact"] == "it has 99 bytes"


def test_a_marker_that_a_model_wrote_changes_nothing_but_one_in_a_file_is_data():
    steps = [{"id": "read", "agent": "look"}, {"id": "write", "agent": "writer", "prompt": "Go"}]
    steps += [
        {"id": f"save-{id}", "agent": "change", "input": {"content": f"{{{{step:{id}.result}}}}"}}
        for id in ("read", "write")
    ]
    run = Simulation(
        [*steps, {"id": "saved", "run": "rm -r build/[redacted:C]", "after": "save-write"}], mode="agent"
    )
    run.finish("read", "[redacted:A]")
    run.finish("write", "key=[redacted:B]")
    assert sent(run, "save-read") == {"content": "[redacted:A]"}
    assert "save-write" not in run.sent and "[redacted:B]" in error(run, "save-write")
    assert "[redacted:C]" in error(Simulation([{"id": "saved", "run": "rm -r build/[redacted:C]"}]), "saved")


def test_items_parse_the_text_that_they_enter_once(monkeypatch):
    parsed = []
    monkeypatch.setattr(scope, "parse_json", lambda text: parsed.append(text) or json.loads(text))
    each = {
        "id": "each",
        "agent": "change",
        "for_each": list(range(50)),
        "input": {"a": "{{step:s.result.a}}"},
    }
    run = Simulation([{"id": "s", "agent": "look"}, each])
    run.finish("s", '{"a": 1}')
    assert len(parsed) == 1 and sent(run, "each.50") == {"a": 1}


def test_entries_are_not_compared_in_pairs(monkeypatch):
    compared = []
    monkeypatch.setattr(Entry, "__eq__", lambda a, b: compared.append(1) or a.__dict__ == b.__dict__)
    run = Simulation([{"id": "s", "agent": "look", "until": "{{step:s.result}} == 2"}])
    for number in range(3):
        run.finish(
            "s", number, report=Report(entries=[Entry(kind="fact", text=f"{number} {n}") for n in range(200)])
        )
    assert len(run.view["state"]) == 600 and len(compared) < 2000


def test_a_run_waits_for_its_files_and_says_when_there_are_none(monkeypatch):
    monkeypatch.setattr(Simulation, "find_files", lambda *_: None)
    run = Simulation(
        [{"id": "each", "agent": "look", "for_each": "**/*.jpg"}, {"id": "other", "agent": "look"}]
    )
    run.finish("other")
    assert run.view["status"] == "running"
    run.scheduler.take_files(run.run.steps["each"], "**/*.jpg", [])
    run.advance()
    assert run.view["status"] == "succeeded"
    assert any("No file matches **/*.jpg" in event.message for event in run.events)


def test_a_number_in_json_text_keeps_its_spelling():
    each = {"id": "each", "run": "tag {{item}} {{step:s.result.0}}", "for_each": "{{step:s.result}}"}
    run = Simulation([{"id": "s", "agent": "look"}, each])
    run.finish("s", "[3.10]")
    assert sent(run, "each.1")["command"]["values"] == ["3.10", "3.10"]


def test_numbers_inside_a_part_of_json_text_stay_numbers():
    input = {"rows": "{{step:s.result.rows}}", "row": "{{item}}"}
    each = {"id": "each", "agent": "change", "input": input, "for_each": "{{step:s.result.rows}}"}
    run = Simulation([{"id": "s", "agent": "look"}, each])
    run.finish("s", '\ufeff{"rows": [{"price": 19.90, "rate": 1e-5}]}')
    assert sent(run, "each.1") == {
        "rows": [{"price": 19.9, "rate": 1e-5}],
        "row": {"price": 19.9, "rate": 1e-5},
    }


def test_a_summary_that_hides_a_secret_changes_nothing():
    keep_secret("myproject1", "DB_PASSWORD")
    run = Simulation([{"id": "a", "run": "ls"}, {"id": "use", "run": "mkdir {{step:a.summary}}"}])
    run.finish("a", {"stdout": "build/myproject1"})
    assert "use" not in run.sent and "[redacted:DB_PASSWORD]" in error(run, "use")


def test_a_tail_never_starts_inside_a_secret():
    keep_secret("made-up-token-1", "TOKEN")
    run = Simulation(
        [{"id": "a", "run": "ls"}, {"id": "use", "agent": "writer", "prompt": "{{step:a.output.tail:10}}"}]
    )
    run.finish("a", "made-up-token-1 end")
    assert sent(run, "use") == {"text": " end"}


def test_errors_that_were_cut_fail_their_user():
    failing = {"id": "a", "run": "ls", "continue_on_failure": True}
    run = Simulation([failing, {"id": "use", "run": "echo {{step:a.error}}"}])
    run.finish("a", PRINTED, "exit code 1", Report(inexact={"stderr": Inexact(why="it has 99 bytes")}))
    assert "99 bytes" in error(run, "use")


def test_a_parameter_may_be_empty_in_a_path_only_if_its_file_says_so():
    source = "params: {name: %s}\nsteps: [{id: use, run: 'rm -r out/{{params.name}}'}]"
    assert "use" in Bench(source % "''").sent
    assert "it is empty" in error(Bench(source % "old", name=""), "use")
