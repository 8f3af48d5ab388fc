"""Every screen can be read and used: with much on it, on a phone, by keyboard, and after an outage."""

import os
import re

import pytest

from tests.nodes.client.workbench.pages import click, excuse, expect
from tests.project import ROOT
from tests.scripted_model import plan, step

AXE = ROOT / ".tools" / "web" / "node_modules" / "axe-core" / "axe.min.js"
PHONE, DESK = {"width": 390, "height": 760}, {"width": 1280, "height": 800}
CONVERT = r"""case {{item}} in photo-7.png|photo-103.png|photo-150.png)
    printf '\033[31mcannot decode\033[0m %s\n' {{item}} >&2; exit 1;; esac"""
CHECK = "name: check\nschedule: 0 3 29 2 *\nparams: {target: src}\nsteps:\n  - run: ls {{params.target}}\n"


@pytest.fixture(scope="module")
def large(running):
    """A run of 200 items, three of which failed."""
    items = [f"photo-{number}.png" for number in range(1, 201)]
    steps = [{"id": "convert", "for_each": items, "run": CONVERT}]
    return running[0].run({"name": "Convert the photos", "mode": "agent", "max_rounds": 1, "steps": steps})


@pytest.fixture
def screens(project, model, large):
    """Each screen's address, with something that shows once it has loaded."""
    project.write("notes.md", "# Notes\nShip on Friday\n")
    project.write("check.yaml", CHECK)
    read, write = (
        step("file_op.read", path="notes.md"),
        step("file_op.write", path="notes.md", content="# Notes\nShip on Monday\n"),
    )
    model.on("plan", plan(read), plan(read, write)).on("answer", "They say to **ship on Friday**.")
    first = project.run("What do the notes say?")
    second = project.run("Move that to Monday", **{"continue": first["id"]})
    long = project.run(
        {
            "name": "c" * 150,
            "steps": [
                {"id": "a" * 60, "run": f"echo {'b' * 300}", "approve": True},
                {"question": "Which title?"},
            ],
        }
    )
    append = {"op": "append", "path": "log.txt", "content": "Moved\n"}
    changed = project.run([{"agent": "file_op", "input": append}, {"run": "true"}])
    project.http.post("/api/preferences", json={"agent": "router", "text": "Keep answers short"})
    return {
        "": ".run-row",
        f"chat/{second['id']}": ".exchange:has(.markdown strong) + .exchange .diff",
        "inbox": ".diff",
        "history": ".run-row",
        "pipelines": ".trigger",
        "editor?file=check.yaml": ".node",
        "agents?agent=file_op": ".preference",
        "insights": ".spending td:text('$')",
        f"runs/{second['id']}": ".diff",
        f"runs/{first['id']}?tab=calls": ".calls summary",
        f"runs/{first['id']}?tab=details": ".advice",
        f"runs/{large['id']}?step=convert": ".step",
        f"runs/{changed['id']}?tab=changes": ".changes .diff",
        f"runs/{long['id']}?tab=timeline&step={'a' * 60}": ".lanes",
    }


def serious_violations(page):
    found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    serious = (each for each in found if each["impact"] in ("serious", "critical"))
    return [(each["id"], node["html"][:120]) for each in serious for node in each["nodes"]]


