"""What a page shows is what happens, once."""

import re
import subprocess

from tests.nodes.client.workbench.pages import click, excuse, expect, expect_status, hold_until, toasted
from tests.project import SWITCHBOARD, eventually
from tests.scripted_model import plan, step

MIXED = "one\r\ntwo\nthree\r\n"


def writing(project, path, content):
    write = {"op": "write", "path": path, "content": content}
    return project.run([{"id": "save", "agent": "file_op", "input": write, "approve": True}])


def status(project, run):
    return project.http.get(f"/api/runs/{run['id']}").json()["status"]


def rest_on(page, button):
    button.hover()
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_diff_follows_its_file_and_a_stale_approval_is_refused(page, project):
    shared = project.write("shared.txt", "base\n")
    writing(project, "shared.txt", "base\nfirst\n")
    second = writing(project, "shared.txt", "base\nsecond\n")
    page.goto("/#/inbox")
    card = page.locator(".wait", has_text="+second")
    expect(card).to_be_visible()
    click(page.locator(".wait").first, "Approve")
    expect(card.locator(".removed")).to_have_text("-first")
    expect(card).to_contain_text("has changed")

    def change_the_file_first(route):
        shared.write_text("base\nfirst\nby hand\n")
        route.continue_()

    page.route("**/approve", change_the_file_first, times=1)
    click(card, "Approve")
    toasted(page, "Not approved")
    expect(card.locator(".removed")).to_have_text(["-first", "-by hand"])
    assert status(project, second) == "waiting" and "by hand" in shared.read_text()
    excuse(page, "409")


def test_no_card_moves_under_the_pointer(page, project):
    gated = {"approve": True, "run": "true"}
    older = project.run(
        [{"id": "hold", "run": hold_until("go")}, {"id": "remove", "after": ["hold"], **gated}], wait=0
    )
    leaving, meant = (project.run([{"id": id, **gated}]) for id in ("leaving", "meant"))
    page.goto("/#/inbox")
    expect(page.get_by_role("button", name="Approve", exact=True)).to_have_count(2)
    approve = page.locator(".wait", has_text="meant").get_by_role("button", name="Approve", exact=True)
    pointer, before = rest_on(page, approve), approve.bounding_box()

    project.write("go", "")
    expect(page.locator(".wait", has_text="remove")).to_contain_text("Approve")
    project.http.post(f"/api/runs/{leaving['id']}/cancel")
    expect(page.locator(".gone")).to_be_visible()
    assert approve.bounding_box() == before
    page.mouse.click(*pointer)
    eventually(lambda: status(project, meant) == "succeeded")
    assert status(project, older) == "waiting"
    page.mouse.move(0, 0)
    expect(page.locator(".slot")).to_have_count(1)


def test_the_second_half_of_a_double_click_does_nothing(page, project, model):
    model.on(
        "plan",
        plan(step("file_op.write", path="first", content="")),
        plan(step("file_op.mkdir", path="second")),
    )
    project.run("One change")
    run = project.run("Another change")
    for text in ("One", "Two"):
        project.http.post("/api/preferences", json={"agent": "router", "text": text})
    changes = []
    page.on("request", lambda sent: "idempotency-key" in sent.headers and changes.append(sent.url))

    def click_in_two_halves(first, second):
        first.click()
        second.hover()
        expect(second).to_be_enabled()
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)

    page.goto("/#/inbox")
    allow = page.get_by_role("button", name="Approve and allow")
    expect(allow).to_have_count(2)
    click_in_two_halves(allow.first, allow.last)
    page.goto("/#/agents")
    expect(page.locator(".agent h2")).to_be_visible()  # it moves the preferences down
    click_in_two_halves(*(page.get_by_role("button", name=f'Forget "{text}"') for text in ("One", "Two")))
    expect(page.locator(".preference .plain")).to_have_text(["Two"])
    assert len(changes) == 2 and status(project, run) == "waiting"


