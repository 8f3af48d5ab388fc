"""`python -m benchmarks.planning [--one-file | --cases FILE [--answers FILE]]`. It prints JSON last."""

import argparse
import asyncio
import json
import os
import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from benchmarks.planning import bfcl, everyday, one_file
from benchmarks.tasks import command as tasks
from switchboard.common.config.settings import load_config
from switchboard.common.errors import SwitchboardError
from switchboard.common.llm import LLM
from switchboard.common.paths import project_dir
from switchboard.nodes.model.host import hosting


def main() -> None:
    if sys.argv[1:2] == ["tasks"]:
        return tasks.main(sys.argv[2:])
    parser = argparse.ArgumentParser(
        "xtask.py eval",
        description="Measures the planner on the configured model.",
        epilog="For open-ended tasks: xtask.py eval tasks --help",
    )
    parser.add_argument(
        "--cases", type=Path, help="BFCL-format JSON Lines; without it, the everyday requests"
    )
    parser.add_argument(
        "--answers", type=Path, help="their accepted calls; without it, the right plan has no step"
    )
    parser.add_argument(
        "--one-file", action="store_true", help="the embedded model through Switchboard, and asked directly"
    )
    parser.add_argument(
        "--half", choices=("report", "tune"), default="report", help="of the everyday or one-file requests"
    )
    parser.add_argument("--limit", type=int, help="only the first so many cases")
    parser.add_argument("--no-baseline", action="store_true", help="skip the plainly asked model")
    options = parser.parse_args()
    if options.answers and not options.cases:
        parser.error("--answers needs --cases")
    if options.one_file and (options.cases or load_config().llm("router").url):
        parser.error("--one-file takes no --cases, and measures only the embedded model")
    try:
        if options.one_file:
            print(json.dumps(one_file.measure(options.half, options.limit)))
        else:
            print(json.dumps(asyncio.run(measure(options))))
    except SwitchboardError as error:
        print(error, file=sys.stderr)
        sys.exit(2)


async def measure(options: argparse.Namespace) -> dict[str, Any]:
    cases = bfcl.load(options.cases, options.answers)[: options.limit] if options.cases else []
    llm = LLM(load_config().llm("router"))
    async with AsyncExitStack() as stack:
        if not llm.settings.url:
            # A folder of its own, so that a dataflow running in this project keeps its model.
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            for file in [*project_dir().glob("config.toml"), *project_dir().glob(".env")]:
                (folder / file.name).symlink_to(file.resolve())
            os.environ["SWITCHBOARD_PROJECT"] = str(folder)
            await stack.enter_async_context(hosting())
        await llm.chat([{"role": "user", "content": "Hello."}], max_tokens=None if llm.settings.url else 1)
        if options.cases:
            return await bfcl.measure(llm, cases, baseline=not options.no_baseline)
        return await everyday.measure(llm, options.half, options.limit)


if __name__ == "__main__":
    main()
