"""Requests in words on a real dataflow, with a scripted model that works in turns."""

import json
import threading

import pytest

from tests.project import eventually
from tests.scripted_model import Reply, plan, step

CHECK = step("shell", command="grep -q fixed code.txt || { echo 1 failed; exit 1; }")
FIX = step("file_op.edit", path="code.txt", old="broken", new="fixed")
ALLOW = ["write", "execute"]


@pytest.fixture
def model(flow):
    flow.write("code.txt", "broken\n")
    return flow.model


def read(path):
    return step("file_op.read", path=path)


def post(flow, run, verb, **body):
    flow.http.post(f"/api/runs/{run['id']}/{verb}", json=body).raise_for_status()
    return flow.settle(run["id"])


def test_it_looks_then_acts_and_the_conversation_only_grows(flow, model):
    model.queue(plan(read("code.txt"), CHECK), plan(FIX, CHECK), "I fixed it.")
    run = flow.run("Find out why the check fails and fix it", allow=ALLOW)
    assert (run["status"], run["answer"], run["usage"]["calls"]) == ("succeeded", "I fixed it.", 3)
    assert [each["attempts"] for each in run["steps"]] == [1, 1, 1, 1]
    first, second, third = (request.messages for request in model.requests)
    assert second[: len(first)] == first and third[: len(second)] == second
    assert all(
        text in second[-1]["content"] for text in ("broken", "1 failed", "grep -q", "A failure stands")
    )
    assert "A failure stands" not in third[-1]["content"]


def test_a_foreseen_answer_saves_the_last_call_only_if_all_succeeds(flow, model):
    finish = step("finish", text="Fixed.")
    model.queue(plan(FIX, CHECK, finish))
    assert flow.run("Fix it", allow=ALLOW)["answer"] == "Fixed."
    model.queue(
        plan(step("shell", command="false"), finish), plan(step("decline", reason="It cannot be done."))
    )
    run = flow.run("Fix it", allow=ALLOW)
    assert (run["status"], run["answer"]) == ("failed", None) and "It cannot be done." in run["error"]


@pytest.mark.parametrize(("met", "answer"), [({"met": True}, "Foreseen."), ({}, "Seen.")])
def test_a_foreseen_answer_passes_a_standing_failure_only_with_met(flow, model, met, answer):
    finish = step("finish", text="Foreseen.", **met)
    model.queue(plan(read("absent")), plan(FIX, CHECK, finish), plan(step("reply", text="Seen.", met=True)))
    run = flow.run("Fix it", allow=ALLOW)
    assert (run["status"], run["answer"]) == ("succeeded", answer)


def test_a_dollar_number_that_the_model_has_read_stays_text(flow, model):
    flow.write("greet.sh", "echo hello $1")
    edit = step("file_op.edit", path="greet.sh", old="hello $1", new="bye $1")
    copy = step("file_op.write", path="old.sh", content="$1")
    model.queue(plan(read("greet.sh")), plan(edit, copy), "Changed.")
    assert flow.run("Say bye", allow=ALLOW)["status"] == "succeeded"
    assert (flow.dir / "greet.sh").read_text() == "echo bye $1"
    assert (flow.dir / "old.sh").read_text() == "echo hello $1"


@pytest.mark.parametrize("early", ["reply", "finish"])
def test_an_answer_beside_a_look_does_not_count(flow, model, early):
    model.queue(plan(read("code.txt"), step(early, text="It is fine.")), "It is broken.")
    assert flow.run("Is it fine?")["answer"] == "It is broken."


@pytest.mark.parametrize(
    "last, status",
    [
        (Reply("No, they fail."), "failed"),
        (plan(step("reply", text="No, they fail.", met=False)), "failed"),
        (plan(step("reply", text="No, they fail.", met=True)), "succeeded"),
    ],
)
def test_while_a_failure_stands_only_met_succeeds_and_the_answer_is_kept(flow, model, last, status):
    model.queue(plan(CHECK, FIX), last)
    run = flow.run("Do the tests pass?", allow=ALLOW)
    assert (run["status"], run["answer"]) == (status, "No, they fail.")
    assert [(each["status"], each["attempts"]) for each in run["steps"]] == [("failed", 1), ("skipped", 0)]