@pytest.mark.skipif(not AXE.exists(), reason="needs .ci/install-test-tools")
def test_every_screen_fits_and_has_no_serious_violation(page, screens):
    """With SCREENSHOTS set to a folder, it also leaves a picture of each there."""
    page.emulate_media(reduced_motion="reduce")
    page.evaluate(AXE.read_text())
    faults = {}

    def inspect(name):
        for size, scheme in [(DESK, "light"), (PHONE, "dark"), (DESK, "dark"), (PHONE, "light")][
            : 4 if folder else 2
        ]:
            page.set_viewport_size(size)
            page.emulate_media(color_scheme=scheme)
            page.evaluate("new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
            fits = page.evaluate("document.documentElement.scrollWidth") <= size["width"]
            if found := serious_violations(page) or not fits:
                faults[name, scheme] = found
            if folder:
                page.evaluate("scrollTo(0, 0)")  # or what is fixed is drawn in the middle
                page.screenshot(path=f"{folder}/{size['width']}-{scheme}-{name}.png", full_page=True)

    folder = os.environ.get("SCREENSHOTS")
    for number, (path, drawn) in enumerate(screens.items()):
        page.goto(f"/#/{path}")
        expect(page.locator(drawn).first).to_be_visible()
        inspect(f"{number:02}")
    page.add_init_script("localStorage.clear()")  # or the open page would go on calling without its token
    page.reload()
    expect(page.get_by_label("Link or token")).to_be_visible()
    page.evaluate(AXE.read_text())
    inspect("signin")
    assert faults == {}


def test_every_screen_that_was_opened_in_an_outage_recovers(page, screens):
    tabs = {}
    page.context.route("**/api/**", lambda route: route.abort())
    for path, drawn in screens.items():
        if not path.startswith("runs/") or "tab=calls" in path:
            tabs[drawn, path] = tab = page.context.new_page()
            tab.goto(f"/#/{path}")
    expect(tab.get_by_role("alert")).to_contain_text("does not answer")
    page.context.unroute("**/api/**")
    for (drawn, _), tab in tabs.items():
        expect(tab.locator(drawn).first).to_be_visible()
    excuse(page, "net::ERR_")


def test_failures_come_first_each_with_its_item_and_error(page, large):
    page.goto(f"/#/runs/{large['id']}?step=convert")
    failures = [re.compile(rf"photo-{number}\.png.*cannot decode") for number in (7, 103, 150)]
    expect(page.locator(".page > .notice .step-row")).to_have_text(failures)
    rows = page.locator(".step .step-row")
    for at, failure in enumerate(failures):
        expect(rows.nth(at)).to_have_text(failure)
    assert page.locator("main :is(a, button, pre, textarea, select):not([tabindex='-1'])").count() < 30


def test_a_rate_is_never_rounded_to_all_or_none(page):
    shown = page.evaluate("""async () => {
        const {percent} = await import("/static/core/format.js");
        return [1, 199 / 200, 19999 / 20000, 1 / 300, 2 / 3, 0].map(percent);
    }""")
    assert shown == ["100%", "99.5%", "99.995%", "0.3%", "67%", "0%"]


def test_a_long_log_shows_its_end_with_its_lines_and_colours(page, project):
    script = r"seq 1 30000; printf '\033[1;31mFAILED\033[0m at last\n'; exit 1"
    page.goto(f"/#/runs/{project.run([{'id': 'test', 'run': script}])['id']}?step=test")
    expect(page.locator(".page > .notice")).to_contain_text("FAILED at last")
    output = page.get_by_label("Output")
    expect(output).to_contain_text("FAILED at last")  # it comes after the run, and moves what is below it
    for log in (output, page.locator(".step dd pre", has_text="29999")):
        log.scroll_into_view_if_needed()
        expect(log.locator(".colour-1.bold")).to_be_in_viewport()
        assert "30000\nFAILED at last" in log.inner_text()
    assert "\x1b" not in page.locator("main").text_content()


def test_the_editor_scrolls_to_the_faulty_line(page, project):
    steps = "".join(f'  - run: echo "{number}"\n' for number in range(120))
    project.write("long.yaml", f'steps:\n{steps}  - run: "echo open\n{steps}')
    page.goto("/#/editor?file=long.yaml")
    expect(page.locator(".lines .bad")).to_have_text('- run: "echo open')
    expect(page.locator(".lines .bad")).to_be_in_viewport()
    click(page, "Go to line 122")
    expect(page.get_by_label("Pipeline source")).to_be_focused()


def test_history_counts_filters_by_date_and_keeps_the_place(page, project):
    for number in range(14):
        project.run({"name": f"Placed {number}", "steps": [{"run": "true"}]})
    page.set_viewport_size(PHONE)
    page.goto("/#/history?q=placed")
    expect(page.get_by_text("14 runs")).to_be_visible()
    last = page.locator(".run-row", has_text="Placed 0")
    last.click()
    expect(page.get_by_role("heading", name="Placed 0")).to_be_visible()
    page.go_back()
    expect(last).to_be_focused()
    expect(last).to_be_in_viewport()
    page.get_by_label("To", exact=True).fill("2020-01-01")
    expect(page.get_by_text("No run matches")).to_be_visible()


def test_on_a_phone_a_panel_opens_in_view_and_focus_survives_an_action(page, project, large):
    page.set_viewport_size(PHONE)
    page.goto(f"/#/runs/{large['id']}?tab=timeline")
    row = page.locator("button.lane").nth(1)
    row.click()
    expect(page.locator(".step h2")).to_be_in_viewport()
    click(page, "Close the step")
    expect(row).to_be_focused()
    expect(row).to_be_in_viewport()

    page.goto(f"/#/runs/{large['id']}?tab=details")
    expect(page.get_by_role("tab", name="Details")).to_be_in_viewport()

    page.goto("/#/agents")
    page.locator(".agent-row").first.click()
    expect(page.locator(".agent h2")).to_be_in_viewport()

    project.run([{"id": id, "run": "true", "approve": True} for id in ("one", "two")])
    page.goto("/#/inbox")
    page.mouse.move(0, 0)
    approve = page.get_by_role("button", name="Approve", exact=True)
    expect(approve).to_have_count(2)
    approve.first.press("Enter")
    expect(approve).to_have_count(1)
    page.keyboard.press("Tab")
    expect(page.locator(".wait :focus")).to_be_in_viewport()


def test_a_step_that_was_up_to_date_says_so(page, project):
    project.write("in.txt", "x")
    steps = [{"id": "copy", "run": "cp in.txt out.txt", "sources": "in.txt", "outputs": "out.txt"}]
    project.run(steps)
    page.goto(f"/#/runs/{project.run(steps)['id']}")
    expect(page.locator(".node")).to_contain_text("cached")
    expect(page.locator(".page-head")).to_contain_text("1 cached")
