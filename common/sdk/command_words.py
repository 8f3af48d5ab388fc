"""The programs, scripts and globs that a command spells out. A word too many only costs a look."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from string import Template
from typing import Any, NamedTuple

_PROGRAM = re.compile(r"(?<![\w/.$-])\w[\w.+-]*(?![\w/=])")
_BARE = r"""[^\s;&|()<>`'"=]"""
_QUOTED = r""""[^"\n]*"|'[^'\n]*'"""
_WORD = rf"(?:{_QUOTED}|{_BARE})+"
_FOLDER = re.compile(rf"\b(?:cd|pushd)\s+(?:--\s+)?({_WORD})")
_SCRIPT = re.compile(
    r"\.(?:sh|bash|zsh|py|js|mjs|cjs|ts|rb|pl|php|lua|r|jl|awk|sed|jq|sql|ps1|jar)\Z", re.IGNORECASE
)


class _Words(NamedTuple):
    """Each inserted value is its number between NULs."""

    programs: list[str]
    files: list[str]
    folders: list[str]
    globs: list[str]


class Command:
    def __init__(self, sent: Any, cwd: str, variables: Mapping[str, str]) -> None:
        """`sent` is the value of a `Template` field."""
        apart: dict[str, Any] = sent if isinstance(sent, dict) else {"parts": [str(sent)], "values": []}
        self._words = _words(tuple(apart["parts"]))
        self._values: list[str] = apart["values"]
        self._chosen: list[bool] = apart.get("chosen") or []
        self.variables = variables
        self._folders = [os.path.join(os.path.expanduser(cwd), "") if cwd else ""]  # each ready for a name
        self._folders += [
            os.path.join(self._folders[0], self._filled(each), "") for each in self._words.folders
        ]

    def programs(self) -> list[str]:
        """Names to look for on PATH. Of inserted values, only a person's can be one."""
        if not self._chosen:
            return self._words.programs
        chosen = (value for value, is_chosen in zip(self._values, self._chosen, strict=False) if is_chosen)
        return [*self._words.programs, *filter(_PROGRAM.fullmatch, chosen)]

    def paths(self) -> Iterator[str]:
        """From the workspace: what may be a script, or a program that is called by its path."""
        for word in self._words.files:
            if "/" in (name := self._filled(word)) or is_script(name):
                for folder in self._folders:
                    yield name if name.startswith("/") else folder + name

    def globs(self) -> Iterator[str]:
        """Those inside the workspace, as Python's `glob` reads them."""
        for word in self._words.globs:
            for folder in self._folders:
                pattern = os.path.normpath(os.path.join(glob.escape(folder), self._filled(word, escape=True)))
                if not pattern.startswith(("/", "../")):
                    yield pattern

    def _filled(self, word: str, escape: bool = False) -> str:
        values = list(map(glob.escape, self._values)) if escape else self._values
        pieces = word.split("\0")
        if "$" in word:
            pieces[::2] = [Template(each).safe_substitute(self.variables, PWD=".") for each in pieces[::2]]
        pieces[1::2] = [values[int(number)] for number in pieces[1::2]]
        return "".join(pieces).replace("\0", "")


def is_script(name: str) -> bool:
    return bool(_SCRIPT.search(name))


@lru_cache(maxsize=64)  # the items of a step have the same parts
def _words(parts: tuple[str, ...]) -> _Words:
    parts = tuple(part.replace("\0", "") for part in parts)
    text = parts[0] + "".join(f"\0{number}\0{part}" for number, part in enumerate(parts[1:]))
    whole = re.findall(_WORD, text)
    within_quotes = re.findall(f"{_BARE}+", text)  # as in `bash -c "./tool.sh x"`
    patterns = (word for word in whole if "*" in re.sub(_QUOTED, "", word) and re.search("[/.]", word))
    return _Words(
        programs=list(dict.fromkeys(_PROGRAM.findall(" ".join(parts)))),
        files=_plain([*whole, *within_quotes]),
        folders=_plain(_FOLDER.findall(text)),
        globs=_plain(list(patterns)),
    )


def _plain(words: list[str]) -> list[str]:
    unquoted = (re.sub(_QUOTED, lambda match: match[0][1:-1], word) for word in words)
    return list(dict.fromkeys(re.sub(r"\A~(?=/)", "$HOME", word) for word in unquoted))
