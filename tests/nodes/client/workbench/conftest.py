import os
import shutil
from pathlib import Path

import pytest

from tests.project import PATIENCE, Project
from tests.scripted_model import ScriptedModel

PATIENCE_MS = 60_000
NOTE_TOASTS = """window.toasted = [];
    new MutationObserver((changes) => {
        for (const {target, addedNodes} of changes)
            if (target.id === "toasts") addedNodes.forEach((toast) => toasted.push(toast.textContent));
    }).observe(document, {childList: true, subtree: true});"""


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with ScriptedModel() as model, Project(tmp_path_factory.mktemp("workbench")) as project:
        project.write("config.toml", f'[llm]\nurl = "{model.url}"\nprices = {{input = 3, output = 15}}\n')
        form = Path(__file__).with_name("form_agent.py")
        yield project.up(["shell", "file_op"], [form], model=model, observers=False), model


@pytest.fixture
def project(running):
    """One dataflow for the module. None leaves a run open for the next."""
    project = running[0]
    yield project
    for run in project.http.get("/api/runs").json():
        if run["ended"] is None:
            project.http.post(f"/api/runs/{run['id']}/cancel", params={"wait": PATIENCE})


@pytest.fixture
def model(running):
    running[1].reset()
    return running[1]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which(os.environ.get("CHROMIUM", "chromium"))):
        pytest.skip("needs chromium on PATH, or its path in CHROMIUM")
    playwright.expect.set_options(timeout=PATIENCE_MS)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser, project):
    """A signed-in page. The test fails if the browser logs an error that is not excused."""
    with browser.new_context(base_url=project.url) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.add_init_script(NOTE_TOASTS)
        page = context.new_page()
        errors, page.excused = [], []
        context.on("console", lambda message: message.type == "error" and errors.append(message.text))
        context.on("weberror", lambda failure: errors.append(failure.error.stack))
        page.goto(f"/#token={project.token}")
        yield page
        assert [error for error in errors if not any(sign in error for sign in page.excused)] == []
