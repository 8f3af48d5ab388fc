"""Whole runs, on real dora."""

import json
import threading

from tests.project import eventually
from tests.scripted_model import Reply, direct, plan, step


def echo(id, value=None, **fields):
    return {"id": id, "agent": "toy", "input": {"op": "echo", "value": value}, **fields}


def hold(id, path, **fields):
    return {"id": id, "agent": "toy", "input": {"op": "hold", "path": str(path)}, **fields}


def post(flow, run, action, **body):
    return flow.http.post(f"/api/runs/{run['id']}/{action}?wait=60", json=body).raise_for_status().json()


def test_a_thousand_steps_sent_at_once_all_complete(flow):
    run = flow.run([echo(f"s{index}", index) for index in range(1000)])
    assert [each["result"] for each in run["steps"]] == list(range(1000))
    assert [event["seq"] for event in flow.events(run["id"])] == list(range(1, run["seq"] + 1))


def test_a_large_result_is_stored_once(flow):
    def stored():
        flow.http.post("/api/prune?days=100")  # also moves the write-ahead log into the file
        return (flow.dir / ".switchboard/journal.db").stat().st_size

    before = stored()
    flow.write("large.txt", "0123456789" * 100_000)
    first = {"id": "s0", "agent": "file_op", "input": {"op": "read", "path": "large.txt"}}
    small = [echo(f"s{index + 1}", index, after=f"s{index}") for index in range(100)]
    run = flow.run([first, *small, echo("again", "{{step:s0.result}}")])
    assert len(run["answer"]) == 1_000_000
    assert stored() - before < 1_500_000


def test_a_large_run_does_not_starve_a_small_one(flow):
    large = flow.run([{"id": "each", "for_each": list(range(400)), "run": "sleep 1"}], wait=0)
    assert flow.run([{"run": "echo small"}])["status"] == "succeeded"
    cancelled = post(flow, large, "cancel")
    assert cancelled["status"] == "cancelled"
    assert sum(each["status"] == "succeeded" for each in cancelled["steps"]) < 200


def test_a_timeout_fails_the_step_and_the_agent_serves_on(flow):
    run = flow.run([hold("stuck", flow.dir / "never", timeout=0.2)])
    assert "timed out after 0.2 s" in run["error"]
    assert flow.run([echo("next", 1)])["answer"] == 1


def test_retries_repeat_a_failed_step(flow):
    run = flow.run([{"agent": "toy", "input": {"op": "fail", "times": 2}, "retries": 2}])
    assert (run["answer"], run["steps"][0]["attempts"]) == ("recovered", 3)


def test_a_question_is_answered_and_mirrored(flow):
    run = flow.run([{"id": "colour", "question": "Which?"}, echo("say", "{{step:colour.result}}!")])
    assert [item["step"]["wait"]["message"] for item in flow.http.get("/api/inbox").json()] == ["Which?"]
    assert post(flow, run, "reply", text="Red")["answer"] == "Red!"
    mirror = flow.dir / ".switchboard/runs" / run["id"] / "context.md"
    eventually(lambda: mirror.exists() and "succeeded: Red!" in mirror.read_text())


def test_the_ladder_recovers_by_retry(flow):
    run = flow.run([{"run": "test -e tried || { touch tried; exit 1; }"}], mode="agent")
    assert (run["status"], [each["action"] for each in run["rounds"]]) == ("succeeded", ["retry"])
    assert flow.model.requests == []


def test_the_ladder_recovers_by_an_approved_patch_that_saw_the_partial_output(flow):
    flow.model.on("patch", plan(step("shell", command="touch patched")))
    command = "test -e patched || { echo needs the $((40 + 2)) file; sleep 60; }"
    run = flow.run([{"run": command, "timeout": 2}], mode="agent")
    assert run["status"] == "waiting"
    assert not (flow.dir / "patched").exists()
    assert "needs the 42 file" in flow.model.calls("patch")[0].text
    assert post(flow, run, "approve")["status"] == "succeeded"


def test_the_ladder_recovers_by_replan_and_dependents_use_the_replacement(flow):
    flow.model.on("patch", plan(step("shell", command="true")))
    flow.model.on("replan", plan(step("shell", command="printf built", replaces=1)))
    steps = [{"id": "build", "run": "exit 3"}, echo("use", "{{step:build.output}}")]
    run = flow.run(steps, mode="agent", allow=["execute"])
    assert [each["action"] for each in run["rounds"]] == ["retry", "patch", "replan"]
    assert (run["status"], run["answer"]) == ("succeeded", "built")


def test_the_ladder_stops_cleanly_at_max_rounds(flow):
    flow.model.on("patch", plan(step("shell", command="true")))
    run = flow.run([{"run": "exit 3"}], mode="agent", allow=["execute"], max_rounds=3)
    assert (run["status"], run["steps"][0]["status"], run["steps"][0]["attempts"]) == ("failed", "failed", 3)
    assert "max_rounds" in run["error"]