def test_an_edit_is_text_has_its_own_diff_and_is_written_as_typed(page, project, model):
    project.write("source.txt", "First line\r\nSecond line\r\n")
    other = project.write("other.txt", "First line\n")
    read, write = step("file_op.read", path="source.txt"), step("file_op.write", path="a.txt", content="$1")
    model.on("plan", plan(read, write)).on("answer", "Saved.")
    page.goto(f"/#/runs/{project.run('Copy it')['id']}")
    click(page, "Edit…")
    content = page.get_by_label("content")
    expect(content).to_have_value("First line\nSecond line\n")
    content.fill("First line\n{{ item.name }}\n")
    page.get_by_label("path").fill("other.txt")
    expect(page.locator(".diff-file h3")).to_have_text("other.txt")
    expect(page.locator(".diff .added").last).to_contain_text("+{{ item.name }}")
    expect(page.locator(".wait > header")).to_contain_text("edited")
    click(page, "Approve as edited")
    expect_status(page, "Succeeded")
    assert other.read_text() == "First line\n{{ item.name }}\n" and not (project.dir / "a.txt").exists()
    page.locator(".node").last.click()
    expect(page.locator(".step")).to_contain_text("The model, then edited")


def test_an_edit_keeps_each_lines_end_and_the_diff_names_them(page, project):
    file = project.write("mixed.txt", "one\r\ntwo\r\nthree\r\n")
    page.goto(f"/#/runs/{writing(project, file.name, MIXED)['id']}")
    expect(page.locator(".diff .removed, .diff .added")).to_have_text(["-twoCRLF", "+twoLF"])
    click(page, "Edit…")
    page.get_by_label("content").fill("zero\none\ntwo\nhalf\nthree\nfour\n")
    click(page, "Approve as edited")
    expect_status(page, "Succeeded")
    assert file.read_bytes() == b"zero\r\none\r\ntwo\nhalf\nthree\r\nfour\r\n"


def test_a_plan_keeps_its_workspace_and_attachments_wherever_it_is_run_from(page, project, model):
    inner = project.write("inner/other.txt", "").parent
    attached = project.http.post("/api/files", params={"name": "brief.txt"}, content=b"brief").json()
    model.on("plan", plan(step("file_op.write", path="placed.txt", content="{{param:attachment_1}}")))
    preview = project.run("Place it", workspace="inner", attachments=[attached], plan_only=True)
    page.goto(f"/#/runs/{preview['id']}")
    click(page, "Run this plan")
    expect(page.locator(".exchange > .files")).to_contain_text("brief.txt")
    click(page, "Stop")
    expect_status(page, "Cancelled")

    page.goto(f"/#/runs/{preview['id']}")
    click(page, "Open as pipeline", "link")
    for shown in (str(inner), "brief.txt", "run without approval: write-1"):
        expect(page.locator("main")).to_contain_text(shown)
    click(page, "Run")
    expect_status(page, "Succeeded")
    assert (inner / "placed.txt").read_text() == "brief" and not (project.dir / "placed.txt").exists()


def test_edit_and_retry_opens_no_other_file_of_the_same_name(page, project):
    for folder in (".", "below"):
        file = project.write(f"{folder}/twin.yaml", f"# A remark\nsteps: [{{run: exit 1 in {folder}}}]\n")
        command = [SWITCHBOARD, "run", file.name]
        subprocess.run(command, cwd=file.parent, env=project.env, capture_output=True, check=False)
        page.goto(f"/#/runs/{project.http.get('/api/runs').json()[0]['id']}")
        click(page, "Edit and retry", "link")
        expect(page.get_by_label("Pipeline source")).to_have_value(re.compile(re.escape(f"in {folder}")))
        expect(page.get_by_label("File name")).to_have_value(file.name if folder == "." else "")


def test_a_reply_outlasts_leaving_the_page_and_is_no_markdown_as_an_answer(page, project):
    text = "# __init__ costs 2 *3* 4"
    run = project.run([{"id": "name", "question": "Which?"}])
    page.goto("/#/inbox")
    page.get_by_label("Your reply").fill(text)
    page.goto(f"/#/runs/{run['id']}")
    expect(page.get_by_role("button", name="Cancel run")).to_be_visible()
    click(page, "Reply")
    expect(page.locator(".answer pre")).to_have_text(text)


