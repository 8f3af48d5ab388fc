import shlex

import pytest

from switchboard.nodes.cli.main import COMMANDS, parse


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


@pytest.mark.parametrize(
    ("args", "message"),
    [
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
