import asyncio
import json
import os
import shutil

import pytest

from tests.nodes.client.test_mcp import call, connected
from tests.project import eventually
from tests.terminal import Terminal

COPY = {"id": "copy", "run": "cp a b; echo copied", "sources": "a", "outputs": "b"}
GATE = "touch began; until test -e go; do sleep 0.02; done"


def each(id, glob, folder, command="cp {{item}}", **fields):
    output = folder + "/{{item.name}}"
    run = f"mkdir -p {folder}; {command} {output}"
    return {"id": id, "for_each": glob, "run": run, "sources": "{{item}}", "outputs": output, **fields}


def test_the_stored_result_stands_in_until_content_changes(space):
    first = space.run([COPY])
    os.utime(space.dir / "a", (1, 1))
    [step] = (again := space.run([COPY]))["steps"]
    assert (step["status"], step["cached"], step["attempts"]) == ("succeeded", True, 0)
    assert (again["answer"], step["input"]) == (first["answer"], first["steps"][0]["input"])
    space.write("a", "two")
    os.utime(space.dir / "a", (1, 1))
    assert (space.ran([COPY]), space.why()) == (["copy"], ["a changed"])
    space.write("b", "spoilt")
    assert (space.ran([COPY]), space.why()) == (["copy"], ["b changed"])
    assert (space.ran([COPY], force=True), space.ran([COPY])) == (["copy"], [])


@pytest.mark.parametrize(
    ("fields", "body", "why"),
    [
        ({"cwd": "./"}, {}, "its input changed"),
        ({"env": {"X": "1"}}, {}, "its input changed"),
        ({"sources": ["a", "c"]}, {}, "its list of sources changed"),
        ({}, {"umask": 0o077}, "the workspace or the umask changed"),
        ({}, {"environment": {"NAMED": "2"}}, "$NAMED changed"),
        ({}, {"environment": {}}, "$NAMED is gone"),
        ({}, {"environment": {"NAMED": "1", "READ": ""}}, "$READ is new"),
        ({}, {"environment": {"NAMED": "1", "OTHER": "x"}}, None),
    ],
)
def test_what_can_change_a_commands_result_is_in_its_key(space, fields, body, why):
    space.write("c", "")
    step = {"run": "echo $NAMED; printenv READ; true", "sources": "a"}
    space.run([step], environment={"NAMED": "1"}, umask=0o022)
    space.run([step | fields], **{"environment": {"NAMED": "1"}, "umask": 0o022} | body)
    assert space.why() == ([why] if why else [])


def test_a_program_on_the_path_is_in_the_key(space):
    steps, path = [{"run": "tool", "sources": "a"}], f"{space.dir}/bin:{os.defpath}"
    for version in "12":
        space.write("bin/tool", f"#!/bin/sh\necho {version}")
        (space.dir / "bin/tool").chmod(0o755)
        assert space.run(steps, path=path)["answer"]["stdout"] == f"{version}\n"
    assert space.why() == ["the program tool changed"]


def test_a_script_that_a_command_names_is_in_the_key(space):
    calls = [
        {"run": "'my bin'/tool"},
        {"run": "./tool", "cwd": "my bin"},
        {"run": 'cd "my bin" && timeout 9 "$PWD"/tool'},
        {"run": "sh -c 'sh job.sh'"},
        {"run": "sh {{params.script}}"},
        {"run": "tool", "env": {"PATH": f"{space.dir}/my bin:{os.defpath}"}},
    ]
    pipeline = {"params": {"script": "job.sh"}, "steps": [each | {"sources": "a"} for each in calls]}
    for version in "12":
        for name in ("my bin/tool", "job.sh"):
            space.write(name, f"#!/bin/sh\necho {version}")
        (space.dir / "my bin/tool").chmod(0o755)
        assert (len(space.ran(pipeline)), space.ran(pipeline)) == (len(calls), [])


def test_a_log_or_a_program_that_a_step_writes_is_no_script_of_its(space):
    run = "mkdir -p out; echo echo $RANDOM > out/app; chmod +x out/app; out/app >> ./log"
    steps = [{"run": run, "sources": "a", "outputs": "out"}]
    assert (space.ran(steps), space.ran(steps)) == (["step1"], [])


def test_what_a_commands_own_glob_matches_is_in_the_key(space):
    space.write("loud/left over.txt", "B")
    steps = [{"run": "date +%N > loud/own.txt; cat loud/*.txt > all; echo '*.md'", "outputs": "all"}]
    space.run(steps)
    space.write("quoted.md", "")
    assert space.ran(steps) == []
    (space.dir / "loud/left over.txt").unlink()
    assert (space.ran(steps), space.why()) == (["step1"], ["what loud/*.txt matches changed"])


