"""Turns a command with inserted values into a bash script in which they are only ever data.

Each value becomes a variable, and bash does not read a variable's text as code. This scanner only chooses
the quotes around each variable, and refuses the places where bash or another program would evaluate it.
"""

import re
import shlex
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NoReturn

from common import Template
from common.errors import InputError
from common.text import one_line

_HOLE = "\0"  # no command can hold one
_ARGUMENT_CHARS = 20_000  # Linux takes 128 KiB in one argument, and quoting adds to the length
_VARIABLE = re.compile(r"\$\{_switchboard_([0-9]+)\}")
_OPERATOR = r"<<<|&>>?|[<>][>&|]?|;;&?|;&|[;&|]"
_HEREDOC = r"""<<(-?)[ \t]*((?:'[^']*'|"[^"]*"|\\.|[^\s;&|<>()'"\\])+)"""
_REDIRECTIONS = {"<", ">", ">>", ">|", "&>", "&>>"}
_KEYWORDS = {"if", "then", "elif", "else", "while", "until", "do", "!", "{", "time", "command", "builtin"}
_COMPARISONS = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}
_SHELL = re.compile(r"(?:.*/)?(?:ba|da|k|z)?sh")
_LANGUAGE = re.compile(r"(?:.*/)?(?:python[0-9.]*|node|perl|ruby)")
# Bash runs a command inside an array index, in any text that it takes as a number or as a variable's name.
_INDEXED_COMMAND = re.compile(r"(?>.*?\w\[).*(?:\$\(|`)", re.DOTALL)
_EVALUATES = re.compile(
    r"\(\((?![0-9\s+*/%<>-]*\)\))|\$\[|\$\{(?:!|#?\w+(?:\[[^@*]|:[^-=+?]))|\]\+?="
    r"|\[\[.*\s-(?:eq|ne|[lg][te])\s"
    r"|(?:\[|\btest|\bprintf)\s+-v\s|\b(?:declare|typeset|local)\s+-|\blet\s|\b(?:unset|read)\s[^;|&<\n]*[\0$]"
)


def to_script(command: Template) -> str:
    """The command, with value N taken from the variable `_switchboard_N`."""
    if any(_HOLE in text for text in (*command.parts, *command.values)):
        raise InputError("A command cannot hold a NUL character. Pass that text as `stdin`.")
    source = _HOLE.join(command.parts)
    if not command.values:
        return source
    try:
        script = _Scanner(source, command.values, [0]).code()
    except RecursionError:
        raise InputError("The command nests too deeply.") from None
    if _EVALUATES.search(source):
        for value in filter(_INDEXED_COMMAND.match, command.values):
            _refuse(value, "a command that does arithmetic or indexes an array", "Pass it as `stdin`.")
    return script


def with_values(script: str, values: list[str], file: Path) -> str:
    """A script that first reads its variables from `file`, since arguments are limited in size."""
    if len(script) > _ARGUMENT_CHARS:
        script, values = f'eval "$_switchboard_{len(values)}"', [*values, script]
    if not values:
        return script
    file.write_bytes("".join(f"{value}\0" for value in values).encode())
    read = "LC_ALL=C IFS= read -rd '' _switchboard_$_switchboard"
    loop = f"for _switchboard in {{0..{len(values) - 1}}}; do {read}; done <{shlex.quote(str(file))}"
    return f"{loop} || exit; {script}"  # on one line, so that bash's messages keep their line numbers


def _refuse(value: str, place: str, fix: str) -> NoReturn:
    raise InputError(f"The inserted text '{one_line(value, 60)}' could run as code in {place}. {fix}")


@dataclass
class _Heredoc:
    slot: int  # of its operator in the output
    dash: str
    word: str
    command: list[str]


