"""A rerun in which everything is up to date, against Snakemake. Both are timed as whole commands."""

import asyncio
import json
import shutil
import subprocess

from benchmarks.stage import SNAKEMAKE, alternate, folder, ratio, spread, table
from tests.project import SWITCHBOARD

PIPELINE = """
steps:
  - id: copy
    for_each: in/*.txt
    max_parallel: 4
    run: cp {{item}} out/{{item.name}}
    sources: "{{item}}"
    outputs: out/{{item.name}}
"""
SNAKEFILE = """
rule all:
    input: expand("out/{name}.txt", name=glob_wildcards("in/{name}.txt").name)

rule copy:
    input: "in/{name}.txt"
    output: "out/{name}.txt"
    shell: "cp {input} {output}"
"""
PEER = [SNAKEMAKE, "--cores", "4"]


def measure(project, size, repeats):
    ours, theirs = project.dir / f"ours-{size}", project.dir / f"theirs-{size}"
    for number in range(size):
        project.write(ours / f"in/{number:05}.txt", f"{number}\n" * 1000)
    (ours / "out").mkdir()
    shutil.copytree(ours, theirs)
    project.write(theirs / "Snakefile", SNAKEFILE)
    switchboard = [SWITCHBOARD, "run", project.write("copy.yaml", PIPELINE), "--workspace", ours]

    def call(argv, cwd):
        return subprocess.run(argv, cwd=cwd, env=project.env, capture_output=True, text=True, check=True)

    async def rerun_ours():
        assert f"copy cached ({size:,} items)" in call(switchboard, project.dir).stderr

    async def rerun_theirs():
        done = call(PEER, theirs)
        assert "Nothing to be done" in done.stdout + done.stderr

    assert json.loads(call([*switchboard, "--json"], project.dir).stdout)["step_count"] == size + 1
    call(PEER, theirs)
    times = asyncio.run(alternate({"ours": rerun_ours, "theirs": rerun_theirs}, repeats))
    return [f"{size:,}", *map(spread, times.values()), f"{ratio(times['theirs'], times['ours']):.1f}"]


def main(quick):
    with folder() as project:
        project.up(["shell"])
        rows = [measure(project, size, 3 if quick else 9) for size in (100, 1000)]
    table(["Items, all up to date", "Switchboard, ms", "Snakemake, ms", "Times as fast"], rows)