def test_a_step_runs_and_says_so_while_a_source_matches_nothing(space):
    steps = [{"run": "true", "sources": ["a", "*.c"]}]
    space.run(steps)
    assert space.ran(steps)
    assert space.why() == ["no file matches the source *.c, from the workspace"]


def test_a_glob_or_a_folder_that_gains_or_loses_a_file_has_changed(space):
    space.write("in/1.txt", "")
    steps = [
        {"id": name, "run": "true", "sources": source} for name, source in (("g", "in/*.txt"), ("f", "in"))
    ]
    space.run(steps)
    space.write("in/deep/2.md", "")
    assert space.ran(steps) == ["f"]
    (space.dir / "in/1.txt").rename(space.dir / "in/3.txt")
    assert space.ran(steps) == ["g", "f"]


def test_a_steps_own_outputs_are_not_its_sources(space):
    steps = [{"run": "mkdir -p out; date +%N > out/x", "sources": ".", "outputs": "out"}]
    assert (space.ran(steps), space.ran(steps)) == (["step1"], [])


def test_an_unchanged_output_ends_a_rebuild(space):
    steps = [
        {"id": "size", "run": "wc -c < a > size; date +%N", "sources": "a", "outputs": "size"},
        {"id": "join", "after": "size"},
        {"id": "use", "run": "cp size used", "after": "join", "outputs": "used"},
    ]
    space.run(steps)
    space.write("a", "two")
    assert space.ran(steps) == ["size"]
    space.write("a", "three")
    assert (space.ran(steps), space.why()[1]) == (["size", "use"], "the work of size changed")


def test_an_earlier_step_without_outputs_counts_by_what_it_does_or_by_what_is_read_of_it(space):
    steps = [
        {"id": "first", "run": "wc -c < a", "sources": "a"},
        {"id": "reads", "run": "echo {{step:first.output}}", "sources": "still"},
        {"id": "follows", "run": "true", "sources": "still", "after": "first"},
    ]
    space.write("still", "")
    space.run(steps)
    space.write("a", "two")
    assert space.ran(steps) == ["first", "follows"]


def test_an_item_depends_on_its_own_share_of_an_earlier_step(space):
    for name in ("b [1]", "c*", "d"):
        space.write(f"in/{name}", name)
    steps = [
        {"id": "list", "run": "ls -d in/*"},
        each("one", "{{step:list.output}}", "mid"),
        each("two", "mid/*", "out", after="one"),
        {
            "id": "all",
            "for_each": [1, 2],
            "run": "cat out/* > all{{item}}",
            "outputs": "all{{item}}",
            "after": "two",
        },
    ]
    space.run(steps)
    space.write("in/a", "shifts every number")
    space.write("in/d", "edited")
    assert sorted(space.ran(steps)) == ["all.1", "all.2", "list", "one.1", "one.4", "two.1", "two.4"]
    assert space.ran(steps) == ["list"]
    assert all(step["cached"] for step in space.last["steps"][1:])


def test_items_that_run_one_by_one_see_each_others_outputs(space):
    links = [{"from": "a", "to": "b"}, {"from": "b", "to": "c"}]
    fields = {"sources": "{{item.from}}", "outputs": "{{item.to}}", "max_parallel": 1}
    steps = [{"for_each": links, "run": "cp {{item.from}} {{item.to}}", **fields}]
    space.run(steps)
    space.write("a", "two")
    space.run(steps)
    assert (space.dir / "c").read_text() == "two"


def test_a_failed_step_is_not_up_to_date_even_if_all_is_as_at_an_earlier_success(space):
    steps = [{"run": "grep -q one a", "sources": "a"}]
    space.run(steps)
    space.write("a", "two")
    assert space.run(steps)["status"] == "failed"
    space.write("a", "one")
    assert space.ran(steps) == ["step1"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"outputs": ["a", "absent"]}, "left out one of its outputs: there is no file or folder absent"),
        ({"outputs": "*.pdf"}, "no file matches *.pdf"),
        ({"sources": "in/absent"}, "sources: there is no file or folder in/absent"),
        ({"for_each": [{"a": 1}], "sources": "{{item}}"}, "sources: {{item}} must give paths"),
    ],
)
def test_a_missing_file_fails_its_step(space, fields, words):
    assert words in space.run([{"run": "true", **fields}])["error"]


@pytest.mark.parametrize(
    "step",
    [
        {"question": "Why?", "sources": "a"},
        {"run": "true", "outputs": [""]},
        {"run": "true", "sources": "**.c"},
    ],
)
def test_files_that_no_agent_can_check_are_refused_on_loading(shop, step):
    assert shop.http.post("/api/runs", json={"pipeline": {"steps": [step]}}).status_code == 422