def test_an_answer_says_when_it_is_inexact_or_left_from_an_earlier_try(page, project):
    run = project.run([{"id": "once", "run": r"mkdir only-once && printf '\377'"}])
    page.goto(f"/#/runs/{run['id']}?step=once")
    expect(page.locator(".answer .notice")).to_contain_text("not UTF-8")
    click(page, "Retry from this step")
    expect(page.locator(".answer h2")).to_have_text("The answer from before the retry")


def test_a_diff_shows_each_file_and_its_changed_line_ends(page):
    diff = (
        "Renames a to b.\n"
        "--- a/one.sql\n+++ b/one.sql\n@@ -1,2 +1,2 @@\n--- a remark\n+++ a sum\n-same\r\n+same\n"
        "--- a/cut.txt\n+++ b/cut.txt\n@@ -1,90 +1,90 @@\n kept\nThe diff has no room for more.\n"
        "--- /dev/null\n+++ b/two.txt\n@@ -0,0 +1 @@\n+new\n\\ No newline at end of file\n"
    )
    page.evaluate(
        """async (diff) => {
            const [{render}, {diffView}] = await Promise.all(
                ["core/dom", "parts/diff"].map((name) => import(`/static/${name}.js`)));
            render(document.getElementById("toasts"), diffView({diff}));
        }""",
        diff,
    )
    expect(page.locator(".diff-file h3")).to_have_text(["one.sql", "cut.txt", "two.txt"])
    expect(page.locator(".diff .removed")).to_have_text(["--- a remarkLF", "-sameCRLF"])
    expect(page.locator(".diff-file").first).to_have_text("Renames a to b.")
    expect(page.locator(".diff-file").last).to_contain_text("No newline")


def test_run_after_a_preview_runs_that_plan_once_though_its_reply_is_lost(page, project, model):
    model.on("plan", plan(step("shell", command="echo once >> ran")), plan(step("shell", command="false")))
    page.get_by_label("Request").fill("Note it once")
    page.get_by_label("Approvals").select_option("write,execute")
    click(page, "Preview plan and mode")
    expect(page.get_by_role("button", name="Run this plan")).to_be_visible()  # the preview's call is over
    page.route("**/api/runs", lambda route: (route.fetch(), route.abort()), times=1)
    click(page, "Run this plan")
    toasted(page, "does not answer")
    click(page, "Run this plan")
    expect_status(page, "Succeeded")
    assert (project.dir / "ran").read_text() == "once\n" and len(model.requests) == 1
    page.goto("/#/history?q=note+once")
    expect(page.locator(".run-row .status")).to_have_class([re.compile("succeeded"), re.compile("preview")])
    excuse(page, "net::ERR_")


def test_the_parameters_in_the_form_are_the_ones_that_run(page, project):
    source = "params: {who: nobody}\nsteps:\n  - run: echo {{params.who}}; false\n"
    page.goto("/#/editor")
    editor, who = page.get_by_label("Pipeline source"), page.get_by_label("who", exact=True)
    editor.fill(source)
    who.fill("Ada")
    editor.fill(source + '"')
    expect(page.get_by_text("The last valid version")).to_be_visible()
    editor.fill(source)
    expect(page.get_by_text("Valid: 1 step.")).to_be_visible()
    expect(who).to_have_value("Ada")
    click(page, "Run")
    click(page, "Edit and retry", "link")
    expect(who).to_have_attribute("placeholder", "Ada")
    editor.fill(source.replace("; false", ""))
    click(page, "Retry with these edits")
    expect(page.locator(".answer")).to_contain_text("Ada")


