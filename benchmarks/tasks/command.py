"""`python3 xtask.py eval tasks [NAME...]`. The last line printed is JSON."""

import argparse
import asyncio
import json
import os
import sys
from dataclasses import asdict

from benchmarks.stage import table
from benchmarks.tasks.harness import LOOPS, Harness, Score, started
from benchmarks.tasks.suite import NAMES
from switchboard.common.errors import SwitchboardError, did_you_mean
from switchboard.common.paths import project_dir
from switchboard.common.text import one_line

_TITLES = {"ours": "Switchboard", "plain": "Plain loop"}


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "xtask.py eval tasks",
        description="Has the configured model do open-ended tasks, in Switchboard and in a plain tool loop. "
        "Every approval is given, so the model's commands run on this machine unasked.",
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all: {', '.join(NAMES)}")
    parser.add_argument("--only", choices=LOOPS, help="one of the two loops")
    parser.add_argument("--jobs", type=int, default=1, help="how many attempts run side by side")
    parser.add_argument("--seed", type=int, default=0, help="another gives other names and figures")
    options = parser.parse_args(arguments)
    for name in options.names:
        if name not in NAMES:
            parser.error(f"there is no task '{name}'. {did_you_mean(name, NAMES)}")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    names, loops = (
        list(dict.fromkeys(options.names or NAMES)),
        [options.only] if options.only else list(LOOPS),
    )
    try:
        with started(project_dir()) as harness:
            os.environ["SWITCHBOARD_PROJECT"] = str(harness.project.dir)  # where the embedded model is found
            scores = asyncio.run(_measure(harness, names, loops, options.jobs, options.seed))
    except SwitchboardError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    _report(scores, names, loops)


async def _measure(harness: Harness, names: list[str], loops: list[str], jobs: int, seed: int) -> list[Score]:
    places = asyncio.Semaphore(jobs)

    async def attempt(name: str, loop: str) -> Score:
        async with places:
            score = await harness.attempt(name, loop, seed)
        verdict = f"wrong, as {one_line(score.fault, 400)}" if score.fault else "right"
        costs = f"{score.calls} calls, {score.tokens:,} tokens, {score.approvals} approvals"
        print(f"{name}, {_TITLES[loop]} ({costs}): {verdict}", file=sys.stderr, flush=True)
        return score

    return await asyncio.gather(*(attempt(name, loop) for name in names for loop in loops))


def _report(scores: list[Score], names: list[str], loops: list[str]) -> None:
    header, rows, totals = ["Task"], {name: [name] for name in names}, ["All"]
    for loop in loops:
        own = [score for score in scores if score.loop == loop]
        header += [_TITLES[loop], "Calls", "Tokens", "Approvals"]
        for score in own:
            rows[score.task] += ["wrong" if score.fault else "right", *_costs([score])]
        totals += [f"{sum(not score.fault for score in own)} of {len(own)}", *_costs(own)]
    table(header, [*rows.values(), totals])
    print(json.dumps([asdict(score) for score in scores]))


def _costs(scores: list[Score]) -> list[str]:
    columns = zip(*((score.calls, score.tokens, score.approvals) for score in scores), strict=True)
    return [f"{sum(column):,}" for column in columns]