def test_a_source_that_is_edited_and_put_back_while_the_step_runs_leaves_it_stale(space):
    steps = [COPY | {"run": f"{GATE}; cp a b; touch copied; until test -e end; do sleep 0.02; done"}]
    id = space.run(steps, wait=0)["id"]
    eventually((space.dir / "began").exists)
    space.write("a", "two")
    space.write("go", "")
    eventually((space.dir / "copied").exists)
    space.write("a", "one")
    space.write("end", "")
    assert space.project.settle(id)["status"] == "succeeded"
    assert (space.ran(steps), (space.dir / "b").read_text()) == (["copy"], "one")


def test_a_second_run_waits_for_the_first_and_takes_its_result(space):
    steps = [COPY | {"run": f"{GATE}; cp a b"}]
    first = space.run(steps, wait=0)["id"]
    eventually((space.dir / "began").exists)
    second = space.run(steps, wait=0)["id"]
    eventually(lambda: any(first in (event["message"] or "") for event in space.project.events(second)))
    space.write("go", "")
    assert space.project.settle(second)["steps"][0]["cached"]


def test_a_cached_step_needs_no_approval_and_a_waiting_one_holds_nobody_up(space):
    steps = [COPY | {"approve": True}]
    waiting = [space.run(steps) for _ in range(2)]
    assert [run["status"] for run in waiting] == ["waiting", "waiting"]
    for run, command in zip(waiting, ("approve", "cancel"), strict=True):
        space.project.http.post(f"/api/runs/{run['id']}/{command}", params={"wait": 60}).raise_for_status()
    assert space.ran(steps) == []


def test_later_passes_and_retries_really_run(space):
    loop = {"condition": "{{step:count.output}} >= 2", "max": 3}
    steps = [{"id": "count", "run": "echo >> passes; wc -l < passes", "sources": "a", "until": loop}]
    assert space.run(steps)["answer"]["stdout"] == "2\n"
    assert space.ran(steps) == []
    retried = space.project.http.post(
        f"/api/runs/{space.last['id']}/retry?wait=60", json={"step": "count"}
    ).json()
    assert (retried["answer"]["stdout"], retried["steps"][0]["cached"]) == ("3\n", False)


def test_an_ai_step_costs_nothing_until_its_model_or_what_it_is_told_changes(space):
    shop, step = space.project, {"agent": "react", "prompt": "Write.", "sources": "a"}
    assert space.run([step])["tokens"]
    assert (space.run([step])["tokens"], space.last["answer"]) == (0, "Words.")
    shop.write("config.toml", "[llm]\ntimeout = 99")
    assert space.ran([step]) == []
    shop.write("config.toml", "[llm]\ntemperature = 0.5")
    assert (space.ran([step]), space.why()) == (["step1"], ["the model changed"])
    shop.http.post("/api/preferences", json={"agent": "react", "text": "Be brief."}).raise_for_status()
    assert space.ran([step])
    assert space.ran([step], instructions="In French.")
    assert space.ran([step | {"model": "other"}], instructions="In French.")


def test_an_edit_of_an_agent_counts_at_once_and_also_for_those_that_call_it(space):
    shop = space.project
    steps = [
        {"id": "python", "agent": "maker", "input": {"op": "plain"}, "sources": "a"},
        {"id": "yaml", "agent": "poet", "prompt": "Go.", "sources": "a"},
    ]
    caller = [{"agent": "maker", "input": {"op": "delegate"}, "sources": "a"}]
    space.run(steps)
    assert space.ran(steps) == []
    shop.write("maker.py", (shop.dir / "maker.py").read_text() + "# edited\n")
    assert space.ran(steps) == ["python"]
    space.run(caller, allow=["poet"])
    assert space.ran(caller) == []
    shop.write("poet.yaml", "name: poet\nsystem_prompt: Whisper.")
    assert space.ran(steps) == ["yaml"]
    eventually(lambda: "which it called" in space.forecast(caller)["step1"][1])


def test_entries_and_files_come_back_but_seen_items_are_never_cached(space):
    steps = [{"id": op, "agent": "maker", "input": {"op": op}, "sources": "a"} for op in ("news", "note")]
    first = space.run(steps)
    assert space.ran(steps) == ["news"]
    assert (space.last["state"], space.last["steps"][0]["result"]) == (first["state"], [])
    file = space.project.http.get(f"/api/runs/{space.last['id']}/files/{space.last['answer']['$file']}")
    assert file.content == bytes(range(256))