def test_a_chain_of_stand_ins_makes_a_failure_good(flow, model):
    model.queue(
        plan(read("a")), plan(read("b") | {"replaces": 1}), plan(read("code.txt") | {"replaces": 2}), "Found."
    )
    assert flow.run("Read it")["status"] == "succeeded"


def test_prose_that_drew_on_its_turn_is_the_answer_unless_more_is_to_come(flow, model):
    steps = [read("code.txt"), step("react", task="Sum up", rounds=0)]
    model.queue(plan(*steps), "A summary.")
    assert flow.run("Sum up")["answer"] == "A summary."
    model.queue(json.dumps({"steps": steps, "more": True}), "A draft.", "The end.")
    assert flow.run("Sum up")["answer"] == "The end."
    model.queue(plan(read("code.txt"), steps[1] | {"after": []}), "Unrelated.", "Both.")
    assert flow.run("Sum up")["answer"] == "Both."


def test_a_model_that_repeats_itself_is_warned_and_then_stopped(flow, model):
    model.on("plan", plan(read("code.txt"))).on("answer", plan(read("code.txt")))
    run = flow.run("Look")
    assert run["status"] == "failed" and "kept repeating" in run["error"] and len(model.requests) == 4
    assert "same outcome" in model.requests[2].last


def test_a_bound_fails_the_run_and_says_what_was_done(flow, model):
    model.queue(plan(FIX), plan(read("code.txt")), plan(step("shell", command="touch late")))
    run = flow.run("Go on for ever", allow=ALLOW, max_rounds=2)
    assert run["status"] == "failed" and "max_rounds (2)" in run["error"] and "edit-1" in run["error"]
    assert len(run["steps"]) == 2 and "No further step" in model.requests[-1].last


def test_a_long_result_comes_as_its_start_and_a_way_to_read_on(flow, model):
    flow.write("long.txt", "".join(f"line {number}\n" for number in range(5000)))

    def read_on(request):
        hint = request.last.partition("To see them: ")[2].partition("]")[0]
        return plan(json.loads(hint))

    model.queue(plan(read("long.txt")), read_on, "Read.")
    assert flow.run("Read it")["answer"] == "Read."
    first, second = (request.last for request in model.requests[1:])
    shown = int(first.partition("\n[")[0].split()[-1])
    assert "line 4999" in first and f"\nline {shown + 1}\n" in second


def test_old_results_shrink_to_notes(flow, model):
    for number in range(12):
        flow.write(f"part{number}.txt", f"fact{number} " + "filler " * 1200)
    model.queue(*(plan(read(f"part{number}.txt")) for number in range(12)), "Done.")
    assert flow.run("Read all")["answer"] == "Done."
    last = model.requests[-1].text
    assert "fact11" in last and "fact0" not in last and '{"do":"read_on","step":1,"from":0}' in last


LOOK = json.dumps({"steps": [read("code.txt")]})


@pytest.mark.parametrize("reply", [f"First:\n{LOOK}\nThat will do.", f"Now:\n{LOOK[:-1]}", LOOK + LOOK])
def test_a_reply_that_may_or_may_not_be_a_plan_is_asked_for_again(flow, model, reply):
    model.queue(plan(step("toy.echo", value=1)), reply, plan(read("code.txt")), "Looked.")
    run = flow.run("Go")
    assert (run["answer"], len(run["steps"]), len(model.requests)) == ("Looked.", 2, 4)


def write(content):
    return step("file_op.write", path="out.txt", content=content)


