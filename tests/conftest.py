import os

import pytest

os.environ["DORA_ZENOH_MULTICAST"] = "off"
pytest.register_assert_rewrite("tests.project")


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
