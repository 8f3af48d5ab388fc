"""Searching a folder of documents for the first time, and again."""

import os
import random
import shutil
import string
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from benchmarks.stage import ratio, spread, table
from switchboard.agents.file_op import agent
from tests import documents
from tests.steps import Step


def main(quick):
    count = 200 if quick else 2000
    first, second = [], []
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, SWITCHBOARD_PROJECT=folder):
        fill(Path(folder), count)
        step = Step(agent, folder, author="model")
        for _ in range(1 if quick else 3):
            shutil.rmtree(Path(folder, ".switchboard"), ignore_errors=True)
            for times, number in ((first, 4), (second, 7)):
                began = time.perf_counter()
                hits = step(op="search", query=f"invoice-{number:04}")
                times.append(time.perf_counter() - began)
                assert [Path(hit["path"]).stem for hit in hits] == [str(number)]
    row = [f"{count:,}", spread(first), spread(second), f"{ratio(second, first):.3f}x"]
    table(["Documents", "First search, ms", "Second, for other words", "Ratio"], [row])


def fill(folder, count):
    """The four kinds in turn, each with 30 lines of ten words."""
    dice = random.Random(1)
    words = ["".join(dice.choices(string.ascii_lowercase, k=6)) for _ in range(5000)]
    kinds = [
        ("pdf", lambda lines: documents.pdf("\n".join(lines))),
        ("docx", lambda lines: documents.docx(*lines)),
        ("xlsx", lambda lines: documents.xlsx(Sheet=[line.split(maxsplit=2) for line in lines])),
        ("pptx", lambda lines: documents.slides("\n".join(lines))),
    ]
    for number in range(count):
        suffix, make = kinds[number % len(kinds)]
        lines = [f"invoice-{number:04}", *(" ".join(dice.choices(words, k=10)) for _ in range(30))]
        (folder / f"{number}.{suffix}").write_bytes(make(lines))
