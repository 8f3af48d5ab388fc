import re
import shlex
import subprocess
import sys

import click
import pytest

from switchboard.nodes.cli.main import COMMANDS, cli
from tests.project import ROOT, SWITCHBOARD


def parse(words):
    """The command and its values, without running it. Asking for help prints it, and exits."""
    if "--help" in words or words[0] == "help":
        cli.main(words)
    name, command, rest = cli.resolve_command(click.Context(cli), words)
    return name, command.make_context(name, rest).params


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_has_an_example_that_parses(name, capsys):
    with pytest.raises(SystemExit):
        parse([name, "--help"])
    program, *words = shlex.split(capsys.readouterr().out.split("example:")[1].split(">")[0])
    assert (program, parse(words)[0]) == ("switchboard", name)


def test_help_takes_a_command(capsys):
    with pytest.raises(SystemExit):
        parse(["help", "retry"])
    assert "--stage" in capsys.readouterr().out


def test_the_manual_names_each_command():
    manual = (ROOT / "docs/cli.md").read_text("utf-8")
    assert [name for name in COMMANDS if not re.search(rf"[` ]{name}[` ]", manual)] == []


@pytest.mark.parametrize(("words", "loaded"), [(["--help"], []), (["runs"], ["runs"])])
def test_only_the_command_that_runs_is_imported(tmp_path, words, loaded):
    code = "import sys; from switchboard.nodes.cli.main import main; main(); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, *words], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and re.findall(r"cli\.commands\.(\w+)", done.stdout) == loaded


@pytest.mark.parametrize(
    ("words", "values"),
    [
        (["reply", "3f", "-5"], {"steps": (), "text": "-5"}),
        (["reply", "3f", "--json", "a", "- milk"], {"steps": ("a",), "text": "- milk", "as_json": True}),
        (["reject", "3f", "--reason=not now"], {"step": None, "reason": "not now"}),
        (["ask", "-q means what?", "--mode", "agent"], {"request": ("-q means what?",), "mode": "agent"}),
        (["ask", "explain", "--", "--json"], {"request": ("explain", "--json"), "as_json": False}),
        (["venv", "here", "-r", "all.txt"], {"packages": ("-r", "all.txt")}),
    ],
)
def test_text_that_starts_with_a_dash_is_no_option(words, values):
    assert parse(words)[1].items() >= values.items()


def test_bash_completes_commands_options_runs_and_files(project):
    project.wire(observers=False).write("sub/p.yaml", "steps: [{question: Why?}]")
    id = project.cli("run", "sub/p.yaml").stderr.split()[1]

    def offered(line):
        script = f"""eval "$({SWITCHBOARD} completion bash)"; compopt() {{ echo "$2"; }}
            COMP_WORDS=(switchboard {line}); COMP_CWORD={len(line.split())}
            _switchboard_completion {SWITCHBOARD}; echo "${{COMPREPLY[@]}}" """
        options = {"cwd": project.dir / "sub", "env": project.env, "text": True}
        return subprocess.check_output(["bash", "-c", script], **options).split()

    assert offered("ru") == ["run", "runs"]
    assert offered("run --dr") == ["--dry-run"]
    assert offered(f"reply {id[:2]}") == offered(f"ask --continue {id[:2]}") == [id]
    assert offered("run p") == ["default"]  # the shell's own file names


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["run", "p.yaml", "--dry-rn"], "Did you mean '--dry-run'?"),
        (["run", "p.yaml", "--set"], "requires an argument"),
        (["reply", "abc", "", "yes"], "STEP: it is empty"),
        (["reply", "abc", "the", "blue", "one"], "Put quotes around"),
        (["aks"], "Did you mean 'ask'?"),
        (["run", "nowhere.yaml"], "Cannot read nowhere.yaml"),
        (["run", "p.yaml", "--set", "name"], "NAME=VALUE"),
        (["ask", " "], "empty"),
        (["ask", "caf\udce9"], "not UTF-8"),
        (["ask", "hi", "--workspace", "nowhere"], "not a folder"),
        (["approve", "abc", "--input", "{"], "JSON object"),
        (["show", "abc"], "abc"),
        (["add", "claud"], "Did you mean 'claude'?"),
        (["add", "broken.py"], "broken.py:1"),
        (["remove", "shel"], "Did you mean 'shell'?"),
        (["remove", "shell", "nope"], "no node 'nope'"),
        (["add", "p.yaml"], "switchboard run p.yaml"),
        (["p.yaml"], "Try: switchboard run p.yaml"),
        (["Read the notes"], "Try: switchboard ask 'Read the notes'"),
        (["run", "p.yml"], "Did you mean 'p.yaml'?"),
        (["approve", "abc", ""], "STEP: it is empty"),
        (["runs", "--limit", "-1"], "from 1 to"),
        (["plan", "hi", "-o", "."], "it is a folder"),
        (["init", "p.yaml"], "Cannot use p.yaml"),
        (["new", "shell"], "already has a node 'shell'"),
        (["new", "a/b"], "cannot be an agent's id"),
    ],
)
def test_a_mistake_is_named_without_starting_a_dataflow(project, args, message):
    project.write("p.yaml", "steps: []")
    project.write("broken.py", "def")
    done = project.cli(*args)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr and "Traceback" not in done.stderr
    assert not (project.dir / ".switchboard" / "dora.log").exists()
