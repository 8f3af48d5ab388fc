"""The main journeys, in Firefox."""

import os
import shutil
import threading

import pytest

from tests.nodes.client.workbench.firefox import ENTER, firefox
from tests.scripted_model import Reply, direct, plan, step


@pytest.fixture(scope="module")
def browser(running, tmp_path_factory):
    if not (program := shutil.which(os.environ.get("FIREFOX", "firefox-esr"))):
        pytest.skip("needs firefox-esr on PATH, or a Firefox's path in FIREFOX")
    with firefox(program, tmp_path_factory.mktemp("firefox")) as tab:
        tab.goto(f"{running[0].url}/#token={running[0].token}")
        yield tab


@pytest.fixture
def tab(browser):
    yield browser
    assert browser.errors == []


def test_ask_edit_approve_read_the_answer_and_follow_up(tab, project, model):
    notes, rest = project.write("notes.md", "old line\n"), threading.Event()
    model.on("plan", plan(step("file_op.write", path="notes.md", content="new line\n")), direct("Welcome."))
    model.on("answer", Reply(["They are **updated** and ", rest, "saved."]))
    tab.click("nav a", "Ask")
    tab.type("[aria-label=Request]", f"Update the notes{ENTER}")
    tab.find(".diff .removed", "-old line")
    tab.click("button", "Edit…")
    tab.type(".wait .field:last-of-type textarea", "my line")
    tab.find(".diff .added", "+my line")
    tab.click("button", "Approve as edited")
    tab.find(".markdown strong", "updated")
    rest.set()
    tab.find(".meta .state", "Succeeded")
    assert notes.read_text() == "my line"
    tab.type("[aria-label='Follow up']", f"Thanks{ENTER}")
    tab.find(".markdown", "Welcome.")


def test_approve_a_commands_diff_and_undo_it(tab, project, model):
    notes = project.write("copy/notes.md", "old line\n")
    model.on("plan", plan(step("shell", command="sed -i s/old/new/ notes.md"))).on("answer", "Done.")
    project.run("Renew the notes", workspace="copy")
    tab.click("nav a", "Inbox")
    tab.click(".wait a", "Renew the notes")
    tab.find(".page.wide .diff .added", "+new line")
    tab.click("button.primary", "Approve")
    tab.find(".meta .state", "Succeeded")
    assert notes.read_text() == "new line\n"
    tab.click("[role=tab]", "Changes")
    tab.click("button", "Undo 1 change")
    tab.find(".changes", "1 change undone")
    assert notes.read_text() == "old line\n"


def test_edit_save_run_fail_and_retry(tab, project):
    tab.click("nav a", "Pipelines")
    tab.click("a", "New pipeline")
    tab.type(".editor textarea", f"steps:{ENTER}  - id: ship{ENTER}run: cat permit")
    tab.find(".node", "ship")
    tab.type("[aria-label='File name']", f"ship{ENTER}")
    tab.find(".page-head", "Saved.")
    tab.click("#run")
    tab.click(".notice .step-row", "No such file")
    tab.find(".step .log", "No such file")
    project.write("permit", "granted")
    tab.click("button", "Retry from this step")
    tab.find(".answer", "granted")
    tab.click("[role=tab]", "Timeline")
    tab.find(".lane:has(.critical)", "ship")


def test_answer_in_the_inbox_and_find_the_run_in_history_and_insights(tab, project):
    project.run({"name": "Titled", "steps": [{"question": "Which title?"}, {"run": "true", "approve": True}]})
    tab.click("nav a", "Inbox")
    tab.type("[aria-label='Your reply']", f"Spring{ENTER}")
    tab.find(".slot:only-child", "Approval needed")
    tab.click("button", "Reject…")
    tab.type("[aria-label=Reason]", f"Not today{ENTER}")
    tab.find(".empty", "Nothing is waiting")
    tab.click("nav a", "History")
    tab.type("[aria-label='Search runs']", "today titled")
    tab.find("[role=status]", "1 run")
    tab.find(".run-row", "Rejected: Not today")
    tab.click("nav a", "Insights")
    tab.find(".figures", "Success rate")


def test_try_an_agent_with_exact_values(tab, project):
    tab.click("nav a", "Agents")
    tab.click(".agent-row", "form")
    tab.type(".field:nth-of-type(3) textarea", "1234567890123456789")
    tab.type(".field:nth-of-type(4) select", "g")
    tab.click("button", "Try it")
    tab.find(".agent pre", "1234567890123456789, 'green', 2]")
