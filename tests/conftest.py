import os
import signal

import pytest

os.environ["DORA_ZENOH_MULTICAST"] = "off"
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under nohup, the commands that tests start would ignore it
signal.signal(signal.SIGINT, signal.default_int_handler)  # and so they would in a background job
pytest.register_assert_rewrite("tests.project")


@pytest.fixture(autouse=True)
def own_secrets():
    """What one test has hidden must not be hidden in the next."""
    from switchboard.common.config import settings
    from switchboard.common.secrets import known as secrets

    yield
    for known in (secrets.spellings, secrets._labels, secrets._configured, secrets._withheld):
        known.clear()
    settings._read.cache_clear()


@pytest.fixture
def project(tmp_path):
    from tests.project import Project

    with Project(tmp_path / "project") as project:
        yield project


@pytest.fixture
def model():
    from tests.scripted_model import ScriptedModel

    with ScriptedModel() as model:
        yield model