@pytest.mark.parametrize(
    ("first", "second", "written"),
    [
        (write('echo "Hello $1"'), write('echo "Hello $$1"'), 'echo "Hello $1"'),
        (write("Found: $1"), write("Found: {{$1}}"), "Found: one"),
    ],
)
def test_a_dollar_number_inside_text_is_never_guessed_at(flow, model, first, second, written):
    model.queue(plan(step("toy.echo", value="one")), plan(first), plan(second), "Saved.")
    assert flow.run("Go", allow=ALLOW)["answer"] == "Saved."
    assert (flow.dir / "out.txt").read_text() == written


def test_a_reference_on_its_own_line_counts_though_that_price_was_read(flow, model):
    flow.write("price.txt", "It costs $2 a month.")
    model.queue(plan(read("price.txt")), plan(step("toy.echo", value="Cheap"), write("# Report\n$2")), "Ok.")
    flow.run("Go", allow=ALLOW)
    assert (flow.dir / "out.txt").read_text() == "# Report\nCheap"


@pytest.mark.parametrize(
    "steps",
    [
        [step("file_op.delete", path="{{item}}", for_each="*.tmp"), step("finish", text="Foreseen.")],
        [step("shell", command="echo 42"), step("finish", text="The count is $1")],
        [step("toy.echo", value=1), step("react", task="Sum up"), step("decline", reason="No mail.")],
    ],
)
def test_the_model_sees_the_results_when_its_last_word_may_be_untrue(flow, model, steps):
    model.on("plan", plan(*steps)).on("agent", "A summary.").on("answer", "Seen.")
    assert flow.run("Go", allow=ALLOW)["answer"] == "Seen."


def test_an_edited_step_voids_the_foreseen_answer(flow, model):
    model.queue(plan(write("x"), step("finish", text="Saved to out.txt.")), "Saved elsewhere.")
    run = post(flow, flow.run("Go"), "approve", input={"op": "write", "path": "other.txt", "content": "x"})
    assert run["answer"] == "Saved elsewhere."


def test_a_change_waits_until_the_model_has_read_the_answer_to_its_question(flow, model):
    deletion = [step("file_op.delete", path="code.txt"), step("finish", text="Deleted.")]
    model.queue(plan(step("ask", question="Delete it?"), *deletion), "Kept.")
    run = post(flow, flow.run("Tidy up", allow=ALLOW), "reply", text="no")
    assert run["answer"] == "Kept." and (flow.dir / "code.txt").exists()


def test_giving_up_names_the_items_that_changed_things(flow, model):
    deletion = step("file_op.delete", path="{{item}}", for_each=["code.txt", "absent.txt"])
    model.queue(plan(deletion), plan(step("decline", reason="One is missing.")))
    done = flow.run("Delete both", allow=ALLOW)["error"].partition("Done by then: ")[2]
    assert done.startswith("delete-1.1") and "code.txt" in done


def test_a_read_waits_for_a_helper_that_was_written_before_it(flow, model):
    first = plan(step("delegate", request="Renew it"), read("out.txt"))
    model.queue(first, plan(write("new"), step("finish", text="Renewed.")), "Read.")
    results = {each["id"]: each["result"] for each in flow.run("Go", allow=ALLOW)["steps"]}
    assert results["read-2"] == "new"


def test_a_retry_reruns_what_failed_in_a_sub_request(flow, model):
    model.queue(plan(read("late.txt")), "It is missing.", "It has come.")
    run = flow.run([{"id": "find", "request": "Read it"}])
    flow.write("late.txt", "at last")
    run = post(flow, run, "retry")
    assert run["answer"] == "It has come." and "at last" in model.requests[-1].last


def test_an_edited_sub_request_begins_without_its_earlier_turns(flow, model):
    model.queue(plan(read("absent.txt")), "It is missing.", plan(read("code.txt")), "It is broken.")
    run = flow.run([{"id": "find", "request": "Read it"}])
    run = post(flow, run, "retry", pipeline={"steps": [{"id": "find", "request": "Read the code"}]})
    assert (run["status"], run["answer"]) == ("succeeded", "It is broken.")
    assert "absent.txt" not in model.requests[-1].text


