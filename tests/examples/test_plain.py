import shutil

from tests.project import ROOT, eventually
from tests.scripted_model import plan, step


def test_a_plain_client_gets_its_answer_from_a_plain_agent(project, model):
    shutil.copytree(ROOT / "examples/plain", project.dir, dirs_exist_ok=True)
    model.on("plan", plan(step("word_count", text="the quick brown fox")))
    model.on("answer", "Four words.")
    project.env.update(model.env)
    project.start()

    assert eventually(lambda: "Answer: Four words." in project.log)
    assert "word_count completed" in project.log and len(project.http.get("/api/runs").json()) == 1

    project.kill("word_count")
    run = project.run([{"agent": "word_count", "prompt": "word " * count} for count in range(30)])
    assert [each["result"] for each in run["steps"]] == list(range(30))
