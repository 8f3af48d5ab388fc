"""List schedules, webhooks and watched files, or release a held one."""

import shlex
from typing import TYPE_CHECKING

import click

from switchboard.common.errors import InputError
from switchboard.common.paths import project_dir
from switchboard.nodes.cli import options
from switchboard.nodes.cli.command import command
from switchboard.nodes.cli.display.output import put, put_json, put_table
from switchboard.nodes.cli.display.records import local_time
from switchboard.nodes.dataflow.api import route
from switchboard.nodes.dataflow.launcher import Launcher
from switchboard.nodes.dataflow.terminal import note

if TYPE_CHECKING:
    from switchboard.nodes.client.triggers.registry import TriggerView


@command("--json")
@click.argument(
    "words", nargs=-1, metavar="[release FILE VERSION]", help="the list prints this for a held file"
)
@options.as_json
def triggers(words: tuple[str, ...], as_json: bool) -> None:
    match words:
        case [] | ["list"]:
            method, path, body = "GET", route("triggers"), None
        case ["release", file, version]:
            method, path, body = "POST", route("triggers", "release"), {"file": file, "version": version}
        case _:
            raise InputError("Use `triggers`, or `triggers release FILE VERSION` as that list prints it.")
    launcher = Launcher(project_dir())
    with launcher.attached() as api:
        found: list[TriggerView] = api.call(method, path, body)
        is_served, url = not api.get(route("status"))["temporary"], launcher.api.endpoint()["url"]
    if as_json:
        return put_json(found)
    if not found:
        return note("No pipeline here, or under pipelines/, has a `schedule` or an `on`.")
    put_table([["PIPELINE", "KIND", "ON", "NEXT", "LAST RUN"], *(_row(each) for each in found)])
    for remark in dict.fromkeys(_remark(each) for each in found if each["error"]):
        put(f"\n{remark}")
    if not is_served:
        note("\nNone of them starts a run until `switchboard up` runs, or `switchboard service install`.")
    elif any(each["kind"] == "webhook" for each in found):
        note(f"\nWebhooks are served at {url}.")


def _row(trigger: "TriggerView") -> list[str]:
    due = local_time(trigger["next"]) if trigger["next"] else "-"
    state = "held" if trigger["held"] else "see below" if trigger["error"] else due
    run = trigger["last"]
    last = f"{run['id']} {run['status']}, {local_time(run['created'])}" if run else "-"
    return [trigger["name"], trigger["kind"], trigger["on"], state, last]


def _remark(trigger: "TriggerView") -> str:
    if not (held := trigger["held"]):
        return f"{trigger['name']}: {trigger['error']}"
    release = shlex.join(["switchboard", "triggers", "release", held["file"], held["version"]])
    return f"{trigger['name']}: {held['file']} {held['reason']}. Read it, and then:\n  {release}"
