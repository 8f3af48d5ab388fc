import subprocess
import sys

AGENT = """
from switchboard import Agent

agent = Agent("{0}", "Says its name.")

@agent.action
def name() -> str:
    return "{0}"
"""
IMPORTER = """
import multiprocessing
import borrowed
from switchboard import Agent

agent = Agent("importer", "Imports other agents' files.")

@agent.action
def name() -> str:
    import late

    child = multiprocessing.get_context("spawn").Process(target=int)
    child.start()
    child.join()
    return f"importer {borrowed.name()} {late.name()} {child.exitcode}"

agent.serve()
"""


def test_an_unguarded_file_imports_without_dora(tmp_path):
    (tmp_path / "mine.py").write_text(AGENT.format("mine") + "agent.serve()")
    script = "import sys, mine; print(mine.name(), 'dora' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "mine False\n"


def test_a_node_serves_the_agent_that_is_meant_however_it_is_started(project):
    for name in ("borrowed", "late", "imported", "direct"):
        project.write(f"{name}.py", AGENT.format(name) + "agent.serve()")
    project.write("library.py", AGENT.format("called") + "def main():\n    agent.serve()")
    files = [
        project.write("importer.py", IMPORTER),
        (project.write("start.py", "import imported"), {"id": "imported"}),
        (project.write("called.py", "from library import main\nmain()"), {"id": "called"}),
        ("direct.py", {"path": sys.executable}),
    ]
    project.up(files=files, observers=False)
    run = project.run([{"agent": name} for name in ("importer", "imported", "called", "direct")])
    results = [step["result"] for step in run["steps"]]
    assert results == ["importer borrowed late 0", "imported", "called", "direct"], run["error"]
