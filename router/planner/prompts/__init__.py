"""The prompts, one to a file."""

from functools import cache
from importlib.resources import files


def prompt(name: str, **values: object) -> str:
    """A prompt with each `<<key>>` filled. Inserted text is never read again."""
    parts = _text(name).replace(">>", "<<").split("<<")
    return "".join(str(values[part]) if index % 2 else part for index, part in enumerate(parts)).strip()


@cache
def _text(name: str) -> str:
    return (files(__name__) / f"{name}.md").read_text(encoding="utf-8")
