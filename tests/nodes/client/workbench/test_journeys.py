"""What people do in the workbench, in Chromium, against a real dataflow."""

import json
import re
import threading

from tests.nodes.client.workbench.pages import (
    ask,
    click,
    excuse,
    expect,
    expect_status,
    hold_until,
    node,
    toasted,
)
from tests.project import eventually
from tests.scripted_model import Reply, direct, plan, step


def test_ask_approve_and_read_the_answer_as_it_streams(page, project, model):
    notes, rest = project.write("notes.md", "old line\n"), threading.Event()
    write = step("file_op.write", path="notes.md", content="new line\n")
    model.on("plan", plan(step("file_op.read", path="notes.md"), write), direct("You are welcome."))
    model.on("answer", Reply(["The notes are **updated** and ", rest, "saved."]))

    ask(page, "Update the notes")
    expect(page.locator(".diff .removed")).to_have_text("-old line")
    expect(page.locator(".diff .added")).to_have_text("+new line")
    assert notes.read_text() == "old line\n"
    expect(page.locator(".turns strong")).to_have_text(["read-1", "write-2"])
    click(page, "Approve")
    expect(page.locator(".answer strong")).to_have_text("updated")
    expect_status(page, "Running")
    rest.set()
    expect_status(page, "Succeeded")
    expect(page.locator(".markdown")).to_have_text("The notes are updated and saved.")
    assert notes.read_text() == "new line\n"

    click(page, "Feedback…")
    page.keyboard.type("Answer briefly\n")
    toasted(page, "Saved")
    page.get_by_label("Follow up").fill("Thanks")
    click(page, "Send")
    answers = ["The notes are updated and saved.", "You are welcome."]
    expect(page.locator(".markdown")).to_have_text(answers)
    page.reload()
    expect(page.locator(".markdown")).to_have_text(answers)
    expect(page.locator(".request")).to_have_text(["Update the notes", "Thanks"])
    assert all(text in model.calls("plan")[-1].text for text in ("Update the notes", "Answer briefly"))

    page.get_by_role("link", name="Open the run").first.click()
    page.get_by_role("tab", name="Model calls").click()
    page.locator(".calls summary", has_text="answer").click()
    for said in ("Update the notes", "The notes are **updated** and saved."):
        expect(page.locator(".calls details[open]")).to_contain_text(said)


def test_edit_run_fail_and_retry(page, project):
    source = (
        "# ships it\nsteps:\n  - id: build\n    run: echo once >> built\n  - id: ship\n    run: cat permit\n"
    )
    click(page, "Pipelines", "link")
    click(page, "New pipeline", "link")
    editor = page.get_by_label("Pipeline source")
    editor.fill(source + "    after: [biuld]\n")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'build'?")
    expect(page.locator(".lines .bad")).to_have_text("after: [biuld]")
    editor.fill(source + "    after: [build]\n")
    page.reload()
    expect(page.locator(".node strong")).to_have_text(["build", "ship"])
    page.get_by_label("File name").fill("ship")
    page.keyboard.press("Control+s")
    toasted(page, "Saved ship.yaml.")

    click(page, "Run")
    expect_status(page, "Failed")
    page.get_by_role("alert").get_by_role("button", name="ship").click()
    expect(page.get_by_label("Output")).to_contain_text("No such file")
    click(page, "Retry from this step")
    expect(node(page, "ship")).to_contain_text("×2")
    expect(page.locator(".step summary")).to_contain_text("Attempt 1: exit code 1")

    click(page, "Edit and retry", "link")
    expect(editor).to_have_value(re.compile("^# ships it"))
    editor.fill(editor.input_value().replace("cat permit", "echo shipped"))
    click(page, "Save")
    eventually(lambda: "echo shipped" in (project.dir / "ship.yaml").read_text())
    click(page, "Retry with these edits")
    expect_status(page, "Succeeded")
    expect(page.locator(".answer")).to_contain_text("shipped")
    assert (project.dir / "built").read_text() == "once\n"