def test_the_editor_opens_the_file_and_sets_an_outdated_draft_aside(page, project):
    file = project.write("kept.yaml", "steps:\n  - run: exit 1\n")
    editor = page.get_by_label("Pipeline source")
    page.goto("/#/editor?file=kept.yaml")
    editor.fill("steps:\n  - run: exit 2\n")
    click(page, "Run")
    click(page, "Edit and retry", "link")
    expect(editor).to_have_value(re.compile("exit 2"))
    editor.fill("steps:\n  - run: echo mended\n")
    click(page, "Save")
    toasted(page, "Saved")
    page.goto("/#/editor?file=kept.yaml")
    expect(editor).to_have_value(re.compile("mended"))

    editor.fill("steps:\n  - run: echo draft\n")
    expect(page.locator(".page-head")).to_contain_text("Not saved")
    file.write_text("steps:\n  - run: echo from disk\n")
    page.reload()
    expect(editor).to_have_value(re.compile("from disk"))
    expect(page.get_by_role("button", name="Discard the draft")).to_be_visible()
    expect(editor).not_to_be_editable()
    expect(page.get_by_role("button", name="Save")).to_be_disabled()
    click(page, "Run")
    expect(page.locator(".answer")).to_contain_text("from disk")
    page.go_back()
    click(page, "Open the draft")
    expect(editor).to_have_value(re.compile("echo draft"))
    click(page, "Discard the draft")
    expect(editor).to_have_value(re.compile("from disk"))


def test_an_agents_form_sends_exact_values_and_follows_its_run(page, project):
    page.goto("/#/agents?agent=form")
    page.get_by_label("note").fill("{{ item.name }}")
    page.get_by_label("serial").fill("1234567890123456789")
    page.get_by_label("colour").select_option(label="green")
    click(page, "Try it")
    expect(page.locator(".agent pre")).to_have_text(
        "['', '{{ item.name }}', 1234567890123456789, 'green', 2]"
    )
    page.get_by_label("level").select_option(label="0")
    click(page, "Try it")
    expect(page.locator(".agent pre")).to_contain_text("'green', 0]")
    click(page, "Open the run", "link")
    page.locator(".node").click()
    expect(page.locator(".step pre").get_by_text("1234567890123456789", exact=True)).to_be_visible()

    page.goto("/#/agents?agent=shell")
    page.get_by_label("command").first.fill(f"echo begun; {hold_until('never')}")
    click(page, "Try it")
    expect(page.get_by_label("Output")).to_have_text("begun")
    click(page, "Cancel")
    expect(page.locator(".agent .state")).to_have_text("Cancelled")


def test_a_rating_is_still_shown_after_a_reload(page, project):
    page.goto(f"/#/runs/{project.run([{'run': 'echo hi'}])['id']}")
    good = page.get_by_role("button", name="Good answer")
    good.click()
    expect(good).to_have_attribute("aria-pressed", "true")
    page.reload()
    expect(good).to_have_attribute("aria-pressed", "true")


def test_a_runs_changes_are_one_diff_and_undo_leaves_what_has_changed_since(page, project, model):
    mended, touched = (project.write(name, "before\n") for name in ("mended.txt", "touched.txt"))
    writes = (step("file_op.write", path=file.name, content="after\n") for file in (mended, touched))
    model.on("plan", plan(*writes)).on("answer", "Done.")
    page.goto(f"/#/chat/{project.run('Change both', allow=['write'])['id']}")
    click(page, "Review its changes", "link")
    expect(page.locator(".diff-file h3")).to_have_text(["mended.txt", "touched.txt"])
    expect(page.get_by_role("button", name="Undo 2 changes")).to_be_visible()
    touched.write_text("by hand\n")
    page.reload()
    expect(page.locator(".changes .notice")).to_contain_text("touched.txt")
    click(page, "Undo 1 change")
    expect(page.locator(".changes")).to_contain_text("1 change undone")
    assert (mended.read_text(), touched.read_text()) == ("before\n", "by hand\n")