@dataclass
class _Scanner:
    """Each method consumes one construct and returns it rewritten."""

    source: str
    values: list[str]
    used: list[int]  # how many holes are filled, shared with the scanners of nested text
    at: int = 0
    testing: bool = False  # inside [[ ]]

    def take(self, pattern: str) -> str:
        match = re.compile(pattern, re.DOTALL).match(self.source, self.at)
        self.at = match.end() if match else self.at
        return match[0] if match else ""

    def hole(self) -> str:
        self.used[0] += 1
        return f"${{_switchboard_{self.used[0] - 1}}}"

    def fill(self, text: str, before: str = "", after: str = "") -> str:
        return re.sub(_HOLE, lambda _: before + self.hole() + after, text)

    def nested(self, source: str) -> "_Scanner":
        return _Scanner(source, self.values, self.used)

    def code(self, closer: str = "") -> str:
        out: list[str] = []
        words: list[str] = []
        heredocs: list[_Heredoc] = []
        cases = 0
        while self.at < len(self.source):
            if text := self.take(r"[ \t]+|\\\n|#[^\n]*"):
                out.append(self.fill(text))
            elif text := self.take(_HEREDOC):
                if _HOLE in text:
                    raise InputError("Inserted text cannot be the end marker of a here-document.")
                dash, word = re.findall(_HEREDOC, text)[0]
                heredocs.append(_Heredoc(len(out), dash, word, words))
                out.append(text)
            elif text := self.take(r"[0-9]+(?=[<>])"):  # a descriptor
                out.append(text)
            elif self.take(r"\(\("):
                out.append("((" + self.arithmetic("(", ")", 2))
            elif self.take(r"\("):
                out.append("(" + self.code(")"))
            elif text := self.take(rf"\n|\)|{_OPERATOR}"):
                out.append(text)
                if text == ">&":  # bash expands this word twice
                    out.append(self.number(self.take(r"[ \t]*") + self.word()))
                elif text in _REDIRECTIONS:  # the file is no word of the command
                    out.append(self.take(r"[ \t]*") + self.word())
                elif text == closer and not cases:
                    break
                elif "<" not in text and ">" not in text:
                    self.check(words)
                    words = []
                while text == "\n" and heredocs:
                    out.append(self.heredoc(heredocs.pop(0), out))
            else:
                out.append(word := self.word())
                if not words:
                    cases = max(0, cases + (word == "case") - (word == "esac"))
                if words or word not in _KEYWORDS:
                    words.append(word)
        self.check(words)
        return "".join(out)

    def word(self) -> str:
        out = ""
        while text := self.single() or self.double() or self.expansion('"') or self.take(r"[^ \t\n;&|<>()]"):
            out += text
        return out

    def single(self) -> str:
        if text := self.take(r"\$'(?:\\.|[^'])*'?"):
            text = re.sub(r"\\(.)", lambda pair: "\\" * (pair[1] == _HOLE) + pair[0], text, flags=re.DOTALL)
            return self.fill(text, "'\"", "\"$'")
        return self.fill(self.take(r"'[^']*'?"), "'\"", "\"'")

    def double(self) -> str:
        return '"' + self.quoted('"') if self.take('"') else ""

    def quoted(self, closer: str = "") -> str:
        """The rest of a double-quoted string, or a whole here-document."""
        out = ""
        while self.at < len(self.source) and not (closer and self.take(closer)):
            out += self.expansion("", bool(closer)) or self.take(r'.[^\0\\$`"]*')
        return out + closer

    def expansion(self, quote: str, in_string: bool = False) -> str:
        """A hole, an escape or a substitution. `quote` is what a hole needs around it here."""
        if text := self.take(r"[\\$]?\0"):
            return ("\\" + text[0] if text[1:] else "") + quote + self.hole() + quote
        if text := self.take(r"\\.|\$\$(?!\0)"):
            return text
        if self.take(r"\$\(\("):
            return "$((" + self.arithmetic("(", ")", 2)
        if self.take(r"\$\["):
            return "$[" + self.arithmetic("[", "]")
        if self.take(r"\$\("):
            return "$(" + self.code(")")
        if text := self.take(r"\$\{\w+(?::?[-=+?]|[#%/])"):
            while self.at < len(self.source) and not self.take(r"\}"):
                text += (quote and self.single()) or self.double() or self.expansion('"') or self.take(".")
            return text + "}"
        if self.take(r"\$\{"):
            return "${" + self.arithmetic("{", "}")
        if _HOLE not in (text := self.take(r"`(?:\\.|[^`])*`")):
            return text
        inner = re.sub(r'\\([\\$`"])' if in_string else r"\\([\\$`])", r"\1", text[1:-1])
        return "`" + re.sub(r"[\\`]", r"\\\g<0>", self.nested(inner).code()) + "`"

    def arithmetic(self, opener: str, closer: str, depth: int = 1) -> str:
        out = ""
        while depth and self.at < len(self.source):
            text = self.single() or self.double() or self.expansion("") or self.take(".")
            depth += (text == opener) - (text == closer)
            out += text
        return self.number(out)

    def heredoc(self, doc: _Heredoc, out: list[str]) -> str:
        marker = re.sub(r"""'([^']*)'|"([^"]*)"|\\(.)""", r"\1\2\3", doc.word)
        last = ("\t*" if doc.dash else "") + re.escape(marker) + r"(?:\n|\Z|(?=\)))"
        body = self.take(rf"(?:(?!{last})(?:[^\n]*\n|[^\n]+))*")
        end = self.take(last)
        if _HOLE in body and marker == doc.word:
            body = self.nested(body).quoted()
        elif _HOLE in body:  # a quoted marker turns variables off, so the body is escaped instead
            out[doc.slot], end = f"<<{doc.dash}SWITCHBOARD_END", "SWITCHBOARD_END\n"
            body = self.fill(re.sub(r"[\\$`]", r"\\\g<0>", body))
        words = [word for word in doc.command if word in ("-", "-s") or not word.startswith("-")]
        for program, following in pairwise([*words, "-"]):
            if following in ("-", "-s"):
                self.program(program, body)
        return body + end

    def check(self, words: list[str]) -> None:
        """Looks at one simple command for words that are evaluated."""
        for index, word in enumerate(words):
            self.testing = word == "[[" or (self.testing and word != "]]")
            if self.testing and word in _COMPARISONS:
                self.number("".join(words[max(0, index - 1) : index + 2]))
            elif index and words[0] == "let":
                self.number(word)
            elif index and words[0] in ("eval", "trap"):
                self.program("sh", word)
            elif _SHELL.fullmatch(word) or _LANGUAGE.fullmatch(word):
                flag = "-[a-zA-Z]*c" if _SHELL.fullmatch(word) else "-[a-zA-Z]*[ce]|--eval|--print"
                flag += "|-p" * word.endswith("node")
                for previous, argument in pairwise(words[index:]):
                    if re.fullmatch(flag, previous):
                        self.program(word, argument)
                    if not argument.startswith("-") and not re.fullmatch("-[a-z]*[oOWX]", previous):
                        break  # the rest are the script's own arguments

    def number(self, text: str) -> str:
        self.require(text, r"-?[0-9]+\s*", "arithmetic", "Only a whole number can stand there.")
        return text

    def program(self, name: str, source: str) -> None:
        fix = "Pass it as an argument, in `env` or as `stdin`."
        if _SHELL.fullmatch(name):
            self.require(source, r"[\w./:@%+,-]*", "a script that a shell reads again", fix)
        elif _LANGUAGE.fullmatch(name):
            self.require(source, r"[\w ./:+,-]*", f"the program given to {name}", fix)

    def require(self, text: str, harmless: str, place: str, fix: str) -> None:
        for index in map(int, _VARIABLE.findall(text)):
            if index < len(self.values) and not re.fullmatch(harmless, self.values[index]):
                _refuse(self.values[index], place, fix)