def test_a_reload_and_a_dropped_connection_lose_and_double_nothing(page, project, model):
    script = f"echo one; {hold_until('two')}; echo two; {hold_until('three')}; echo three"
    second, third = threading.Event(), threading.Event()
    model.on("plan", plan(step("shell", command=script)))
    model.on("answer", Reply(["First part, ", second, "second part, ", third, "third part."]))
    run = project.run("Count to three", wait=0, allow=["execute"])

    def drop_while(happen):
        # Watched from before the kill, since the notice goes again as soon as the node is back.
        page.evaluate("""() => {
            window.dropped = false;
            const look = () => (dropped ||= document.querySelector(".offline") !== null);
            new MutationObserver(look).observe(document.body, {childList: true, subtree: true});
        }""")
        project.kill("client")
        eventually(lambda: page.evaluate("dropped"))
        happen()
        expect(page.locator(".offline")).not_to_be_attached()

    page.goto(f"/#/runs/{run['id']}")
    page.locator(".node").click()
    output, answer = page.get_by_label("Output"), page.locator(".markdown")
    expect(output).to_have_text("one")
    page.reload()
    expect(output).to_have_text("one")
    drop_while(lambda: project.write("two", ""))
    expect(output).to_have_text("one two")
    project.write("three", "")
    expect(answer).to_have_text("First part,")
    drop_while(second.set)
    expect(answer).to_have_text("First part, second part,")
    page.reload()
    expect(answer).to_have_text("First part, second part,")
    third.set()
    expect_status(page, "Succeeded")
    expect(answer).to_have_text("First part, second part, third part.")
    expect(output).to_have_text("one two three")
    excuse(page, "net::ERR_")


def test_the_inbox_answers_edits_and_rejects_and_keeps_half_typed_text(page, project):
    gated = {"run": "echo as written", "approve": True}
    asking = project.run([{"id": "title", "question": "Which title?"}])
    click(page, "Inbox 1", "link")
    page.get_by_label("Your reply").fill("Half typed")
    edited, rejected = project.run([{"id": "edit-me", **gated}]), project.run([{"id": "refuse-me", **gated}])
    expect(page.locator(".wait")).to_have_count(3)
    page.keyboard.type(", then finished\n")

    card = page.locator(".wait", has_text="edit-me")
    expect(card.locator("pre")).to_have_text("echo as written")
    click(card, "Edit…")
    card.get_by_label("command").fill("echo edited")
    click(card, "Approve as edited")
    click(page.locator(".wait", has_text="refuse-me"), "Reject…")
    page.keyboard.type("Not today\n")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert project.settle(asking["id"])["answer"] == "Half typed, then finished"
    assert project.settle(edited["id"])["answer"]["stdout"] == "edited\n"
    assert "Not today" in project.settle(rejected["id"])["error"]


def test_a_sentence_gives_a_recommendation_and_a_pipeline_and_runs_nothing(page, project, model):
    model.on("plan", plan(step("shell", command="touch planned")))
    page.get_by_label("Request").fill("Make a file")
    click(page, "Preview plan and mode")
    expect(page.locator(".advice")).to_contain_text(re.compile(r"Recommended mode: (agent|pipeline)\w+"))
    expect(page.locator(".node")).to_contain_text("execute")
    click(page, "Pipelines", "link")
    page.get_by_label("Describe a pipeline").fill("Make a file")
    click(page, "Generate")
    expect(page.get_by_label("Pipeline source")).to_have_value(re.compile("touch planned"))
    expect(page.get_by_text("Valid: 1 step.")).to_be_visible()
    assert not (project.dir / "planned").exists()