def test_an_unmet_goal_leads_to_a_replan(flow):
    flow.model.on("judge", {"reason": "no notes yet", "met": False}, {"reason": "done", "met": True})
    flow.model.on("replan", plan(step("toy.echo", value="notes")))
    run = flow.run({"goal": "There are notes", "steps": [echo("a", 1)]}, mode="agent")
    assert (run["status"], len(run["steps"])) == ("succeeded", 2)
    assert "no notes yet" in flow.model.calls("replan")[0].text


def test_the_next_turn_sees_why_a_step_was_rejected(flow):
    flow.model.on("plan", plan(step("shell", command="touch new")))
    flow.model.on("answer", plan(step("file_op.list", path=".")), "Listed.")
    run = post(flow, flow.run("Clean up"), "reject", reason="only list the files")
    assert run["status"] == "succeeded"
    assert "only list the files" in flow.model.calls("answer")[0].text


def test_a_planned_write_waits_for_the_whole_plan(flow):
    gate, ledger = threading.Event(), flow.dir / "held"
    flow.model.on("answer", "Done.")
    flow.model.on(
        "plan", plan(step("toy.append", path=str(ledger), line="x"), gate, step("toy.echo", value=1))
    )
    run = flow.run("Note it down", wait=0, allow=["write"])
    seen = eventually(lambda: flow.http.get(f"/api/runs/{run['id']}").json()["steps"])
    assert seen[0]["status"] == "pending"
    gate.set()
    assert flow.settle(run["id"])["status"] == "succeeded"


def test_a_follow_up_knows_the_earlier_run_and_its_state(flow):
    entry = json.dumps({"kind": "decision", "text": "Use tabs"})
    first = flow.run([{"run": f"echo '{entry}' > $SWITCHBOARD_OUTBOX; echo formatted"}])
    flow.model.on("plan", direct("Tabs."))
    assert flow.run("What did we choose?", **{"continue": first["id"]})["answer"] == "Tabs."
    prompt = flow.model.calls("plan")[0].text
    assert "Use tabs" in prompt
    assert "formatted" in prompt


def test_a_plan_can_be_saved_and_run_without_the_planner(flow):
    flow.model.on("plan", plan(step("toy.echo", value="x"), step("toy.echo", value="got $1")))
    planned = flow.run("Echo twice", plan_only=True)
    assert {each["attempts"] for each in planned["steps"]} == {0}
    run = flow.http.post("/api/runs?wait=60", json={"source": planned["answer"]}).json()
    assert (run["answer"], len(flow.model.requests)) == ("got x", 1)


def test_feedback_raises_and_lowers_a_preference(flow):
    flow.model.on("plan", direct("Hello."))
    run = flow.run("Hi")
    (stated,) = post(flow, run, "feedback", text="Answer in Welsh")
    flow.run("Hi again")
    assert "Answer in Welsh" in flow.model.requests[-1].text
    assert post(flow, run, "feedback", rating="bad")[0]["confidence"] < stated["confidence"]
    assert flow.http.delete(f"/api/preferences/{stated['id']}").json() == []


def test_failures_change_the_recommended_mode(flow):
    pipeline = {"name": "shaky", "steps": [{"run": "exit 1"}]}
    assert flow.run(pipeline)["advice"]["followed"]
    advice = flow.run(pipeline)["advice"]
    assert (advice["mode"], advice["followed"]) == ("agent", False)


def test_a_file_name_that_is_not_text_fails_only_its_step(flow):
    flow.write("odd/caf\udce9.txt", "")
    assert "is not UTF-8" in flow.run([echo("each", "{{item}}", for_each="odd/*")])["error"]


def test_an_answer_that_splits_a_character_between_chunks_arrives_whole(flow):
    flow.model.on("plan", plan(step("toy.echo", value=1))).on("answer", Reply(["Hi \ud83d", "\ude00 there"]))
    assert flow.run("Greet me")["answer"] == "Hi 😀 there"


def test_a_preview_has_the_steps_context_and_its_failure_is_told(flow):
    steps = [
        {"id": id, "agent": "toy", "input": {"op": "append", "path": "p", "line": line}}
        | {"after": "first", "approve": True}
        for id, line in (("good", "new"), ("bad", ""))
    ]
    run = flow.run([echo("first", "old"), *steps])
    good, bad = (flow.http.get(f"/api/runs/{run['id']}/steps/{step['id']}/diff") for step in steps)
    assert good.json()["diff"] == "+new after old"
    assert bad.status_code == 502 and "toy's preview failed: no line" in bad.text
    post(flow, run, "cancel")


def test_a_waiting_steps_diff_comes_from_its_agent_and_follows_the_file(flow):
    write = {"op": "write", "path": "previewed.txt", "content": "new\n"}
    run = flow.run(
        [{"id": "w", "agent": "file_op", "input": write, "approve": True}, {"id": "q", "question": "?"}]
    )
    flow.write("previewed.txt", "old\n")
    diffs = [flow.http.get(f"/api/runs/{run['id']}/steps/{step}/diff").json().get("diff") for step in "wq"]
    assert diffs[0].endswith("-old\n+new\n") and diffs[1] is None
    flow.http.post(f"/api/runs/{run['id']}/cancel")
