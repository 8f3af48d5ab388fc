"""The manual's examples, run as a reader would run them."""

import os
import re
import subprocess
import tomllib

import pytest
import yaml

from switchboard.nodes.dataflow.wiring import bundled_file
from tests.project import ROOT, SWITCHBOARD, Project

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OFFLINE = (
    "README.md",
    "pipelines.md",
    "composing.md",
    "files.md",
    "shell.md",
)  # the others' pipelines reach outside


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.MULTILINE | re.DOTALL
    )


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """The default dataflow, with the README's agent added and that of docs/agents.md wired by hand."""
    with Project(tmp_path_factory.mktemp("docs")) as project:
        project.write("units.py", blocks("README.md", "python")[0])
        project.write("notes.py", blocks("docs/agents.md", "python")[0])
        project.write("lib/pack.yaml", blocks("docs/composing.md", "yaml")[0])
        node, inputs = blocks("docs/agents.md", "yaml")
        wired = (
            bundled_file().read_text().replace("    outputs:\n", f"{inputs}    outputs:\n      - notes\n", 1)
        )
        project.write("dataflow.yml", wired + node)
        project.write("config.toml", '[notify.team]\nurl = "http://127.0.0.1:9/unused"\n')
        assert project.cli("add", "units.py").returncode == 0
        yield project.start()


@pytest.mark.parametrize(
    ("page", "source"),
    [
        pytest.param(page.name, source, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, source in enumerate(blocks(page, "yaml"))
        if re.search("^steps:", source, re.MULTILINE) and page.name not in ("drivers.md", "tutorial.md")
    ],
)
def test_a_pipeline_in_the_manual_runs_or_at_least_loads(reader, page, source):
    options = ["--dry-run"] * (page not in OFFLINE)
    for name, default in yaml.safe_load(source).get("params", {}).items():
        options += ["--set", f"{name}=x"] * (default is None)
    done = reader.cli("run", reader.write("example.txt", source), *options)
    assert done.returncode == 0, done.stderr


def test_the_agent_that_is_wired_by_hand_works(reader):
    keep = {"id": "keep", "agent": "notes", "input": {"op": "keep", "text": "Buy tea"}}
    assert reader.run([keep, {"agent": "notes", "input": {"op": "recall"}, "after": "keep"}])["answer"] == [
        "Buy tea"
    ]


@pytest.mark.parametrize(("page", "expected"), [("docs/http.md", r"hello\n"), ("docs/cli.md", "Ada")])
def test_the_first_commands_of_a_page_work(reader, page, expected):
    env = reader.env | {"PATH": f"{os.path.dirname(SWITCHBOARD)}:{reader.env['PATH']}", "no_proxy": "*"}
    done = subprocess.run(
        ["bash", "-ec", blocks(page, "sh")[0]], cwd=reader.dir, env=env, capture_output=True, text=True
    )
    assert expected in done.stdout, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_files_parse_and_its_links_lead_somewhere(page):
    assert all(map(tomllib.loads, blocks(page, "toml")))
    assert all(map(yaml.safe_load, blocks(page, "yaml")))
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            titles = re.findall("^#+ (.+)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
