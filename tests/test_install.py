import subprocess
import sys
import venv
from pathlib import Path

import httpx

import tests.project
from tests.project import ROOT, Project
from tests.scripted_model import plan, step

UV = Path(sys.executable).with_name("uv")


def test_the_wheel_works_outside_the_checkout_without_activation(tmp_path, model, monkeypatch):
    environment = tmp_path / "my 环境"
    subprocess.run([UV, "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    venv.create(environment, symlinks=True)
    install = [
        UV,
        "pip",
        "install",
        "--quiet",
        "--python",
        environment / "bin/python",
        *tmp_path.glob("*.whl"),
    ]
    subprocess.run(install, check=True, cwd=ROOT)  # there, uv finds the tested versions
    monkeypatch.setattr(tests.project, "SWITCHBOARD", str(environment / "bin/switchboard"))
    model.on("plan", plan(step("file_op.read", path="笔记.txt"))).on("answer", "It says: 你好")

    with Project(tmp_path / "my 项目") as project:
        project.env = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), "LC_ALL": "C", **model.env}
        project.write("笔记.txt", "你好")
        assert "你好" in project.cli("ask", "Read 笔记.txt").stdout
        assert {path.name for path in project.dir.iterdir()} == {".switchboard", "笔记.txt"}
        assert project.cli("init").returncode == 0
        assert project.cli("up", "--detach").returncode == 0
        assert project.cli("run", "hello.yaml").stdout.startswith("Hello, world! It is ")
        assert "<title>" in httpx.get(project.url, trust_env=False).text
        assert project.cli("down").returncode == 0
