import asyncio
import json
import os
import tracemalloc
import zipfile

import psutil
import pytest

from switchboard import StepError
from switchboard.agents.shell import agent
from switchboard.common import limits
from switchboard.common.errors import InputError
from tests.steps import Step

KEY = "made-up-key-0123456789"


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Step(agent, tmp_path, path=os.defpath)


def make_venv(folder):
    (folder / "bin").mkdir(parents=True)
    (folder / "pyvenv.cfg").touch()
    (folder / "bin/tool").write_text(f"#!/bin/sh\necho {folder.parent.name}\n")
    (folder / "bin/tool").chmod(0o755)


def test_a_command_gets_its_folder_environment_and_input(shell, tmp_path):
    (tmp_path / "子 folder").mkdir()
    result = shell(
        command='basename "$PWD"; echo $N $B >&2; cat',
        cwd="子 folder",
        env={"N": "1", "B": "true"},
        stdin="é",
    )
    assert result == {"stdout": "子 folder\né", "stderr": "1 true\n", "exit_code": 0}
    assert "1 true" in shell.said["progress"]


def test_a_failure_has_its_code_and_the_end_of_its_output(shell):
    with pytest.raises(StepError) as failure:
        shell(command="seq 100000; echo broken >&2; exit 3")
    message = str(failure.value)
    assert message.startswith("exit code 3\n") and message.endswith("100000\nbroken") and len(message) < 5000
    assert failure.value.result["stdout"].startswith("1\n2\n")


def test_a_script_of_several_lines_stops_at_the_first_failure(shell):
    assert shell(command="false; echo on\n")["stdout"] == "on\n"
    with pytest.raises(StepError, match=r"^exit code 1$"):
        shell(command="false\necho on\n")


def test_a_signal_gives_the_shells_usual_code(shell):
    with pytest.raises(StepError, match="exit code 137"):
        shell(command="kill -9 $$")


@pytest.mark.parametrize(
    "input, cause",
    [
        ({"command": " "}, "empty"),
        ({"command": "ls", "cwd": "missing"}, "no folder"),
        ({"command": "ls", "cwd": ""}, "empty text"),
        ({"command": {"parts": ["cd ", " && ls"], "values": [""]}}, "empty text"),
        ({"command": "ls", "env": {"A=B": "c"}}, "illegal environment variable"),
        ({"command": "ls", "env": {"BIG": "x" * 3_000_000}}, "too long.*stdin"),
        ({"command": "ls", "keys": ["UNSET_KEY"]}, "UNSET_KEY is not set"),
    ],
)
def test_bad_input_names_its_cause(shell, input, cause):
    with pytest.raises((InputError, StepError), match=cause):
        shell(**input)


def test_large_values_scripts_and_input_arrive_whole(shell):
    value = 'it\'s "$(large)" 中\n' * 100_000
    assert shell(command={"parts": ["printf %s ", ""], "values": [value]})["stdout"] == value
    assert shell(command=f"cat <<'EOF'\n{value}EOF")["stdout"] == value
    assert shell(command="cat", stdin=value)["stdout"] == value


