import json

import pytest

from tests.terminal import Terminal

KEY = "sk-made-up-0123456789abcdef"
AGENT = """
import os
from switchboard import Agent, Context, File

agent = Agent("tools", "Does odd jobs.")
ready = []

async def setup():
    ready.append(True)

@agent.action
def total(numbers: list[int], start: int = 0) -> dict:
    return {"total": sum(numbers, start), "ready": ready}

@agent.action
def reverse(file: File) -> bytes:
    print("Reading")
    os.system("echo Reversing")
    return file.read_bytes()[::-1]

@agent.action
async def chat(context: Context) -> str:
    context.progress(f"Using {os.environ['VENDOR_API_KEY']}")
    reply = await context.llm.chat([{"role": "user", "content": await context.ask("About what?")}])
    return reply.text

@agent.action
async def pause(word: str) -> str:
    breakpoint()
    return word

@agent.action
async def crash():
    raise KeyError(os.environ["VENDOR_API_KEY"])

if __name__ == "__main__":
    agent.serve(setup)
"""


@pytest.fixture
def call(project):
    project.write("tools.py", AGENT)
    project.env["VENDOR_API_KEY"] = KEY
    return lambda *args, **options: project.cli("call", "tools.py", *args, **options)


def test_inputs_are_converted_and_nothing_is_left_behind(call, project):
    done = call("total", "--set", "numbers=[1, 2]", "--set", "start=4")
    assert json.loads(done.stdout) == {"total": 7, "ready": [True]}, done.stderr
    assert [path.name for path in project.dir.iterdir()] == ["tools.py"]


def test_a_file_goes_in_and_its_bytes_come_out(call, project):
    project.write("in.txt", "abc")
    done = call("reverse", "--attach", "file=in.txt")
    assert (done.stdout, done.stderr) == ("cba", "Reading\nReversing\n")


def test_the_configured_model_and_the_person_answer(call, model):
    model.on("agent", lambda request: request.last.upper())
    done = call("chat", input="tea\n", env=model.env)
    assert done.stdout == "TEA\n" and "About what?" in done.stderr
    assert "Using " in done.stderr and KEY not in done.stderr
    assert "switchboard up --detach" in call("chat", input="tea\n").stderr


def test_a_breakpoint_stops_in_the_action(call, project):
    terminal = Terminal(project, "call", "tools.py", "pause", "--set", f"word=tea {KEY}")
    terminal.expect("(Pdb) ", then="p word[:3] * 2")
    terminal.expect("'teatea'", then="continue")
    terminal.expect("tea ")
    assert KEY not in terminal.expect("\n") and terminal.exit_code() == 0


def test_an_exception_shows_the_authors_line_and_no_secret(call):
    done = call("crash")
    assert done.returncode == 1 and done.stderr.count('File "') == 1
    assert "in crash" in done.stderr and KEY not in done.stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [(["totl"], "Did you mean 'total'?"), (["total", "--set", "numbers=many"], "input.numbers of tools")],
)
def test_a_mistake_is_named(call, args, message):
    done = call(*args)
    assert done.returncode == 2 and message in done.stderr
