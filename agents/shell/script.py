"""Turns a command with inserted values into a bash script in which they are only ever data.

Each value becomes a variable, and bash does not read a variable's text as code. `rule` refuses the commands
that might hand it to something that does.
"""

import re
import shlex
from functools import lru_cache
from pathlib import Path

from switchboard import InputError, Template
from switchboard.agents.shell.rule import check
from switchboard.agents.shell.scanner import scan
from switchboard.agents.shell.syntax import HOLE
from switchboard.agents.shell.values import Values
from switchboard.text import clip, redact

_SHOWN_CHARS = 2000  # of a value, which the input has whole
_ARGUMENT_CHARS = 20_000  # Linux takes 128 KiB in one argument, and quoting adds to the length
_scan_once = lru_cache(maxsize=16)(scan)  # the items of a `for_each` differ only in their values


def to_script(command: Template) -> str:
    """The command, with value N taken from the variable `_switchboard_N`."""
    if any(HOLE in text for text in (*command.parts, *command.values)):
        raise InputError("A command cannot hold a NUL character. Pass that text as `stdin`.")
    source = HOLE.join(command.parts)
    if not command.values:
        return source
    try:
        text, script = _scan_once(source, range(len(command.values)))
        check(script, Values(command.values, command.chosen))
    except RecursionError:
        raise InputError("The command nests too deeply.") from None
    return text


def spelled_out(command: Template) -> str | None:
    """The command as bash gets it, if writing its values into it would read as something else."""
    if all(shlex.quote(value) == value for value in command.values):
        return None
    values = (
        f"value_{n + 1}={shlex.quote(clip(redact(value), _SHOWN_CHARS))}"
        for n, value in enumerate(command.values)
    )
    script = re.sub(
        r"\$\{_switchboard_(\d+)\}", lambda hole: f"${{value_{int(hole[1]) + 1}}}", to_script(command)
    )
    return "\n".join(["Each inserted value is one word, and never code. It runs as:", *values, script, ""])


def with_values(script: str, values: list[str], file: Path, seen_as: Path | None = None) -> str:
    """A script that first reads its variables from `file`, since arguments are limited in size."""
    if len(script) > _ARGUMENT_CHARS:
        script, values = f'eval "$_switchboard_{len(values)}"', [*values, script]
    if not values:
        return script
    file.write_bytes("".join(f"{value}\0" for value in values).encode())
    read = "LC_ALL=C IFS= read -rd '' _switchboard_$_switchboard"
    loop = (
        f"for _switchboard in {{0..{len(values) - 1}}}; do {read}; done <{shlex.quote(str(seen_as or file))}"
    )
    return f"{loop} || exit; {script}"  # on one line, so that bash's messages keep their line numbers
