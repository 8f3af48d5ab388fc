"""The arguments and options that several commands take."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from switchboard.common.errors import SwitchboardError
from switchboard.common.paths import project_dir
from switchboard.common.text import one_line
from switchboard.nodes.dataflow.project import enter_project

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

F = TypeVar("F", bound=Callable[..., Any])

# This only tells the shell what to complete. Each command words its own refusal of a path.
PATH = click.Path(readable=False)


class Identifier(click.ParamType[str]):
    """An unset shell variable must not turn `approve RUN "$STEP"` into approving every step."""

    name = "id"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not value.strip():
            name = param.human_readable_name.strip("[]") if param else self.name
            raise click.UsageError(f"argument {name}: it is empty", ctx)
        return value


class Count(click.ParamType[int]):
    name = "number"

    def __init__(self, most: int = 1_000_000) -> None:
        self.most = most

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> int:
        text = str(value)
        if not (text.isdecimal() and 0 < int(text) <= self.most):
            self.fail(f"'{text}' is not a whole number from 1 to {self.most}", param, ctx)
        return int(text)


class Amount(click.ParamType[float]):
    name = "amount"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        amount: float = click.FLOAT.convert(value, param, ctx)
        if not 0 < amount < math.inf:
            self.fail(f"'{value}' is not a number above 0", param, ctx)
        return amount


def complete_run(_context: click.Context, _param: click.Parameter, start: str) -> list["CompletionItem"]:
    from click.shell_completion import CompletionItem

    from switchboard.router.journal.reader import History
    from switchboard.router.journal.search import Search

    try:
        enter_project()
        runs = History(project_dir()).runs(Search(start), limit=50)
    except SwitchboardError:  # the command will say what is wrong with the journal
        return []
    return [
        CompletionItem(run["id"], help=f"{run['status']}: {one_line(run['title'], 60)}")
        for run in runs
        if run["id"].startswith(start)
    ]


run = click.argument(
    "run", type=Identifier(), shell_complete=complete_run, help="a run's id, or a unique start of it"
)
run_or_last = click.argument(
    "run",
    type=Identifier(),
    shell_complete=complete_run,
    help="a run's id, a unique start of it, or `last` for the newest run",
)
step = click.argument("step", type=Identifier(), required=False, help="the step; by default, all that wait")
request = click.argument(
    "request", nargs=-1, required=True, help="what you want, in words; - reads standard input"
)
as_json = click.option("--json", "as_json", is_flag=True, help="print JSON")
mode = click.option(
    "--mode", type=click.Choice(["pipeline", "agent"]), help="pipeline fails fast; agent retries and repairs"
)
pairs = click.option(
    "--set", "pairs", multiple=True, metavar="NAME=VALUE", help="a parameter of the pipeline"
)
follows = click.option(
    "--continue",
    "follows",
    type=Identifier(),
    metavar="RUN",
    shell_complete=complete_run,
    help="follow up an earlier run; `last` is the workspace's latest request",
)
workspace = click.option(
    "--workspace", type=PATH, metavar="DIR", help="the folder that steps work in; by default this one"
)
_allow = click.option(
    "--allow", multiple=True, metavar="LIST", help="write, execute or agents' ids, to run unasked"
)
_max_rounds = click.option(
    "--max-rounds", type=Count(), metavar="N", help="the most turns, or rounds of repair"
)
_budgets = (
    click.option("--max-seconds", type=Amount(), metavar="N", help="stop the run after this long"),
    click.option("--max-tokens", type=Count(10**12), metavar="N", help="stop it after this many tokens"),
    click.option("--max-cost", type=Amount(), metavar="USD", help="stop it once its model calls cost this"),
)


def starting(function: F) -> F:
    """The options that `submit.start` takes."""
    for option in (*_budgets, _max_rounds, workspace, mode, _allow, as_json):
        function = option(function)
    return function