def test_a_commands_diff_is_approved_as_shown_made_anew_when_stale_and_undone(page, project, model):
    notes, old = project.write("copy/notes.txt", "one\n"), project.write("copy/old.txt", "kept\n")
    command = "od -An -N8 -tx8 /dev/urandom | tr -d ' ' >> notes.txt; mv old.txt new.txt"
    model.on("plan", plan(step("shell", command=command))).on("answer", "Done.")
    page.goto(f"/#/chat/{project.run('Tidy up', workspace='copy')['id']}")
    card = page.locator(".wait")
    for shown in ("Renames old.txt to new.txt", "/dev/urandom"):
        expect(card).to_contain_text(shown)
    assert notes.read_text() == "one\n" and old.exists()
    expect(page.get_by_role("link", name="Review its changes")).not_to_be_attached()

    notes.write_text("by hand\n")
    click(card, "Approve")
    expect(card).to_contain_text("by hand")
    added = card.locator(".added").text_content()
    click(card, "Approve")
    expect_status(page, "Succeeded")
    assert notes.read_text() == f"by hand\n{added[1:]}" and not old.exists()

    click(page, "Review its changes", "link")
    click(page, "Undo 3 changes")
    expect(page.locator(".changes")).to_contain_text("3 changes undone")
    assert (notes.read_text(), old.read_text()) == ("by hand\n", "kept\n")


def test_an_edit_whose_preview_fails_cannot_be_approved(page, project):
    page.goto(f"/#/runs/{writing(project, 'unseen.txt', 'text')['id']}")
    click(page, "Edit…")
    approve = page.get_by_role("button", name="Approve as edited")
    page.get_by_label("path").fill("../elsewhere.txt")
    expect(page.locator(".wait").get_by_role("alert")).to_contain_text("preview failed")
    expect(approve).to_be_disabled()
    page.get_by_label("path").fill("seen.txt")
    expect(page.locator(".diff-file h3")).to_contain_text("seen.txt")
    expect(approve).to_be_enabled()
    excuse(page, "502")


def test_edit_and_retry_runs_every_item_of_an_edited_step(page, project):
    each = {"for_each": ["a", "b"], "run": "echo old > item-{{item}}; test {{item}} = a"}
    page.goto(f"/#/editor?retry={project.run([each])['id']}")
    page.get_by_label("Pipeline source").fill("steps:\n- for_each: [a, b]\n  run: echo new > item-{{item}}\n")
    click(page, "Retry with these edits")
    expect_status(page, "Succeeded")
    assert [(project.dir / f"item-{item}").read_text() for item in "ab"] == ["new\n", "new\n"]


def test_a_parameter_in_doubt_is_asked_for_in_a_toast_that_stays_on_its_page(page, project):
    source = "params: {to: prod}\nsteps:\n- run: echo {{params.to}}\n"
    run = project.run({"params": {"to": "dev"}, "steps": [{"run": "false"}]}, params={"to": "staging"})
    page.goto(f"/#/editor?retry={run['id']}")
    page.get_by_label("Pipeline source").fill(source)
    click(page, "Retry with these edits")
    assert "--set" not in toasted(page, "the file now says prod")
    page.goto("/#/history")
    expect(page.get_by_label("Search runs")).to_be_visible()
    assert page.locator(".toast").count() == 0  # now, and not once its time is up
    excuse(page, "422")


def test_a_card_says_why_it_asks_and_which_task_its_step_serves(page, project, model):
    model.on("plan", plan(step("file_op.write", path="minutes.txt", content="")))
    called = {"id": "called", "agent": "form", "input": {"op": "keep", "task": "Keep the {{params.what}}"}}
    asked = {"id": "asked", "request": "Tidy the {{params.what}}", "after": []}
    project.run({"params": {"what": "minutes"}, "steps": [called, asked]})
    page.goto("/#/inbox")
    for task in ("called: keep · Keep the minutes", "asked: Tidy the minutes"):
        expect(page.locator(".wait", has_text=task)).to_contain_text("A model chose this step")


def test_a_reply_that_comes_late_leaves_no_outdated_status(page, project):
    run = project.run([{"run": hold_until("never")}], wait=0)
    held = []
    page.route("**/cancel", lambda route: held.append(route))
    page.goto(f"/#/runs/{run['id']}")
    click(page, "Cancel run")
    [route] = eventually(lambda: page.title() and held)  # a handler runs only during a call to the page
    route.fetch()
    expect_status(page, "Cancelled")
    with page.expect_response(f"**/api/runs/{run['id']}"):
        route.fulfill(json=run)
    expect_status(page, "Cancelled")
