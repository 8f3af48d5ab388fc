"""The tutorial's own files and commands, in an empty folder. `...` in an output stands for any text."""

import os
import re
import subprocess
import sys

from tests.project import PATIENCE, ROOT, SWITCHBOARD, eventually
from tests.test_docs import blocks

BLOCK = re.compile(r"(?:`([^`\n]+)`(?: with)?:\n\n)?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def type_in(project, command):
    env = project.env | {"PATH": f"{os.path.dirname(SWITCHBOARD)}:{project.env['PATH']}"}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, shell=True, cwd=project.dir, env=env, text=True, timeout=PATIENCE, **pipes)


def check(project, command, shown):
    done = type_in(project, command)
    pattern = ".*".join(re.escape(part.strip("\n")) for part in shown.split("..."))
    assert re.fullmatch(pattern, done.stdout.strip("\n"), re.DOTALL), f"$ {command}\n{done.stdout}"
    assert done.returncode == (1 if "Error" in shown else 0), f"$ {command}\n{done.stdout}"


def test_the_tutorial_works_as_written(project):
    install, *rest = BLOCK.findall((ROOT / "docs/tutorial.md").read_text("utf-8"))
    assert "pip install" in install[2]  # test_install.py covers that
    for name, language, text in rest:
        if language != "console":
            project.write(name, text)
            continue
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
            if command == "switchboard runs":  # a busy machine may need longer than the page's `sleep`
                eventually(lambda: check(project, command, shown) is None)  # noqa: B023
            else:
                check(project, command, shown)
    assert (project.dir / "reminders.txt").read_text().count("Buy tea") >= 2
    assert not project.launcher.running()


def test_a_new_agents_test_passes_and_so_do_the_manuals(project):
    project.cli("new", "my-agent")
    project.write("test_manual.py", "\n".join(blocks("docs/testing.md", "python")))
    done = type_in(project, f"{sys.executable} -m pytest -q -W error")
    assert "3 passed" in done.stdout, done.stdout
