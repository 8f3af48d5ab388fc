"""`python3 xtask.py bench [NAME] [--quick]`. docs/performance.md has the figures and their method."""

import argparse
import os
from importlib import import_module

NAMES = (
    "engine",
    "load",
    "commands",
    "rerun",
    "footprint",
    "waits",
    "breadth",
    "aftermath",
    "documents",
    "sandbox",
    "workbench",
    "soak",
    "faults",
)

parser = argparse.ArgumentParser(prog="xtask.py bench", epilog="Example: python3 xtask.py bench faults")
parser.add_argument("name", nargs="?", default="engine", choices=(*NAMES, "all"))
parser.add_argument("--quick", action="store_true", help="fewer repeats")
arguments = parser.parse_args()
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
os.environ |= {"DORA_ZENOH_MULTICAST": "off", "LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}
for name in NAMES if arguments.name == "all" else [arguments.name]:
    import_module(f"benchmarks.{name}").main(arguments.quick)
