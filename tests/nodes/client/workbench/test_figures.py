"""What the server works out for History, Insights and a run's page."""

import time

import pytest

from tests.scripted_model import plan, step


def get(project, path, **query):
    return project.http.get(f"/api/{path}", params=query).raise_for_status().json()


def post(project, path, **body):
    return project.http.post(f"/api/{path}", params={"wait": 120}, json=body)


def test_a_preview_is_paid_for_but_not_counted_and_runs_exactly_as_planned(project, model):
    project.write("inner/keep", "")
    model.on("plan", plan(step("file_op.write", path="previewed.txt", content="first plan")), plan())
    before = get(project, "insights")
    preview = project.run("Write the previewed file", plan_only=True, workspace="inner")
    after = get(project, "insights")
    assert (after["runs"], after["succeeded"]) == (before["runs"], before["succeeded"])
    assert after["tokens"] - before["tokens"] == preview["tokens"] > 0
    assert [run["id"] for run in get(project, "runs", status="preview")] == [preview["id"]]
    assert preview["id"] not in [run["id"] for run in get(project, "runs", status="succeeded")]

    run = post(project, "runs", plan=preview["id"]).json()
    assert (run["status"], run["title"], run["preview"]) == ("waiting", preview["title"], False)
    assert post(project, f"runs/{run['id']}/approve").json()["status"] == "succeeded"
    assert (project.dir / "inner" / "previewed.txt").read_text() == "first plan"
    assert len(model.requests) == 1
    assert "not the finished preview" in post(project, "runs", plan=run["id"]).json()["detail"]


def test_what_was_spent_adds_up_by_day_model_and_pipeline(project, model):
    model.on("plan", plan(step("shell", command="true"))).on("answer", "Done.")
    project.run("Do nothing", allow=["execute"])
    model.on("judge", {"reason": "It ran.", "met": True})
    judged = project.run({"name": "judged", "mode": "agent", "goal": "It runs", "steps": [{"run": "true"}]})
    insights = get(project, "insights")
    for split in ("days", "models", "pipelines"):
        assert sum(each["tokens"] for each in insights[split]) == insights["tokens"]
        assert sum(each["cost"] for each in insights[split]) == pytest.approx(insights["cost"])
    assert insights["cost"] > judged["cost"] > 0
    assert [each["name"] for each in insights["models"]] == [model.name]
    by_pipeline = {each["name"]: each["tokens"] for each in insights["pipelines"]}
    assert by_pipeline.keys() == {"", "judged"} and by_pipeline["judged"] == judged["tokens"]


@pytest.fixture(scope="module")
def searched(running):
    source = "name: Nightly backup\nsteps:\n  - run: echo 'disk is full' >&2; false\n"
    project, start = running[0], time.time()
    post(project, "runs", source=source, file="jobs/cold-store.yaml")
    project.run({"name": "Übersicht erstellen", "steps": [{"run": "true"}]})
    return start


@pytest.mark.parametrize(
    ("words", "title"),
    [
        ("disk is FULL", "Nightly backup"),
        ("cold-store.yaml", "Nightly backup"),
        ("backup ", "Nightly backup"),
        ("backup nightly", "Nightly backup"),
        ("failed nightly", "Nightly backup"),
        ("übersicht", "Übersicht erstellen"),
        ("u\u0308bersicht", "Übersicht erstellen"),
    ],
)
def test_search_finds_whatever_a_row_shows(project, searched, words, title):
    found = get(project, "history", q=words)
    assert (found["count"], [run["title"] for run in found["runs"]]) == (1, [title])


def test_search_by_date_counts_every_page(project, searched):
    assert get(project, "history", q="backup", until=searched)["count"] == 0
    first = get(project, "history", since=searched, limit=1)
    second = get(project, "history", since=searched, limit=1, before=first["runs"][0]["id"])
    assert first["count"] == second["count"] >= 2 and first["runs"] != second["runs"]


def test_a_run_is_rated_once_and_a_preference_keeps_its_id(project):
    def stated():
        [preference] = get(project, "preferences")
        return preference["confidence"], preference["in_use"]

    [forgotten] = post(project, "preferences", agent="router", text="Be brief").json()
    project.http.delete(f"/api/preferences/{forgotten['id']}")
    project.kill("router")
    [kept] = post(project, "preferences", agent="router", text="Be exact").json()
    assert kept["id"] > forgotten["id"]

    first, *others = (project.run([{"run": "true"}])["id"] for _ in range(3))
    for rating, confidence in [("bad", 0.6), ("bad", 0.6), ("good", 1), ("bad", 0.6)]:
        post(project, f"runs/{first}/feedback", rating=rating)
        assert stated() == (confidence, True)
        assert get(project, f"runs/{first}/feedback") == {"rating": rating}
    for id in others:
        post(project, f"runs/{id}/feedback", rating="bad")
    assert stated() == (0.2, False)
    assert "not in prompts" in project.cli("preferences").stdout


def test_the_mean_duration_is_that_of_the_time_spent_running(project):
    run = project.run([{"run": "false"}])
    retried = post(project, f"runs/{run['id']}/retry").json()
    assert run["seconds"] <= retried["seconds"] <= round(retried["ended"] - retried["created"], 3)
    spent = [each["seconds"] for each in get(project, "export.json") if each["ended"] and not each["preview"]]
    assert get(project, "insights")["mean_seconds"] == pytest.approx(sum(spent) / len(spent))


def test_an_answer_to_what_is_no_longer_there_is_refused(project):
    run = project.run([{"id": "ask", "question": "Which?"}])
    path, seen = f"runs/{run['id']}", run["steps"][0]["wait"]["seq"]
    failed = post(project, f"{path}/steps/ask/reject", seq=seen).json()
    assert post(project, f"{path}/retry", seq=failed["seq"]).json()["status"] == "waiting"
    assert post(project, f"{path}/steps/ask/reply", seq=seen, text="That").status_code == 409
    assert post(project, f"{path}/steps/ask/reject", seq=seen).status_code == 409
    post(project, f"{path}/reject")
    assert "retried since" in post(project, f"{path}/retry", seq=failed["seq"]).json()["detail"]


def test_an_edit_has_its_own_diff_which_its_approval_is_bound_to(project):
    other = project.write("other.txt", "one\n")
    write = {"op": "write", "path": "first.txt", "content": "{{ item.name }}\n"}
    run = project.run([{"id": "w", "agent": "file_op", "input": write, "literal": True, "approve": True}])
    path, edit = f"runs/{run['id']}/steps/w", write | {"path": "other.txt"}
    seen = post(project, f"{path}/diff", input=edit).json()
    assert "-one\n+{{ item.name }}\n" in seen["diff"]
    other.write_text("two\n")
    assert post(project, f"{path}/approve", input=edit, version=seen["version"]).status_code == 409
    seen = post(project, f"{path}/diff", input=edit).json()
    ended = post(project, f"{path}/approve", input=edit, version=seen["version"]).json()
    assert ended["steps"][0]["edited"] and other.read_text() == "{{ item.name }}\n"
