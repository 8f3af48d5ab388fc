"""Plain commands from the command line, against Snakemake and make. They are given both cores."""

import asyncio
import shutil
import subprocess
from functools import partial

from benchmarks.stage import DEFAULT, SNAKEMAKE, alternate, folder, ratio, spread, table
from tests.project import SWITCHBOARD

PIPELINE = """
steps:
  - for_each: {numbers}
    run: echo {{{{item}}}} > out/{{{{item}}}}.txt
"""
SNAKEFILE = """
rule all:
    input: expand("out/{{n}}.txt", n={numbers})

rule write:
    output: "out/{{n}}.txt"
    shell: "echo {{wildcards.n}} > {{output}}"
"""
MAKEFILE = """
all: {targets}
out/%.txt:
\t@echo $* > $@
"""


async def work(project, size, *command):
    out = project.dir / "out"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    subprocess.run(command, cwd=project.dir, env=project.env, capture_output=True, check=True)
    assert len(list(out.iterdir())) == size


def measure(project, size, peer, repeats):
    numbers = list(range(size))
    project.write("work.yaml", PIPELINE.format(numbers=numbers))
    project.write("Snakefile", SNAKEFILE.format(numbers=numbers))
    project.write("Makefile", MAKEFILE.format(targets=" ".join(f"out/{n}.txt" for n in numbers)))
    commands = {"ours": [SWITCHBOARD, "run", "work.yaml"], "theirs": peer}
    contestants = {name: partial(work, project, size, *command) for name, command in commands.items()}
    times = asyncio.run(alternate(contestants, repeats))
    return [*map(spread, times.values()), f"{ratio(times['theirs'], times['ours']):.2f}"]


def main(quick):
    repeats, snakemake = 2 if quick else 9, [SNAKEMAKE, "--cores", "2"]
    with folder() as project:
        project.wire(DEFAULT)
        rows = [
            ["One command, no dataflow up", "Snakemake", *measure(project, 1, snakemake, repeats)],
            ["200 commands, no dataflow up", "Snakemake", *measure(project, 200, snakemake, repeats)],
        ]
        project.start()
        for label, make in (("make", []), ("make, with bash", ["SHELL=/bin/bash"])):
            rows.append(
                ["200 commands, dataflow up", label, *measure(project, 200, ["make", "-j2", *make], repeats)]
            )
    table(["Work", "Peer", "Switchboard, ms", "Peer, ms", "Times as fast"], rows)
