"""Text stays text in the page, and only the page itself can act."""

from tests.nodes.client.workbench.pages import ask, excuse, expect
from tests.scripted_model import plan, step

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


def test_markup_is_shown_as_text_and_no_image_loads(page, project, model):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    project.write("page.html", MARKUP)
    model.on(
        "plan", plan(step("file_op.read", path="page.html"), step("shell", command=f"echo '{MARKUP}' > out"))
    )
    model.on("answer", f"{MARKUP} ![pixel]({model.url}/pixel.png) [go](javascript:alert(1))")

    def expect_text(selector):
        expect(page.locator(selector).first).to_contain_text(MARKUP)
        expect(page.locator("main :is(img, script)")).to_have_count(0)

    ask(page, MARKUP)
    expect_text(".wait pre")
    expect_text(".request")
    page.get_by_role("button", name="Approve", exact=True).click()
    expect(page.locator(".markdown a")).to_have_text(["[image: pixel]"])
    expect_text(".markdown")
    page.locator(".step-row").first.click()
    expect_text(".step")
    page.goto("/#/history")
    expect_text(".run-row")
    assert [url for url in requested if not url.startswith(project.url)] == []


def test_an_approval_spells_out_characters_that_would_disguise_the_command(page, project):
    run = project.run([{"id": "a", "run": "echo safe\u202e \x1b[2K\rx", "approve": True}])
    page.goto(f"/#/runs/{run['id']}")
    expect(page.locator(".wait pre")).to_have_text(r"echo safe\u202e \u001b[2K\u000dx")


def test_a_page_from_another_origin_can_neither_start_nor_approve_a_run(page, project, model):
    run = project.run([{"id": "a", "run": "true", "approve": True}])
    before = len(project.http.get("/api/export.json").json())
    other = page.context.new_page()
    other.goto(f"{model.url}/models")  # another port, in the browser that is signed in
    attempts = """async ([url, token, id]) => {
        const start = JSON.stringify({pipeline: {steps: [{id: "a", run: "true"}]}});
        const headers = {Authorization: `Bearer ${token}`, "Content-Type": "application/json"};
        for (const [path, body] of [["", start], [`/${id}/steps/a/approve`, "{}"]])
            for (const options of [{mode: "no-cors", credentials: "include"}, {headers}])
                await fetch(`${url}/api/runs${path}`, {method: "POST", body, ...options}).catch(() => {});
        const frame = Object.assign(document.createElement("iframe"), {src: `${url}/#/inbox`});
        await new Promise((loaded) => document.body.appendChild(frame).onload = loaded);
    }"""
    with page.context.expect_console_message(lambda message: "frame-ancestors" in message.text):
        other.evaluate(attempts, [project.url, project.token, run["id"]])
    assert len(project.http.get("/api/export.json").json()) == before
    assert project.http.get(f"/api/runs/{run['id']}").json()["status"] == "waiting"
    assert other.frames[1].locator("#app").count() == 0
    excuse(page, "frame-ancestors", "CORS", "Failed to load resource")


def test_a_wrong_token_is_named_and_signing_in_leads_to_the_page_that_was_wanted(page, project):
    expect(page.get_by_label("Request")).to_be_visible()
    assert project.token not in page.url and page.context.cookies() == []
    page.goto("/#token=wrong")
    expect(page.get_by_role("alert")).to_contain_text("not this project's")

    run = project.run({"name": "The linked run", "steps": [{"run": "true"}]})
    page.goto(f"/#/runs/{run['id']}")
    page.reload()
    page.get_by_label("Link or token").fill("wrong again")
    page.keyboard.press("Enter")
    expect(page.locator("form[aria-busy]")).not_to_be_attached()  # until then it takes no other token
    expect(page.get_by_role("alert")).to_contain_text("not this project's")
    page.get_by_label("Link or token").fill(f"{project.url}/#token={project.token}")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="The linked run")).to_be_visible()
    excuse(page, "401")
