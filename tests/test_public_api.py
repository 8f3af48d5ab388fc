import ast
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import switchboard

PACKAGE = Path(switchboard.__file__).parent
MANUAL = Path(__file__).parents[1] / "docs" / "agents.md"


def loaded_by(statement):
    script = f"{statement}; import sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_importing_the_package_loads_nothing_else():
    loaded = loaded_by("import switchboard")
    assert not loaded & {"pydantic", "pyarrow", "switchboard.common"}


def test_an_agent_loads_no_model_client():
    loaded = loaded_by("from switchboard import Agent, Context")
    assert "pydantic" in loaded
    assert not loaded & {"switchboard.common.llm", "openai", "httpx", "httpx2", "xllamacpp"}


def test_type_checkers_see_the_names_that_programs_get():
    tree = ast.parse((PACKAGE / "__init__.py").read_text())
    declared = next(node for node in tree.body if isinstance(node, ast.If)).body
    homes = {alias.asname: line.module for line in declared for alias in line.names}
    assert sorted(homes) == switchboard.__all__
    for name, module in homes.items():
        assert getattr(switchboard, name) is getattr(import_module(module), name)


def test_a_misspelt_name_cannot_be_imported():
    with pytest.raises(ImportError, match="Agnet"):
        from switchboard import Agnet  # noqa: F401


@pytest.mark.parametrize("module", ["", *(f".{file.stem}" for file in sorted(PACKAGE.glob("[!_]*.py")))])
def test_the_manual_lists_each_public_name(module):
    rows = re.findall(rf"^\| `switchboard{module}` \|([^|]+)", MANUAL.read_text("utf-8"), re.MULTILINE)
    assert sorted(re.findall(r"\w+", "".join(rows))) == sorted(import_module(f"switchboard{module}").__all__)
