"""What a person types into a card is in the model's next prompt, and the run ends as they wanted."""

from tests.nodes.client.workbench.pages import ask, click, excuse, expect, expect_status
from tests.scripted_model import plan, step


def test_a_rejections_reason_leads_to_another_change(page, project, model):
    model.on("plan", plan(step("file_op.write", path="wrong.md", content="Hello\n")))
    model.on("answer", plan(step("file_op.write", path="right.md", content="Hello\n")), "Saved as right.md.")
    ask(page, "Save a greeting")
    click(page, "Reject…")
    page.keyboard.type("Call it right.md\n")
    expect(page.locator(".diff-file h3")).to_contain_text("right.md")
    assert "Call it right.md" in model.calls("answer")[0].last
    click(page, "Approve")
    expect(page.locator(".markdown")).to_have_text("Saved as right.md.")
    expect_status(page, "Succeeded")
    assert (project.dir / "right.md").read_text() == "Hello\n" and not (project.dir / "wrong.md").exists()


def test_a_rejected_patch_stays_in_view_and_its_reason_leads_to_the_repair(page, project, model):
    project.write("cache/old.bin", "x")
    model.on("patch", plan(step("file_op.delete", path="cache", recursive=True)))
    model.on("replan", plan(step("file_op.write", path="permit", content="granted")))
    run = project.run([{"id": "need", "run": "cat permit"}], mode="agent")
    page.goto(f"/#/runs/{run['id']}?tab=rounds")
    for shown in ("No such file", str(project.dir), "cache/old.bin"):
        expect(page.locator(".wait")).to_contain_text(shown)
    click(page, "Reject…")
    page.keyboard.type("Keep the cache, and write the permit\n")
    expect(page.locator(".diff .added")).to_contain_text("granted")
    expect(page.locator(".wait")).to_contain_text("No such file")
    assert "Keep the cache, and write the permit" in model.calls("replan")[0].text
    click(page, "Approve")
    expect_status(page, "Succeeded")
    expect(page.locator(".entries li", has_text="Patch")).to_contain_text("Rejected: Keep the cache")
    assert project.settle(run["id"])["answer"]["stdout"] == "granted"
    assert (project.dir / "cache" / "old.bin").exists()
    excuse(page, "404")  # the card may look once more at the step that the new plan has dropped


def test_a_reply_to_a_question_leads_to_the_write(page, project, model):
    model.on("plan", plan(step("ask", question="Which city?")))
    model.on("answer", plan(step("file_op.write", path="city.txt", content="Tromsø\n")), "Saved your city.")
    ask(page, "Save my city")
    page.get_by_label("Your reply").fill("Tromsø, in the north")
    click(page, "Reply")
    click(page, "Approve")
    expect(page.locator(".markdown")).to_have_text("Saved your city.")
    expect_status(page, "Succeeded")
    assert "Tromsø, in the north" in model.calls("answer")[0].last
    assert (project.dir / "city.txt").read_text() == "Tromsø\n"