def test_the_timeline_marks_the_critical_path_and_a_run_can_be_cancelled(page, project):
    steps = [{"id": "first", "run": "true"}, {"id": "quick", "run": "true", "after": ["first"]}]
    run = project.run([*steps, {"id": "slow", "run": hold_until("never"), "after": ["first"]}], wait=0)
    page.goto(f"/#/runs/{run['id']}")
    expect(node(page, "quick").get_by_label("succeeded")).to_be_visible()
    click(page, "Cancel run")
    expect_status(page, "Cancelled")
    page.get_by_role("tab", name="Graph").focus()
    for key in ("ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".lane:has(.critical) .name")).to_have_text(["first", "slow"])
    for key in ("Tab", "End", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_label("Step slow")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator(".lane", has_text="slow")).to_be_focused()


def test_repair_rounds_and_shared_state_are_shown(page, project, model):
    entry = json.dumps({"kind": "decision", "text": "Use a marker file"})
    model.on("patch", plan(step("shell", command="touch marker")))
    steps = [{"id": "need", "run": f"cat marker && echo '{entry}' > $SWITCHBOARD_OUTBOX"}]
    page.goto(f"/#/runs/{project.run(steps, mode='agent', allow=['execute'])['id']}?tab=rounds")
    expect(page.locator(".entries strong").last).to_have_text("Patch")
    page.get_by_role("tab", name="Shared state").click()
    expect(page.locator(".entries")).to_contain_text("Use a marker file")


def test_try_an_agent_and_manage_preferences(page, project):
    project.write("hello.txt", "hello from a file")
    click(page, "Agents", "link")
    page.get_by_role("button", name=re.compile("^file_op Ready")).click()
    click(page, "read", "tab")
    page.get_by_label("path").fill("hello.txt")
    click(page, "Try it")
    expect(page.locator(".agent pre")).to_have_text("hello from a file")

    def stated():
        return [each["text"] for each in project.http.get("/api/preferences").json()]

    page.get_by_label("Preference", exact=True).fill("Prefer tables")
    click(page, "Add")
    eventually(lambda: "Prefer tables" in stated())
    click(page, 'Forget "Prefer tables"')
    eventually(lambda: "Prefer tables" not in stated())


def test_history_is_searched_filtered_and_exported(page, project):
    good, bad = "needle good", "needle bad"
    for name, command in [(good, "true"), (bad, "false"), ("hay", "false")]:
        project.run({"name": name, "steps": [{"id": "a", "run": command}]})
    click(page, "History", "link")
    page.get_by_label("Search runs").fill("needle")
    expect(page.locator(".run-row strong")).to_have_text([bad, good])
    page.get_by_label("Status").select_option("failed")
    page.reload()
    expect(page.locator(".run-row strong")).to_have_text([bad])
    with page.expect_download() as download:
        click(page, "Export as JSON")
    assert [run["title"] for run in json.loads(download.value.path().read_text())] == [bad]
    click(page, "Insights", "link")
    expect(page.get_by_role("rowheader", name="shell")).to_be_visible()
    expect(page.locator(".day")).to_have_count(7)


def test_a_notification_says_that_a_run_waits_or_ends(page, project):
    # Headless Chromium shows none, so this records what the page asks it to show.
    page.add_init_script("""window.shown = [];
        window.Notification = class { static permission = "granted";
            constructor(title, {body}) { if (body === "Deploy") shown.push(`${title}: ${body}`); } };""")
    page.goto("about:blank")  # or the first load's stream could pass for the second's
    with page.expect_response("**/api/events"):
        page.goto("/")
    project.run({"name": "Deploy", "steps": [{"id": "go", "run": "true"}]}, plan_only=True)
    run = project.run({"name": "Deploy", "steps": [{"id": "go", "run": "true", "approve": True}]})
    eventually(lambda: page.evaluate("shown") == ["A run is waiting for you: Deploy"])
    project.http.post(f"/api/runs/{run['id']}/approve")
    eventually(lambda: page.evaluate("shown")[1:] == ["Run succeeded: Deploy"])


def test_more_tabs_than_the_browser_has_connections_all_stay_live(page, project):
    tabs = [page.context.new_page() for _ in range(6)]
    for tab in tabs:
        tab.goto("/#/inbox")
    page.close()  # the one that listened for the others
    project.run([{"id": "ask", "question": "Still there?"}])
    for tab in tabs:
        expect(tab.get_by_text("Still there?")).to_be_visible()


def test_a_sub_pipeline_is_drawn_and_a_fork_goes_on_with_another_input(page, project):
    project.write("inner.yaml", "steps:\n  - {id: deep, run: echo inside}\n")
    run = project.run(
        [{"id": "outer", "pipeline": "inner.yaml"}, {"id": "say", "run": "echo first", "after": ["outer"]}]
    )
    page.goto(f"/#/runs/{run['id']}?step=outer")
    node(page, "deep").click()
    expect(page.get_by_label("Output")).to_have_text("inside")
    node(page, "say").click()
    click(page, "Fork…")
    page.get_by_label("command").fill("echo second")
    click(page, "Fork")
    expect(page.locator(".answer")).to_contain_text("second")
    expect(node(page, "outer")).to_contain_text("inherited")
    click(page, "Forked from an earlier run", "link")
    expect(page.locator(".answer")).to_contain_text("first")


def test_a_fork_starts_from_an_item_inside_a_sub_pipeline(page, project):
    project.write("each.yaml", "steps:\n  - id: say\n    for_each: [a, b]\n    run: echo {{item}} >> said\n")
    run = project.run([{"id": "outer", "pipeline": "each.yaml"}])
    [item] = [each["id"] for each in run["steps"] if each["item"] == "b"]
    page.goto(f"/#/runs/{run['id']}?step={item}")
    click(page, "Fork…")
    expect(page.get_by_label("command")).to_have_value("echo b >> said")
    page.get_by_label("command").fill("echo c >> said")
    click(page, "Fork")
    expect(page.get_by_role("link", name="Forked from an earlier run")).to_be_visible()
    expect_status(page, "Succeeded")
    assert sorted((project.dir / "said").read_text().split()) == ["a", "b", "c"]


def test_a_crash_shows_its_traceback_and_a_fork_from_its_tool_call_offers_no_edit(page, project):
    project.write("sized.txt", "")
    run = project.run([{"id": "size", "agent": "form", "input": {"op": "size", "path": "sized.txt"}}])
    page.goto(f"/#/runs/{run['id']}?step=size")
    expect(page.get_by_label("Traceback")).to_contain_text("return 1 / len(")
    project.write("sized.txt", "four")
    page.locator(".step .step-row").click()
    click(page, "Fork…")
    expect(page.get_by_text("A new run goes on")).to_be_visible()
    expect(page.locator(".step textarea")).to_have_count(0)
    click(page, "Fork")
    expect(page.locator(".answer")).to_contain_text("0.25")


def test_a_held_schedule_is_read_and_released(page, project, model):
    source = "name: nightly\nschedule: '0 3 29 2 *'\nsteps: [{run: echo by a model}]\n"
    model.on("plan", plan(step("file_op.write", path="nightly.yaml", content=source))).on("answer", "Done.")
    project.run("Schedule it", allow=["write"])
    click(page, "Pipelines", "link")
    trigger = page.locator(".trigger", has_text="nightly")
    click(trigger, "Review and release…")
    expect(trigger.locator("pre")).to_have_text(source)
    other = source.replace("by a model", "something else")
    model.on("plan", plan(step("file_op.write", path="nightly.yaml", content=other)))
    project.run("Change it", allow=["write"])
    expect(trigger.locator("pre")).to_have_text(other)
    expect(trigger).to_contain_text("has changed since it was first shown")
    click(trigger, "Release")
    expect(trigger).to_contain_text("Feb 29")
    assert [each["held"] for each in project.http.get("/api/triggers").json()] == [None]
    (project.dir / "nightly.yaml").unlink()


def test_an_attached_picture_is_shown_reaches_its_plan_and_can_be_downloaded(page, project, model):
    picture = project.write("shot.png", page.screenshot())
    model.on("plan", plan(step("file_op.write", path="kept.png", content="{{param:attachment_1}}")))
    page.get_by_label("Request").fill("Keep this picture")
    with page.expect_file_chooser() as chooser:
        click(page, "Attach files")
    chooser.value.set_files(picture)
    expect(page.locator(".attached .chip")).to_have_text(picture.name)
    click(page, "Preview plan and mode")
    click(page, "Run this plan")
    expect(page.locator(".exchange > .files img")).to_have_js_property("naturalWidth", 1280)
    click(page, "Approve")
    expect_status(page, "Succeeded")
    assert (project.dir / "kept.png").read_bytes() == picture.read_bytes()
    with page.expect_download() as download:
        page.locator(".exchange > .files button").click()
    assert download.value.path().read_bytes() == picture.read_bytes()
