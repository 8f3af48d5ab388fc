"""The example teams, started with the commands at the top of their pipelines."""

import json
import shutil
import subprocess

from tests.project import ROOT
from tests.scripted_model import tool_call


def start(project, model, name, agents=()):
    shutil.copytree(ROOT / "examples" / name, project.dir, dirs_exist_ok=True)
    project.wire(agents, model=model, observers=False)
    assert project.cli("add", "agents").returncode == 0
    project.start()
    assert [agent["error"] for agent in project.http.get("/api/agents").json() if agent["error"]] == []


def cast(model, **parts):
    """Each agent, known by a word of its system prompt, says its lines in turn."""

    def speak(request):
        [lines] = [lines for word, lines in parts.items() if word in request.messages[0]["content"].split()]
        line = lines.pop(0) if len(lines) > 1 else lines[0]
        return line(request) if callable(line) else line

    model.on("agent", speak)


def command(project, code, *args):
    done = project.cli(*args, "--json")
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


def test_the_video_company_rewrites_until_ready_and_publishes_after_approval(project, model):
    start(project, model, "video_company")
    final = "Yeast breathes out. It's $(that) simple."
    cast(
        model,
        pitch=["Title: Air bread"],
        spoken=["A long draft.", lambda request: final if "Too long" in request.last else "No notes came."],
        edit=["Too long.\nVERDICT: REWRITE", "VERDICT: READY"],
        Publish=[tool_call("publish", slug="bread", script=final), lambda request: request.last],
    )
    run = command(project, 3, "run", "video.yaml", "--set", "topic=Why bread rises")
    assert final in model.requests[-1].last and "Air bread" in model.requests[1].last
    assert not (project.dir / "published").exists()

    run = command(project, 0, "approve", run["id"])
    assert (project.dir / "published" / "bread.md").read_text() == f"{final}\n"
    assert "published/bread.md" in run["answer"]
    assert [request.body["temperature"] for request in model.requests[:3]] == [1.0, 0.7, 0.2]

    project.run("Who are you?")
    assert "producer of a small studio" in model.calls("plan")[0].text


def test_the_dev_team_fixes_what_its_review_finds(project, model, tmp_path):
    repo = tmp_path / "repo"
    repo.mkdir()
    (repo / "test_calc.py").write_text(
        "import unittest, calc\n"
        "class T(unittest.TestCase):\n    def test_add(self): self.assertEqual(calc.add(2, 3), 5)\n"
    )
    for args in ("init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm start"):
        subprocess.run(["git", *args.split()], cwd=repo, check=True)
    start(project, model, "dev_team", ["file_op", "shell"])
    cast(
        model,
        careful=[
            tool_call("file_op__write", path="calc.py", content="def add(a, b):\n    return a - b\n"),
            "Added calc.add.",
            tool_call("file_op__edit", path="calc.py", old="a - b", new="a + b"),
            "It adds now.",
        ],
        review=[
            tool_call("changes"),
            lambda r: "VERDICT: FIX" if "+    return a - b" in r.last else "VERDICT: SHIP",
        ],
    )
    run = command(
        project, 0, "run", "change.yaml", "--workspace", repo, "--allow", "write", "--set", "change=Add"
    )
    assert run["answer"]["stdout"] == "?? calc.py\n" and "Ran 1 test" in run["answer"]["stderr"]

    cast(model, careful=["Nothing to do."], review=["VERDICT: SHIP"])
    run = command(project, 0, "run", "change.yaml", "--workspace", repo, "--set", "change=Add")
    assert [step["status"] for step in run["steps"]] == ["succeeded", "succeeded", "skipped", "succeeded"]


def test_the_shop_asks_its_owner_before_a_refund(project, model):
    start(project, model, "ecommerce")
    cast(
        model,
        listing=[lambda request: f"Buy the {request.last}"],
        customers=[
            tool_call("warehouse", task="1042"),
            lambda request: f"Refund {json.loads(request.last)['paid']}? [WAIT_HUMAN]",
            lambda request: f"The owner says: {request.last}",
        ],
        Report=[lambda request: request.last],
    )
    run = command(project, 3, "run", "shop.yaml", "--set", "message=Order 1042 arrived broken.")
    assert [step["wait"]["message"] for step in run["steps"] if step["wait"]] == ["Refund 39 EUR?"]

    report = command(project, 0, "reply", run["id"], "全额退款")["answer"]
    for part in ("Buy the Cast-iron teapot", "Buy the Bamboo tea tray", "The owner says: 全额退款"):
        assert part in report
