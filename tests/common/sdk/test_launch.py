import subprocess
import sys
from importlib.metadata import entry_points

from switchboard.common.sdk.launch import _SELF_CONTAINED

NODES = {node.name: node for node in entry_points(group="switchboard.nodes")}


def after_loading(name, value, code, before=""):
    script = f"""
import sys
from importlib.metadata import EntryPoint
from switchboard.common.sdk.launch import load
{before}
load(EntryPoint({name!r}, {value!r}, "switchboard.nodes"))
{code}
"""
    return subprocess.run(
        [sys.executable, "-c", script], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


CONVERT = "import pyarrow; print(pyarrow.array([1, 2]).to_numpy().sum())"


def test_a_node_that_may_run_other_code_has_pyarrow_with_numpy():
    assert after_loading("yaml", NODES["yaml"].value, CONVERT) == "3\n"


def test_so_has_another_packages_node_even_under_a_name_of_ours():
    assert after_loading("shell", "pyarrow:array", CONVERT) == "3\n"


def test_a_node_that_runs_only_our_code_starts_without_numpy_and_can_still_import_it():
    code = "print('numpy' in sys.modules); import numpy"
    assert after_loading("shell", NODES["shell"].value, code) == "False\n"


def test_numpy_that_is_already_loaded_stays():
    code = f"assert sys.modules['numpy'] is numpy; {CONVERT}"
    assert after_loading("shell", NODES["shell"].value, code, before="import numpy") == "3\n"


def test_each_self_contained_module_is_a_node():
    assert {node.module for node in NODES.values()} >= _SELF_CONTAINED
