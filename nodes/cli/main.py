"""The commands and their arguments. Each command's module is imported only when it is the one that runs."""

import argparse
import os
import shlex
import signal
import sys
from importlib import import_module
from typing import Any

from switchboard.common.errors import InputError, SwitchboardError, describe, did_you_mean
from switchboard.common.terminal import tell

Argument = tuple[tuple[str, ...], dict[str, Any]]


def arg(*names: str, help: str, **options: Any) -> Argument:
    return names, {"help": help, **options}


def flag(name: str, help: str) -> Argument:
    return arg(name, action="store_true", help=help)


def identifier(text: str) -> str:
    """An unset shell variable must not turn `approve RUN "$STEP"` into approving every step."""
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return text


def count(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) <= 1_000_000):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1 to 1000000")
    return int(text)


RUN = arg("run", type=identifier, metavar="RUN", help="a run's id, or a unique start of it")
STEP = arg("step", type=identifier, nargs="?", metavar="STEP", help="the step; by default, all that wait")
REQUEST = arg("request", nargs="+", metavar="REQUEST", help="what you want, in words; - reads standard input")
JSON = flag("--json", "print JSON")
MODE = arg("--mode", choices=["pipeline", "agent"], help="pipeline fails fast; agent retries and repairs")
SET = arg("--set", action="append", default=[], metavar="NAME=VALUE", help="a parameter of the pipeline")
WORKSPACE = arg("--workspace", metavar="DIR", help="the folder that steps work in; by default this one")
START = [
    JSON,
    arg(
        "--allow",
        action="append",
        default=[],
        metavar="LIST",
        help="write, execute or agents' ids, to run unasked",
    ),
    MODE,
    WORKSPACE,
    arg("--max-rounds", type=count, metavar="N", help="the most rounds in agent mode"),
]

# name: (module, summary, example, arguments)
COMMANDS: dict[str, tuple[str, str, str, list[Argument]]] = {
    "ask": (
        "runs",
        "Plan a request and run it.",
        '"Read README.md and summarize it"',
        [REQUEST, *START, arg("--continue", dest="follows", metavar="RUN", help="follow up an earlier run")],
    ),
    "run": (
        "runs",
        "Run a pipeline file.",
        "check.yaml --set target=src",
        [
            arg("file", metavar="FILE", help="the pipeline"),
            SET,
            *START,
            flag("--dry-run", "check the file and show its steps, and run nothing"),
            flag("--mermaid", "a dry run that prints a Mermaid diagram"),
        ],
    ),
    "plan": (
        "runs",
        "Write the model's plan as a pipeline file, and run nothing.",
        '"Digest the tech news into news.md" -o news.yaml',
        [REQUEST, arg("-o", "--output", metavar="FILE", help="where to save it"), WORKSPACE, JSON],
    ),
    "approve": (
        "runs",
        "Let a waiting step run.",
        "3f9c publish",
        [
            RUN,
            STEP,
            arg("--input", metavar="JSON", help="run the step with this input instead"),
            flag("--edit", "change the input in $EDITOR first"),
            flag("--allow-agent", "also allow this agent for the rest of the run"),
            JSON,
        ],
    ),
    "reject": (
        "runs",
        "Refuse a waiting step.",
        '3f9c publish --reason "Use the staging folder"',
        [RUN, STEP, arg("--reason", default="", help="why; a replan sees it"), JSON],
    ),
    "reply": (
        "runs",
        "Answer a run's question.",
        '3f9c "The blue one"',
        [RUN, STEP, arg("text", metavar="TEXT", help="the answer"), JSON],
    ),
    "cancel": ("runs", "Stop a run.", "3f9c", [RUN, JSON]),
    "retry": (
        "runs",
        "Run again what did not succeed, and keep the other results.",
        "3f9c --step test --file check.yaml",
        [
            RUN,
            arg("--step", metavar="ID", help="rerun this step, and those that depend on it"),
            arg("--stage", metavar="NAME", help="rerun this stage"),
            arg("--file", metavar="FILE", help="an edited pipeline to go on with"),
            SET,
            MODE,
            JSON,
        ],
    ),
    "runs": (
        "records",
        "List runs, newest first.",
        "--status failed",
        [
            arg("search", nargs="?", default="", metavar="TEXT", help="only runs whose title has this"),
            arg(
                "--status",
                choices=["running", "waiting", "succeeded", "failed", "cancelled"],
                help="only these",
            ),
            arg("--limit", type=count, default=20, metavar="N", help="how many (default 20)"),
            JSON,
        ],
    ),
    "show": (
        "records",
        "Show a run.",
        "3f9c --pipeline > again.yaml",
        [RUN, JSON, flag("--pipeline", "print its steps as a pipeline file")],
    ),
    "prune": (
        "records",
        "Delete old runs.",
        "--days 30",
        [arg("--days", type=float, default=30, metavar="N", help="keep the last N days (default 30)")],
    ),
    "schema": ("records", "Print the JSON Schema of pipeline files.", "> pipeline.schema.json", []),
    "feedback": (
        "records",
        "Say what later runs should do differently.",
        '3f9c "Keep summaries under 100 words"',
        [
            RUN,
            arg("text", nargs="?", default="", metavar="TEXT", help="the preference"),
            arg("--agent", metavar="ID", help="by default, each agent of the run that uses a model"),
            arg("--rating", choices=["good", "bad"], help="raise or lower the preferences that the run used"),
            JSON,
        ],
    ),
    "preferences": (
        "records",
        "List, add or forget preferences.",
        'add react "Write in British English"',
        [arg("words", nargs="*", metavar="add AGENT TEXT | forget ID", help="`router` is the planner"), JSON],
    ),
    "up": (
        "lifecycle",
        "Start the dataflow and the workbench.",
        "--detach",
        [
            arg("-d", "--detach", action="store_true", help="return once the agents have registered"),
            flag("--no-open", "do not open the workbench in a browser"),
        ],
    ),
    "down": ("lifecycle", "Stop the dataflow. Its next start resumes unfinished runs.", "", []),
    "status": ("lifecycle", "Show the nodes, agents and open runs.", "--json", [JSON]),
    "init": (
        "team",
        "Write dataflow.yml, config.toml and a first pipeline.",
        "my-project",
        [arg("folder", nargs="?", default=".", metavar="DIR", help="by default this folder")],
    ),
    "new": (
        "team",
        "Write a new agent's file.",
        "weather",
        [arg("name", metavar="NAME", help="its id"), flag("--yaml", "a YAML agent instead of a Python one")],
    ),
    "add": (
        "team",
        "Wire agents into dataflow.yml, and into the running dataflow.",
        "agents/weather.py --with requests",
        [
            arg("files", nargs="+", metavar="FILE", help=".py, .yaml, a folder, or a name: claude, rss..."),
            arg("--id", default="", help="the node's id; a second id for the same file makes a replica"),
            arg(
                "--with",
                dest="packages",
                action="append",
                default=[],
                metavar="PACKAGE",
                help="a package to install in the agent's own venv",
            ),
            arg("--requirements", metavar="FILE", help="packages for its own venv"),
            arg("--machine", metavar="ID:DIR", help="the dora daemon that runs it, and its folder there"),
        ],
    ),
    "remove": (
        "team",
        "Take agents out of dataflow.yml. Their files stay.",
        "weather",
        [arg("ids", nargs="+", metavar="ID", help="a node's id")],
    ),
    "venv": (
        "team",
        "Build an agent's own environment. `add --with` makes this its node's `build`.",
        ".switchboard/venvs/weather requests",
        [
            arg("folder", metavar="DIR", help="the environment"),
            arg("packages", nargs=argparse.REMAINDER, metavar="PACKAGE", help="as for `pip install`"),
        ],
    ),
    "doctor": ("doctor", "Check the wiring, configuration, model, agents and tools.", "", []),
    "mcp": ("lifecycle", "Serve Switchboard to an MCP client on standard input and output.", "", []),
}


