import psutil
import pytest

from tests.project import Project, eventually

AWKWARD = 'it\'s "a" $(touch ran) `touch ran` {{step:a.result}} * \\n\n\n中文 🙂\n'
# Children that ignore SIGTERM, leave the session, and lose their parent.
TREE = """trap '' TERM
sleep 600 &
echo $$ $! $(setsid sleep 600 >/dev/null & echo $!) | tee pids
wait"""


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with Project(tmp_path_factory.mktemp("shell")) as project:
        yield project.up(["shell", "file_op"], observers=False)


def start_tree(project):
    (pids := project.dir / "pids").unlink(missing_ok=True)
    run = project.run([{"id": "tree", "run": TREE}], wait=0)
    return run["id"], [
        *map(psutil.Process, map(int, eventually(lambda: pids.exists() and pids.read_text()).split()))
    ]


def ended(processes):
    def runs(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return eventually(lambda: not any(map(runs, processes)))


def test_printed_text_reaches_later_commands_byte_for_byte(team):
    value = "{{step:a.result.stdout}}"
    later = [
        {"run": f"printf %s {value}"},
        {"run": f"printf %s '{value}'"},
        {"run": f'printf %s "{value}"'},
        {"run": "cat", "prompt": value},
        {"run": "printf %s {{prompt}}; cat", "prompt": value},
        {"run": 'printf %s "$TEXT"', "env": {"TEXT": value}},
    ]
    team.write("awkward.txt", AWKWARD)
    run = team.run([{"id": "a", "run": "cat awkward.txt"}, *later])
    assert [step["result"]["stdout"] for step in run["steps"]] == [AWKWARD] * 7
    assert not (team.dir / "ran").exists()


def test_commands_run_at_once_and_finish_when_one_fails(team):
    meet = (
        "touch here-{0}; until [ $(ls here-* | wc -l) = 4 ]; do sleep 0.02; done; sleep 0.{0}; [ {0} != 0 ]"
    )
    run = team.run([{"run": meet.format(number)} for number in range(4)])
    assert [step["status"] for step in run["steps"]] == ["failed", "succeeded", "succeeded", "succeeded"]


def test_the_outbox_and_written_files_reach_later_steps(team):
    entry = '{"kind": "decision", "text": "Use SQLite"}'
    steps = [
        {"id": "a", "run": f"echo '{entry}' > $SWITCHBOARD_OUTBOX"},
        {"id": "b", "agent": "file_op", "input": {"op": "write", "path": "out/b.txt"}, "prompt": "text"},
        {"run": "echo {{step:a.decisions}} {{step:b.artifacts}}"},
    ]
    answer = team.run(steps)["answer"]["stdout"]
    assert "Use SQLite" in answer and "out/b.txt" in answer


def test_a_timeout_keeps_what_was_printed_for_the_next_step(team):
    steps = [
        {"id": "slow", "run": "echo so far; sleep 600", "timeout": 2, "continue_on_failure": True},
        {"run": "printf %s {{step:slow.output}}"},
    ]
    run = team.run(steps)
    assert run["steps"][0]["status"] == "failed" and run["answer"]["stdout"].strip() == "so far"


def test_a_cancel_ends_the_tree_and_keeps_its_output(team):
    run_id, tree = start_tree(team)
    assert eventually(lambda: team.http.get(f"/api/runs/{run_id}/steps/tree/output").json()["text"])
    team.http.post(f"/api/runs/{run_id}/cancel")
    step = team.settle(run_id)["steps"][0]
    assert step["status"] == "cancelled" and step["result"]["stdout"].startswith(str(tree[0].pid))
    assert ended(tree)


def test_no_child_outlives_a_killed_node(team):
    run_id, tree = start_tree(team)
    team.kill("shell")
    assert ended(tree)
    assert team.settle(run_id)["steps"][0]["wait"]["kind"] == "unknown"


@pytest.mark.parametrize("how", ["down", "kill the runner"])
def test_no_child_outlives_the_dataflow(project, how):
    project.up(["shell"], observers=False)
    server = project.run([{"run": "sleep 600 & echo $!"}])["answer"]["stdout"]
    node = psutil.Process(project.pids()["shell"])
    everything = [*start_tree(project)[1], node, *node.children(recursive=True), psutil.Process(int(server))]
    if how == "down":
        project.down()
    else:
        project.dora().kill()
    assert ended(everything)


def test_a_parameter_may_be_a_program_and_an_option_but_a_result_may_not(team):
    steps = [
        {"id": "a", "run": "{{params.tool}} {{params.option}} -- -n"},
        {"id": "b", "run": "printf %s -r"},
        {"run": "sort {{step:b.output}}", "after": "a"},
    ]
    run = team.run({"steps": steps, "params": {"tool": "basename", "option": "-a"}})
    assert run["steps"][0]["result"]["stdout"] == "-n\n"
    assert "would take for an option" in run["steps"][2]["error"]
