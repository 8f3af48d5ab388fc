"""The tasks by name."""

from random import Random

from benchmarks.tasks import coding, office
from benchmarks.tasks.task import Task

_BUILDERS = {
    "unnamed-bug": coding.unnamed_bug,
    "stacked-bugs": coding.stacked_bugs,
    "passing-tests": coding.passing_tests,
    "rename": coding.rename,
    "feature": coding.feature,
    "convention": coding.convention,
    "documents": office.documents,
    "report": office.report,
    "conversation": office.conversation,
    "impossible": office.impossible,
    "csv-figure": office.csv_figure,
    "wide-lookup": office.wide_lookup,
    "tidy": office.tidy,
}
NAMES = list(_BUILDERS)


def build(name: str, seed: int, site: str) -> Task:
    """`site` is the address at which the task's pages will be."""
    return _BUILDERS[name](Random(f"{name} {seed}"), site)
