"""The commands that start a run or move one on."""

import json
import os
import re
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from switchboard.common import limits
from switchboard.common.errors import InputError, did_you_mean
from switchboard.common.files.saving import replace_file
from switchboard.common.paths import current_umask
from switchboard.common.secrets.known import without_ours
from switchboard.common.terminal import put, put_json, put_table, tell
from switchboard.common.text import one_line, read_text, well_formed
from switchboard.nodes.cli.follow import conclude, follow, watch
from switchboard.nodes.cli.progress import Progress, advice_line
from switchboard.nodes.dataflow.api import Api, route
from switchboard.nodes.dataflow.launcher import attached


def ask(args: Namespace) -> int:
    return _start(args, {"query": _request(args), "continue": args.follows})


def run(args: Namespace) -> int:
    if not (args.dry_run or args.mermaid):
        return _start(args, _pipeline(args))
    body = _pipeline(args)
    with attached() as api:
        checked = api.post(route("pipelines", "check"), **body)
    if args.json:
        put_json(checked)
    elif args.mermaid:
        put(checked["mermaid"])
    else:
        rows = [
            [step["id"], step["agent"], step["risk"], ", ".join(step["after"]), one_line(step["input"], 70)]
            for step in checked["steps"]
        ]
        put_table([["STEP", "AGENT", "RISK", "AFTER", "INPUT"], *rows])
        tell(advice_line(checked["advice"]))
    return 0


def plan(args: Namespace) -> int:
    body = {"query": _request(args), "workspace": _workspace(args), "plan_only": True}
    if args.output and not Path(args.output).parent.is_dir():
        raise InputError(f"Cannot write {args.output}: its folder does not exist.")
    if args.output and Path(args.output).is_dir():
        raise InputError(f"Cannot write {args.output}: it is a folder.")
    with attached() as api:
        started = api.post(route("runs"), **body)
        if not args.output:
            return follow(api, started, 0, args.json)
        planned = watch(api, started, 0, Progress(stream_answer=False))
    if planned["status"] == "succeeded":
        replace_file(Path(args.output), planned["answer"].encode())
        tell(f"Wrote {args.output}. `switchboard run` runs it.")
    return conclude(planned, args.json)


def approve(args: Namespace) -> int:
    try:
        input = None if args.input is None else json.loads(args.input)
    except ValueError as error:
        raise InputError(f"--input must be a JSON object: {error}.") from None
    with attached() as api:
        if args.edit:
            input = _edited(api, args)
        return _act(api, args, _step(args, "approve"), input=input, allow_agent=args.allow_agent)


def reject(args: Namespace) -> int:
    with attached() as api:
        return _act(api, args, _step(args, "reject"), reason=args.reason)


def reply(args: Namespace) -> int:
    with attached() as api:
        return _act(api, args, _step(args, "reply"), text=args.text)


def retry(args: Namespace) -> int:
    body = _pipeline(args) if args.file else {"params": _params(args)}
    with attached() as api:
        return _act(api, args, ["retry"], step=args.step, stage=args.stage, mode=args.mode, **body)


def cancel(args: Namespace) -> None:
    with attached() as api:
        conclude(api.post(route("runs", args.run, "cancel", wait=30)), args.json)


def _start(args: Namespace, body: dict[str, Any]) -> int:
    body |= {
        "allow": [word.strip() for words in args.allow for word in words.split(",") if word.strip()],
        "mode": args.mode,
        "max_rounds": args.max_rounds,
        "workspace": _workspace(args),
        "environment": _environment(),
        "umask": current_umask(),
    }
    with attached() as api:
        started = api.post(route("runs"), **body)
        tell(f"Run {started['id']}")
        return follow(api, started, 0, args.json)


def _environment() -> dict[str, str]:
    names = [name for name, value in os.environ.items() if name + value != well_formed(name + value)]
    for name in names:
        tell(f"The variable {well_formed(name)} is not UTF-8 text, so commands do not get it.")
    return {name: value for name, value in without_ours(os.environ).items() if name not in names}


def _act(api: Api, args: Namespace, call: list[str], **body: Any) -> int:
    before = api.get(route("runs", args.run))
    return follow(api, api.post(route("runs", before["id"], *call), **body), before["seq"], args.json)


def _step(args: Namespace, verb: str) -> list[str]:
    return ["steps", args.step, verb] if args.step else [verb]


def _edited(api: Api, args: Namespace) -> Any:
    from switchboard.nodes.cli.approvals import edit, waiting

    waits = waiting(api.get(route("runs", args.run)))
    templates = {step["id"]: wait["template"] for step, wait in waits if wait["template"] is not None}
    args.step = args.step or (next(iter(templates)) if len(templates) == 1 else "")
    if args.step not in templates:
        raise InputError(f"--edit needs a waiting step to edit. {did_you_mean(args.step, templates)}")
    return edit(templates[args.step])


def _request(args: Namespace) -> str:
    text = sys.stdin.read(limits.QUERY_CHARS + 1) if args.request == ["-"] else " ".join(args.request)
    if not text.strip():
        raise InputError("The request is empty.")
    if re.search("[\udc80-\udcff]", text):  # Python's stand-ins for bytes that it could not decode
        raise InputError("The request is not UTF-8 text.")
    return text


def _workspace(args: Namespace) -> str:
    if not os.path.isdir(folder := os.path.abspath(args.workspace or ".")):
        raise InputError(f"The workspace {folder} is not a folder.")
    return folder


def _pipeline(args: Namespace) -> dict[str, Any]:
    if not (file := Path(args.file)).exists():
        nearby = [str(each) for each in sorted(file.parent.glob("*.y*ml")) if each.name != "dataflow.yml"]
        raise InputError(f"Cannot read {file}: there is no such file. {did_you_mean(str(file), nearby)}")
    return {"source": read_text(file), "file": args.file, "params": _params(args)}


def _params(args: Namespace) -> dict[str, str]:
    for pair in args.set:
        if "=" not in pair[1:]:
            raise InputError(f"--set takes NAME=VALUE, not '{pair}'.")
    return dict(pair.split("=", 1) for pair in args.set)
