import inspect
import json
import re
import shutil
import subprocess
import sys
from typing import get_args

from switchboard.common.protocol import commands
from switchboard.common.protocol.events import KINDS, Logged, event_of, log_fields
from switchboard.common.protocol.messages import WorkflowLog, log_row
from switchboard.common.protocol.plan import Step
from tests.project import ROOT
from tests.router.simulation import Simulation

NEW_EVENT = """
@dataclass(slots=True)
class Napped:
    name: ClassVar[str] = "napped"


RunEvent = (
    Napped |"""


def test_an_event_is_the_same_after_its_way_through_a_row():
    world = Simulation([{"id": "a", "agent": "look", "for_each": [1], "retries": 1}, {"question": "Well?"}])
    world.finish("a.1", error="it broke")
    world.finish("a.1", "fine")
    for log in world.events:
        again = WorkflowLog.model_validate_json(WorkflowLog(**log_fields(event_of(log))).row(brief=True))
        assert (again.status, again.data, again.output) == (log.status, log.data, log.output)
    assert len({log.status for log in world.events}) == 10


def test_a_row_written_from_fields_is_the_models_own():
    step = Step(id="a", agent="look", schema={"type": "string"}, input={"n": float("nan")})
    fields = {"status": "planned", "output": [float("inf"), "é", (1, 2)], "data": {"steps": [step]}}
    assert json.loads(log_row(fields)) == json.loads(WorkflowLog(**fields).row(brief=True))


def test_an_agents_own_event_changes_nothing():
    assert event_of(WorkflowLog(status="half way", message="50%", data={"steps": 1})) == Logged("50%")


def test_the_manual_names_every_event():
    table = (ROOT / "docs/protocol.md").read_text("utf-8").partition("| `status` |")[2]
    named = {name for row in table.splitlines()[2:] for name in re.findall(r"`(\w+)`", row.split(" | ")[0])}
    assert named >= KINDS.keys()


def test_every_command_can_be_received():
    classes = (each for _, each in inspect.getmembers(commands, inspect.isclass))
    written = {each for each in classes if "command" in getattr(each, "model_fields", ())}
    assert written == set(get_args(get_args(commands.Command)[0]))


MISTAKES = [
    ("common/protocol/events.py", "\nRunEvent = (", NEW_EVENT, r'state\.py.*"assert_never".*"Napped"'),
    ("router/run/scheduler.py", "e.Paused()", "e.Pasued()", r'scheduler\.py.*no attribute "Pasued"'),
    ("router/run/scheduler.py", 'e.Reset("lost"', 'e.Reset("lots"', r"scheduler\.py.*Reset.*lots"),
]


def test_mypy_finds_an_unfolded_event_a_misspelt_one_and_a_misspelt_reason(tmp_path):
    source = tmp_path / "switchboard"
    shutil.copytree(ROOT / "src/switchboard", source, ignore=shutil.ignore_patterns("__pycache__"))
    for file, old, new, _ in MISTAKES:
        (source / file).write_text((source / file).read_text("utf-8").replace(old, new, 1), "utf-8")
    # Reading the libraries would take most of a minute, and these mistakes need none.
    options = ["--config-file", ROOT / "pyproject.toml", "--follow-imports=silent", "--no-site-packages"]
    command = [sys.executable, "-m", "mypy", *options, "switchboard/router/run"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert [complaint for *_, complaint in MISTAKES if not re.search(complaint, said)] == []
