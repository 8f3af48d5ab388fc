import pytest

from tests.project import TOY, Project
from tests.scripted_model import ScriptedModel


@pytest.fixture(scope="package")
def shared(tmp_path_factory):
    with ScriptedModel() as model, Project(tmp_path_factory.mktemp("router")) as project:
        project.model = model
        yield project.up(["shell", "file_op", "react"], [TOY], model=model)


@pytest.fixture
def flow(shared):
    """One dataflow for the tests that kill nothing."""
    shared.model.reset()
    return shared