def test_a_figure_that_moves_is_no_repetition_though_a_time_is(flow, model):
    poll = plan(step("shell", command="echo >>n; echo progress 0.$(wc -l <n)"))
    model.queue(*[poll] * 5, "Done.")
    assert flow.run("Wait", allow=ALLOW)["answer"] == "Done."
    model.queue(*[plan(step("shell", command="echo >>n; echo took 0.$(wc -l <n)s"))] * 4)
    assert "kept repeating" in flow.run("Wait", allow=ALLOW)["error"]


@pytest.mark.parametrize(
    "reply, answer",
    [
        ('{"name": "Ada"}', None),
        ('{"steps": ["boil", "pour"]}', None),
        ('{"steps": [{"title": "Boil"}]}', None),
        (f"Let me look.\n```json\n{LOOK}\n```", "Looked."),
        (f'{{"thought": "Look.", {LOOK[1:]}', "Looked."),
    ],
)
def test_a_later_reply_is_a_plan_if_it_begins_or_ends_as_one(flow, model, reply, answer):
    model.queue(plan(step("toy.echo", value=1)), reply, "Looked.")
    assert flow.run("Go")["answer"] == (answer or reply)


def test_a_reply_that_was_cut_fails_and_is_kept(flow, model):
    model.queue(plan(step("toy.echo", value=1)), Reply("It is half", finish="length"))
    run = flow.run("Go")
    assert run["status"] == "failed" and "token limit" in run["error"]


def test_questions_keep_their_replies_and_the_run_goes_on(flow, model):
    questions = [step("ask", question="Is it red?"), step("ask", question="Is it round?")]
    model.queue(plan(*questions), plan(step("react", task="Name it", rounds=0)), "A brick.")
    run = flow.run("Guess")
    flow.http.post(f"/api/runs/{run['id']}/steps/ask-1/reply", json={"text": "yes"})
    run = post(flow, run, "reply", text="no")
    assert run["answer"] == "A brick." and run["steps"][1]["input"] == {"question": "Is it round?"}
    assert all("Is it red?" in each.text and "Is it round?" in each.text for each in model.requests[1:])


def test_a_rejections_reason_reaches_the_model_and_without_one_ends_the_run(flow, model):
    model.queue(plan(FIX), "Here is the text.", plan(FIX))
    run = post(flow, flow.run("Save it"), "reject", reason="Don't save it, just show me")
    assert (run["status"], run["answer"]) == ("succeeded", "Here is the text.")
    assert "just show me" in model.requests[1].last
    assert post(flow, flow.run("Save it"), "reject")["status"] == "failed" and len(model.requests) == 3


def test_a_follow_up_and_the_workspaces_instructions_reach_every_model(flow, model):
    workspace = str(flow.write("guided/AGENTS.md", "\ufeffWrite like a pirate.\r\n").parent)
    model.queue(plan(step("toy.echo", value="raw finding")), "The first answer.")
    first = flow.run("Look", workspace=workspace)
    model.queue(plan(step("react", task="Translate that", rounds=0)), "La réponse.")
    flow.run("Translate that", workspace=workspace, **{"continue": first["id"]})
    for request in model.requests[2:]:
        assert all(text in request.text for text in ("The first answer.", "raw finding", "like a pirate"))
    assert len(model.requests) == 4


def test_what_is_to_be_remembered_waits_for_approval_and_applies_later(flow, model):
    model.queue(plan(step("remember", text="Keep it under 100 words")), "Noted.")
    run = flow.run("Remember that I like it short", allow=ALLOW)
    assert run["status"] == "waiting" and flow.http.get("/api/preferences").json() == []
    assert post(flow, run, "approve")["answer"] == "Noted."
    model.queue(plan(step("react", task="Write", rounds=0)), "Short.")
    flow.run("Write")
    assert all("under 100 words" in request.text for request in model.requests[2:])
    flow.http.delete(f"/api/preferences/{flow.http.get('/api/preferences').json()[0]['id']}")


