import shutil
import socket
import subprocess
import sys
import venv
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import httpx
import pytest

import tests.project
from tests.project import PATIENCE, ROOT, Project, eventually
from tests.scripted_model import direct, plan, step

UV = Path(sys.executable).with_name("uv")


COMMON = """
[project]
name = "common"
version = "1"

[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
"""

USE_THE_OTHERS = """
import agents, common

@agents.function_tool
def double(number: int) -> int:
    return 2 * number

print(agents.Agent(name="theirs", tools=[double]).tools[0].name, common.NAME)
"""

OUR_AGENT = """
import agents, common
from switchboard import Agent

agent = Agent("both", "Uses the other two packages.")

@agent.action
def names() -> str:
    return f"{agents.Agent(name='theirs').name} {common.NAME}"

agent.serve()
"""


class Environment:
    def __init__(self, folder):
        self.folder = folder
        self.python = folder / "bin/python"
        venv.create(folder, symlinks=True)

    def pip(self, command, *args):
        # In the checkout, uv finds the tested versions.
        subprocess.run([UV, "pip", command, "--quiet", "--python", self.python, *args], check=True, cwd=ROOT)

    def run(self, script):
        return subprocess.check_output([self.python, "-I", "-c", script], text=True)

    def sources(self, *packages):
        site = next(self.folder.glob("lib/*/site-packages"))
        return {file: file.read_bytes() for name in packages for file in (site / name).rglob("*.py")}


def build(folder, *options):
    subprocess.run([UV, "build", "--quiet", *options, "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, as uv does unless it is told otherwise."""
    return build(tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("install") / "my 环境")


@pytest.fixture
def environment(shared, monkeypatch):
    """Each test installs the wheel, which is quick once another has."""
    monkeypatch.setattr(tests.project, "SWITCHBOARD", str(shared.folder / "bin/switchboard"))
    return shared


def bare(home, model):
    return {
        "PATH": "/usr/bin:/bin",
        "HOME": str(home),
        "LC_ALL": "C",
        "DORA_ZENOH_MULTICAST": "off",
        **model.env,
    }


def available(project):
    return {agent["id"] for agent in project.http.get("/api/agents").json() if not agent["error"]}


def test_the_sdist_gives_the_checkouts_wheel_which_has_one_import_name(wheel, tmp_path):
    with ZipFile(wheel) as from_sdist, ZipFile(build(tmp_path, "--wheel")) as from_checkout:
        names = from_sdist.namelist()
        assert sorted(names) == sorted(from_checkout.namelist())
    assert {name.partition("/")[0] for name in names if ".dist-info/" not in name} == {"switchboard"}
    assert {f"switchboard/{file.name}" for file in ROOT.glob("src/switchboard/*.py*")} <= set(names)


def test_a_dataflow_that_the_last_release_wrote_still_starts(wheel, environment, tmp_path, model):
    environment.pip("install", wheel)
    with Project(tmp_path / "project") as project:
        project.env = bare(tmp_path, model)
        project.write("dataflow.yml", (ROOT / "tests/released/dataflow.yml").read_bytes())
        project.write("config.toml", '[notify.team]\nurl = "http://127.0.0.1:9/unused"\n')
        assert project.cli("up", "--detach").returncode == 0
        built_in = {"file_op", "notify", "react", "rss", "shell", "web_search"}
        eventually(lambda: available(project) == built_in)
        done = project.cli("run", project.write("hi.yaml", "steps:\n  - run: echo hi\n"))
        assert done.stdout == "hi\n", done.stderr


def test_the_wheel_works_outside_the_checkout_without_activation(wheel, environment, tmp_path, model):
    environment.pip("install", wheel)
    model.on("plan", plan(step("file_op.read", path="笔记.txt"))).on("answer", "It says: 你好")

    with Project(tmp_path / "my 项目") as project:
        project.env = bare(tmp_path, model)
        project.write("笔记.txt", "你好")
        assert "你好" in project.cli("ask", "Read 笔记.txt").stdout
        assert {path.name for path in project.dir.iterdir()} == {".switchboard", "笔记.txt"}
        assert project.cli("init").returncode == 0
        assert project.cli("up", "--detach").returncode == 0
        assert project.cli("run", "hello.yaml").stdout.startswith("Hello, world! It is ")
        assert "<title>" in httpx.get(project.url, trust_env=False).text
        assert project.cli("down").returncode == 0


def test_the_python_examples_run_from_the_wheel(wheel, environment, tmp_path, model):
    environment.pip("install", wheel)
    model.on("plan", direct("Oslo.")).on("shape", {"name": "Oslo", "country": "Norway"})
    folder = shutil.copytree(
        ROOT / "examples/python", tmp_path / "python", ignore=shutil.ignore_patterns(".*")
    )
    options = {"cwd": folder, "env": bare(tmp_path, model)}

    with Project(folder) as project, socket.create_server(("127.0.0.1", 0)) as listener:
        url, fd = f"http://127.0.0.1:{listener.getsockname()[1]}/counts", listener.fileno()
        serve = [environment.python, "-m", "uvicorn", "app:app", "--fd", str(fd)]
        with subprocess.Popen(serve, pass_fds=[fd], **options) as app:
            try:
                post = partial(httpx.post, url, trust_env=False, timeout=PATIENCE)
                assert post(json={"text": "a b\nc"}).json() == {"words": 3, "lines": 2}
                assert "Step 'lines' failed" in post(json={"text": "\n"}).json()["detail"]
                # It shares the app's dataflow, which spares a second start.
                printed = subprocess.check_output([environment.python, "notebook.py"], text=True, **options)
                assert post(json={"text": "a"}).json() == {"words": 1, "lines": 1}
            finally:
                app.terminate()
        assert not project.launcher.running()
    assert printed.splitlines() == [
        "{'words': 3, 'lines': 2}",
        "greet waiting",
        "['greet']",
        "hello",
        "",
        "City(name='Oslo', country='Norway')",
    ]


def test_the_wheel_lives_beside_openai_agents_and_a_package_named_common(wheel, environment, tmp_path, model):
    """It comes last, since what it installs could hide a missing dependency from the others."""
    environment.pip("uninstall", "dora-switchboard")
    (tmp_path / "other/common").mkdir(parents=True)
    (tmp_path / "other/common/__init__.py").write_text('NAME = "mine"')
    (tmp_path / "other/pyproject.toml").write_text(COMMON)
    environment.pip("install", "openai-agents", tmp_path / "other")
    theirs = environment.sources("agents", "common")

    environment.pip("install", wheel)
    assert environment.sources("agents", "common") == theirs
    assert environment.run(USE_THE_OTHERS) == "double mine\n"
    with Project(tmp_path / "project") as project:
        project.env = bare(tmp_path, model)
        project.wire(files=[project.write("both.py", OUR_AGENT)], observers=False)
        done = project.cli("run", project.write("both.yaml", "steps:\n  - agent: both\n"))
        assert done.stdout.strip() == "theirs mine", done.stderr

    environment.pip("uninstall", "dora-switchboard")
    assert not environment.sources("switchboard")
    assert environment.sources("agents", "common") == theirs
    assert environment.run(USE_THE_OTHERS) == "double mine\n"