def test_huge_output_is_whole_on_disk_and_bounded_in_memory(shell, tmp_path):
    tracemalloc.start()
    shell.say = lambda *_: None
    stdout = shell(command="echo first; head -c 60000000 /dev/zero; echo last")["stdout"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    log = tmp_path / ".switchboard/runs/run/step.1.stdout"
    assert stdout.startswith("first\n") and stdout.endswith("last\n") and f"is in {log}]" in stdout
    assert log.stat().st_size == 60_000_011 and list(log.parent.iterdir()) == [log]
    assert shell.ctx.outcome.inexact["stdout"].file == "run/step.1.stdout"
    assert peak < limits.STDOUT_BYTES * 1.5


def test_endless_output_ends_the_command(shell, monkeypatch):
    monkeypatch.setattr(limits, "LOG_BYTES", 1_000_000)
    with pytest.raises(StepError, match="passed the limit") as failure:
        shell(command="yes")
    assert failure.value.result["stdout"].startswith("y\ny\n")


def test_bytes_that_are_not_text_stay_in_the_log(shell, tmp_path):
    assert shell(command=r"printf 'a\xff\xe4\xb8'; sleep 0.05; printf '\xad'")["stdout"] == "a\ufffd中"
    assert (tmp_path / ".switchboard/runs/run/step.1.stdout").read_bytes() == b"a\xff\xe4\xb8\xad"


def test_a_full_disk_neither_cuts_the_output_nor_fails_the_command(shell, tmp_path):
    (logs := tmp_path / ".switchboard/runs/run").mkdir(parents=True)
    (logs / "step.1.stdout").symlink_to("/dev/full")
    assert shell(command="head -c 60000 /dev/zero | tr '\\0' x")["stdout"] == "x" * 60_000
    assert not shell.ctx.outcome.inexact


def test_the_exact_bytes_are_kept_apart_from_a_log_that_hides_a_key(shell, tmp_path):
    (tmp_path / ".env").write_text(f"DEPLOY_TOKEN={KEY}\n")
    shell(command=r"cat .env; printf '\xff'")
    runs = tmp_path / ".switchboard/runs"
    assert (
        runs / shell.ctx.outcome.inexact["stdout"].file
    ).read_bytes() == b"DEPLOY_TOKEN=%b\n\xff" % KEY.encode()
    assert KEY.encode() not in (runs / "run/step.1.stdout").read_bytes()


def test_cancelling_ends_the_whole_tree_and_keeps_the_output(shell):
    command = (
        "trap '' TERM; sleep 600 & echo $!; (setsid sleep 600 & echo $!); (env -i sleep 600 & echo $!);"
        "env -i setsid sleep 600 & echo $!; echo ready; wait"
    )

    async def cancel():
        task = asyncio.create_task(shell.start(command=command))
        while "ready" not in shell.said["progress"]:
            await asyncio.sleep(0.01)
        children = [psutil.Process(int(pid)) for pid in shell.said["progress"].split()[:-1]]
        task.cancel()
        await asyncio.wait([task])
        return children

    children = asyncio.run(cancel())
    assert len(children) == 4 and not any(map(runs, children))
    assert shell.ctx.partial["stdout"].endswith("ready\n")


def test_a_background_process_does_not_hold_up_its_step(shell):
    server = psutil.Process(int(shell(command="sleep 600 & echo $!")["stdout"]))
    assert runs(server)
    server.kill()


def test_a_chatty_background_process_does_not_hold_up_its_step(shell):
    command = "while :; do echo tick; sleep 0.01; done >&2 & echo $!"
    psutil.Process(int(shell(command=command)["stdout"])).kill()


def runs(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_commands_get_the_callers_path_and_the_nearest_virtual_environment(shell, tmp_path, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", "/ours")
    assert shell(command='echo "$PATH,$VIRTUAL_ENV"')["stdout"] == f"{os.defpath},\n"
    make_venv(tmp_path / ".venv")
    make_venv(tmp_path / "inner/venv")
    (tmp_path / "inner/src").mkdir()
    assert shell(command="tool")["stdout"] == f"{tmp_path.name}\n"
    assert shell(command="tool", cwd="inner/src")["stdout"] == "inner\n"


@pytest.mark.parametrize("program", ["/bin/bash", "/bin/sh"])
def test_a_login_shell_reads_the_profile(shell, tmp_path, monkeypatch, program):
    monkeypatch.setenv("SHELL", program)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".profile").write_text("export GREETING=hello PATH=/usr/bin:/bin\n")
    make_venv(tmp_path / ".venv")
    command = {"parts": ["echo $GREETING ", " $(tool)"], "values": ["it's"]}
    assert shell(command=command, login=True)["stdout"].endswith(f"hello it's {tmp_path.name}\n")


def test_packages_are_installed_beside_the_workspace(shell, tmp_path):
    with zipfile.ZipFile(wheel := tmp_path / "greeting-1.0-py3-none-any.whl", "w") as files:
        files.writestr("greeting.py", "print('hello', input())")
        files.writestr(
            "greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n"
        )
        files.writestr("greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
        files.writestr("greeting-1.0.dist-info/RECORD", "")
    shell.ctx.path = os.environ["PATH"]
    env = {"UV_OFFLINE": "1", "UV_CACHE_DIR": str(tmp_path / "cache")}
    result = shell(command="python -m greeting", packages=[str(wheel)], env=env, stdin="you")
    assert result["stdout"] == "hello you\n"


def test_keys_reach_only_a_command_that_names_them_and_never_its_log(shell, tmp_path, monkeypatch):
    for name in ("SWITCHBOARD_LLM_KEY", "OPENAI_API_KEY", "DORA_NODE_CONFIG"):
        monkeypatch.setenv(name, KEY)
    (tmp_path / ".env").write_text(f"DEPLOY_TOKEN={KEY}-deploy\n")
    listed = shell(command="echo $SWITCHBOARD_LLM_KEY$OPENAI_API_KEY$DORA_NODE_CONFIG$DEPLOY_TOKEN")
    assert listed["stdout"] == "\n"
    command = "echo ${#DEPLOY_TOKEN}; printf ${DEPLOY_TOKEN:0:9}; sleep 0.05; echo ${DEPLOY_TOKEN:9}"
    assert shell(command=command, keys=["DEPLOY_TOKEN"])["stdout"] == f"29\n{KEY}-deploy\n"
    assert KEY not in (tmp_path / ".switchboard/runs/run/step.1.stdout").read_text() + shell.said["progress"]


def test_the_workspaces_key_comes_before_the_projects(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text("SITE_TOKEN=production\nOTHER_TOKEN=shared\n")
    (tmp_path / "app").mkdir()
    (tmp_path / "app/.env").write_text("SITE_TOKEN=test\n")
    printed = Step(agent, tmp_path / "app")(
        command="echo $SITE_TOKEN $OTHER_TOKEN", keys=["SITE_TOKEN", "OTHER_TOKEN"]
    )
    assert printed["stdout"] == "test shared\n"


def test_a_model_must_ask_for_keys(shell):
    shell.ctx.author, shell.rejection = "model", "rejected"
    with pytest.raises(StepError, match="rejected"):
        shell(command="true", keys=["HOME"])


FACT, DECISION = {"kind": "fact", "text": "快"}, {"type": "decision", "text": "Use SQLite", "key": "db"}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([FACT, DECISION], indent=2),
        f"\ufeff{json.dumps(FACT)}\r\n\r\n{json.dumps(DECISION)}\r\n",
        json.dumps({"summary": "Chose a store", "entries": [FACT, DECISION]}),
    ],
)
def test_the_outbox_takes_entries_in_any_layout(shell, text):
    shell(command='cat > "$SWITCHBOARD_OUTBOX"', stdin=text)
    assert [(each.kind, each.text) for each in shell.ctx.outcome.entries] == [
        ("fact", "快"),
        ("decision", "Use SQLite"),
    ]
    assert shell.ctx.outcome.summary == ("Chose a store" if "summary" in text else "")


@pytest.mark.parametrize(
    "text, cause",
    [("{", "not JSON"), ("[" * 100_000, "not JSON"), ('{"kind": "guess"}', "kind"), (" " * 2**21, "limit")],
    ids=["broken", "deep", "kind", "large"],
)
def test_a_wrong_outbox_is_named_and_never_hides_a_failure(shell, text, cause):
    with pytest.raises(StepError, match=f"outbox is wrong.*{cause}") as failure:
        shell(command='cat > "$SWITCHBOARD_OUTBOX"', stdin=text)
    assert not failure.value.retryable
    with pytest.raises(StepError, match="exit code 4"):
        shell(command='cat > "$SWITCHBOARD_OUTBOX"; exit 4', stdin=text)


def test_naming_a_key_does_not_take_it_from_later_commands(shell, monkeypatch):
    monkeypatch.setenv("OWN_TOKEN", "made-up-own-token-1")
    shell(command="true", keys=["OWN_TOKEN"])
    assert shell(command="echo $OWN_TOKEN")["stdout"] == "made-up-own-token-1\n"