def test_sub_requests_run_side_by_side_afresh_and_under_the_runs_approvals(flow, model):
    both = threading.Barrier(2, timeout=60)

    def first_turn(request):
        if request.last.endswith("Do both"):
            return plan(step("delegate", request="Handle {{item}}", for_each=["one", "two"]))
        gate = threading.Event()
        threading.Thread(target=lambda: (both.wait(), gate.set())).start()
        name = request.last.split()[-1]
        return plan(
            gate, step("toy.echo", value=name), step("file_op.write", path=f"{name}.txt", content="$1")
        )

    model.on("plan", first_turn).on(
        "answer", lambda request: f"Did: {request.messages[1]['content'].split()[-1]}"
    )
    run = flow.run("Do both")
    assert sum(bool(each["wait"]) for each in run["steps"]) == 2
    run = post(flow, run, "approve")
    assert (run["answer"], run["usage"]["calls"]) == ("Did: both", 6)
    assert (
        run["steps"][0]["result"] == ["Did: one", "Did: two"] and (flow.dir / "two.txt").read_text() == "two"
    )
    assert sum("Do both" in request.text for request in model.requests) == 2


def test_a_pipeline_can_hand_over_a_request_and_get_a_value(flow, model):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    steps = [
        {"id": "count", "request": "Count them", "schema": schema},
        {"run": "echo {{step:count.result.n}}"},
    ]
    model.queue(plan(read("code.txt")), '```json\n{"n": 3}\n```')
    assert flow.run(steps)["answer"]["stdout"] == "3\n" and len(model.requests) == 2


COUNT = [{"request": "Count them", "schema": {"type": "array", "items": {"type": "integer"}}}]


def test_a_sub_request_is_told_what_does_not_fit_and_answers_again_a_few_times(flow, model):
    model.queue(plan(read("code.txt")), '["many"]', "[3]")
    run = flow.run(COUNT)
    assert (run["answer"], len(run["steps"])) == ([3], 2)
    assert all(text in model.requests[2].last for text in ("broken", '"many" is not of type "integer"'))
    model.queue(plan(read("code.txt")), *['["many"]'] * 4)
    assert 'in 3 tries ([0]: "many" is not' in flow.run(COUNT)["error"]


def test_a_writers_prose_does_not_end_a_sub_request_that_owes_a_value(flow, model):
    model.queue(plan(step("react", task="Count", rounds=0)), "Three.", "[3]")
    assert flow.run(COUNT)["answer"] == [3]


def test_cancelling_ends_a_sub_request(flow, model):
    model.queue(plan(step("delegate", request="Wait")), plan(step("toy.hold", path="never")))
    run = flow.run("Go", wait=0)
    eventually(
        lambda: (
            [each["status"] for each in flow.http.get(f"/api/runs/{run['id']}").json()["steps"]]
            == ["running"] * 2
        )
    )
    assert [each["status"] for each in post(flow, run, "cancel")["steps"]] == ["cancelled"] * 2


def test_a_turn_resumes_after_a_crash_and_repeats_no_change(project):
    from tests.scripted_model import ScriptedModel

    with ScriptedModel() as model:
        project.up(["file_op"], model=model, observers=False)
        add = [step("file_op.append", path="log", content=text) for text in "ab"]
        model.queue(plan(add[0]), plan(read("log"), threading.Event()), plan(read("log"), add[1]), "Done.")
        run = project.run("Go", wait=0, allow=ALLOW)
        eventually(lambda: len(project.http.get(f"/api/runs/{run['id']}").json()["steps"]) == 2)
        project.kill("router")
        run = project.settle(run["id"])
    assert (run["answer"], len(run["steps"]), (project.dir / "log").read_text()) == ("Done.", 3, "ab")


def test_retry_goes_on_from_the_last_turn_alone(flow, model):
    model.queue(
        plan(step("shell", command="echo x >> once; false")), plan(CHECK | {"replaces": 1}), "It fails."
    )
    run = flow.run("Check", allow=ALLOW)
    flow.write("code.txt", "fixed")
    model.queue("It passes.")
    assert post(flow, run, "retry")["status"] == "succeeded" and (flow.dir / "once").read_text() == "x\n"