def parse(argv: list[str]) -> tuple[str, argparse.Namespace]:
    if argv[:1] == ["help"]:
        argv = [*argv[1:2], "--help"]
    name = argv[0] if argv else "--help"
    if name not in COMMANDS:
        listing = "\n".join(f"  {name:<12} {entry[1]}" for name, entry in COMMANDS.items())
        parser = _parser("switchboard", "Plans a request, and runs it on a team of agents.", "")
        parser.usage = "switchboard COMMAND [--help] ..."
        parser.epilog = f"commands:\n{listing}\n\nexample:\n  switchboard ask {COMMANDS['ask'][2]}"
        if name in ("--version", "-V"):
            from importlib.metadata import version

            print(f"switchboard {version('dora-switchboard')}")
            parser.exit()
        if name not in ("--help", "-h"):
            parser.error(f"unknown command '{name}'. {_hint(name)}")
        parser.parse_args(["--help"])
    _, summary, example, arguments = COMMANDS[name]
    parser = _parser(f"switchboard {name}", summary, example)
    for names, options in arguments:
        parser.add_argument(*names, **options)
    return name, (parser.parse_args if name == "venv" else parser.parse_intermixed_args)(argv[1:])


def _hint(word: str) -> str:
    if " " in word or os.path.isfile(word):
        return f"Try: switchboard {'run' if os.path.isfile(word) else 'ask'} {shlex.quote(word)}"
    return did_you_mean(word, COMMANDS)


def _parser(prog: str, summary: str, example: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        prog,
        description=summary,
        epilog=f"example:\n  {prog} {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def main() -> int:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    name, args = parse(sys.argv[1:])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return getattr(import_module(f"switchboard.nodes.cli.commands.{COMMANDS[name][0]}"), name)(args) or 0
    except KeyboardInterrupt:
        tell("Interrupted.")
    except InputError as error:
        tell(f"error: {error}")
        return 2
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            tell(f"error: Cannot use {error.filename}: {error.strerror}.")
            return 2
        if os.environ.get("SWITCHBOARD_DEBUG") and not isinstance(error, SwitchboardError):
            raise
        tell(f"error: {describe(error)}")
    return 1