def test_a_secret_in_a_cached_result_reaches_later_steps_and_not_the_journal(space):
    steps = [
        {"id": "key", "run": "printf %s $SHOP_TOKEN", "input": {"keys": ["SHOP_TOKEN"]}, "sources": "a"},
        {"id": "use", "run": "printf %s {{step:key.output}} > used"},
    ]
    space.run(steps)
    assert (space.ran(steps), (space.dir / "used").read_text()) == (["use"], "tok-4f9a81c27be3d650")
    journal = b"".join(file.read_bytes() for file in (space.project.dir / ".switchboard").glob("journal.db*"))
    assert b"tok-4f9a81c27be3d650" not in journal


def test_a_copied_workspace_and_a_pruned_project_run_again(space, tmp_path_factory):
    space.run([COPY])
    space.dir = shutil.copytree(space.dir, tmp_path_factory.mktemp("copy") / "here")
    assert space.ran([COPY]) == ["copy"]
    space.project.http.post("/api/prune", params={"days": 0}).raise_for_status()
    assert (space.ran([COPY]), space.ran([COPY])) == (["copy"], [])


def test_a_dry_run_says_what_would_run_and_changes_nothing(space):
    for name in "xy":
        space.write(f"in/{name}", name)
    steps = [
        {"id": "folder", "run": "mkdir -p mid"},
        each("one", "in/*", "mid", after="folder"),
        each("two", "mid/*", "out", after="one"),
        {"id": "never", "run": "true", "when": "false"},
        {"id": "reads", "run": "echo {{step:folder.output}}", "sources": "a"},
    ]
    space.run(steps)
    space.write("in/y", "edited")
    forecast = space.forecast(steps)
    outcomes = {id: outcome for id, (outcome, _) in forecast.items()}
    assert outcomes == {
        **{"folder": "run", "one": "run", "one.1": "cached", "one.2": "run"},
        **{"two": "maybe", "two.1": "cached", "two.2": "maybe", "never": "skip", "reads": "maybe"},
    }
    assert (forecast["one"][1], forecast["one.2"][1]) == ("1 of 2 items", "in/y changed")
    assert sorted(space.ran(steps)) == ["folder", "one.2", "two.2"]


def test_the_command_line_runs_one_step_with_what_it_needs_and_shows_what_is_cached(space):
    steps = [COPY, {"id": "show", "run": "cat b", "after": "copy"}, {"id": "other", "run": "false"}]
    space.write("p.yaml", json.dumps({"steps": steps}))
    arguments = ["run", space.dir / "p.yaml", "--workspace", space.dir, "--step", "show"]
    assert space.project.cli(*arguments).stdout == "one"
    assert "copy cached" in space.project.cli(*arguments).stderr
    assert "the run is forced" in space.project.cli(*arguments, "--force", "--dry-run").stdout
    assert "no step 'shwo'. Did you mean 'show'?" in space.project.cli(*arguments[:-1], "shwo").stderr


def test_a_models_step_is_confined_and_takes_no_result_of_a_persons(shop):
    shop.write("a", "one")
    shop.run([COPY])

    async def ask(step, **options):
        async with connected(shop) as client:
            return await call(client, "run_pipeline", pipeline={"steps": [step]}, **options)

    assert asyncio.run(ask(COPY, dry_run=True))["forecast"][0]["outcome"] == "run"
    reading = {"agent": "maker", "input": {"op": "plain"}, "sources": "a"}
    assert [asyncio.run(ask(reading))["steps"][0].get("cached") for _ in range(2)] == [None, True]
    assert "outside the workspace" in asyncio.run(ask(reading | {"sources": ".."}))["error"]


def test_progress_holds_off_the_default_timeout_but_not_the_steps_own(space):
    def work(says, **fields):
        return {
            "agent": "maker",
            "input": {"op": "work", "says": says},
            "continue_on_failure": True,
            **fields,
        }

    run = space.run([work(1), work(300_000), work(0), work(1, timeout=1.5)])
    assert [step["status"] for step in run["steps"]] == ["succeeded", "succeeded", "failed", "failed"]


def test_a_terminal_shows_a_bar_with_the_time_left(space):
    step = {"id": "wait", "for_each": ["a", "go"], "run": "until test -e {{item}}; do sleep 0.02; done"}
    space.write("p.yaml", json.dumps({"steps": [step]}))
    terminal = Terminal(space.project, "run", space.dir / "p.yaml", "--workspace", space.dir)
    assert " 1/2, " in terminal.expect(" left")
    space.write("go", "")
    terminal.expect("succeeded")
    assert terminal.exit_code() == 0
