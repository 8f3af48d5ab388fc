"""What the sandbox adds to a command, on a real dataflow, as the workspace grows."""

import asyncio
import statistics
import time

from benchmarks.stage import Client, alternate, folder, spread, table

SHAPES = [(5_000, 500), (50_000, 500), (50_000, 5_000)]  # files and folders


def main(quick):
    with folder() as project:
        project.up(["shell"], observers=False)
        rows = [asyncio.run(measure(project, *shape, 10 if quick else 50)) for shape in SHAPES]
    times = ["First command, ms", "Later ones, ms", "With no sandbox, ms", "Added, ms"]
    table(["Files", "Folders", *times], rows)


async def measure(project, files, folders, repeats):
    workspace, client = project.dir / f"{files}-{folders}", Client(project)
    fill(workspace, files, folders)

    def command(author):
        pipeline = {"steps": [{"run": "cat 0/0/0.txt"}]}
        return client.run(pipeline=pipeline, author=author, workspace=str(workspace))

    began = time.perf_counter()
    await command("model")
    first = time.perf_counter() - began
    times = await alternate({"inside": lambda: command("model"), "bare": lambda: command("person")}, repeats)
    client.close()
    added = statistics.median(times["inside"]) - statistics.median(times["bare"])
    shown = [f"{first * 1000:.0f}", spread(times["inside"]), spread(times["bare"]), f"{added * 1000:.0f}"]
    return [f"{files:,}", f"{folders:,}", *shown]


def fill(workspace, files, folders):
    """One folder in 250 also has a `.env` to hide."""
    for number in range(folders):
        (place := workspace / str(number // 50) / str(number % 50)).mkdir(parents=True)
        for name in range(files // folders):
            (place / f"{name}.txt").write_text("text\n")
        if number % 250 == 0:
            (place / ".env").write_text("KEY=made-up\n")
