"""Accepts a value only where it can be shown to be data.

A number is data anywhere. Other text may stand in code only as a plain argument or inside a literal. Where
code is not written out in the command, the text is not traced through pipes, files and variables: every
value that the script has met by then is taken to arrive there.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NoReturn, assert_never

from switchboard import InputError
from switchboard.agents.shell import programs
from switchboard.agents.shell.programs import Language
from switchboard.agents.shell.scanner import scan
from switchboard.agents.shell.syntax import COMPUTED, HOLE, Command, Script, Word
from switchboard.agents.shell.uses import (
    Argument,
    Assigned,
    Code,
    File,
    Input,
    Limited,
    Number,
    Unknown,
    Use,
    uses_of,
)
from switchboard.text import one_line

_NUMBER = r"(?:-?[0-9]+(?:\.[0-9]+)*\s*)?"
_PLAIN_WORD = r"[\w./:@%+,-]*"
_PLAIN_WORDS = r"[\w ./:+,=?~-]*"
_POSITIONAL = r"[0-9]+|[@*]"
_SET_BY_BASH = rf"{_POSITIONAL}|_.*|BASH_.*|REPLY|MAPFILE|OPTARG|(?:OLD)?PWD|DIRSTACK|"
_AS_PARAMETER = """Pass it as an argument, as in sh -c 'echo "$1"' sh {{x}}, or as `stdin`."""


def check(script: Script, values: list[str]) -> None:
    """Raises an InputError for the first value that might be more than data."""
    rule = _Rule(script, values)
    for command, use in rule.uses:
        rule.judge(command, use)


class _Rule:
    def __init__(self, script: Script, values: list[str]) -> None:
        self.values = values
        self.in_order = True
        self.feeds = False
        self.commands: list[Command] = []  # with those of the shell code in their words
        self.uses: list[tuple[Command, Use]] = []
        self.assigned: dict[str, list[Word]] = defaultdict(list)
        self.last_set: dict[str, int] = {}  # the last statement that may set each variable
        self.named_by: dict[str, list[tuple[Command, Word]]] = defaultdict(list)  # for each file name
        self.run_by: dict[str, set[Command]] = defaultdict(set)
        self.end = max(command.statement for command in script.commands)
        self.first_use = {hole: each.statement for each in script.commands for hole in each.holes}
        # Only these can do harm by a path that is not traced, and the earliest is the one to name.
        self.texts = sorted(hole for hole in self.first_use if not re.fullmatch(_NUMBER, values[hole]))
        self.read(script)
        self.indexed = self.with_indexed_command()

    def read(self, script: Script) -> None:
        self.in_order &= script.in_order
        self.feeds |= script.feeds
        for command in script.commands:
            self.commands.append(command)
            self.note_names(command)
            for use in uses_of(command, self.values):
                self.note(command, use)

    def note(self, command: Command, use: Use) -> None:
        if isinstance(use, Input) and (stdin := command.stdin):
            if "<<" in stdin.operator:
                use = Code(stdin.word, use.reader, use.language)
            elif stdin.operator == "<" and stdin.word.matches(r"(?!/dev/|/proc/)[\w./-]+"):
                use = File(stdin.word)
        self.uses.append((command, use))
        if isinstance(use, Assigned):
            self.assigned[use.name].append(use.word)
        elif isinstance(use, File):
            self.run_by[self.file_name(use.word)].add(command)
        elif isinstance(use, Code) and use.language is None:
            self.read_again(command, use)

    def read_again(self, command: Command, code: Code) -> None:
        """Shell code in a word is held to the same rule."""
        names = (expansion.name for expansion in code.word.expansions)
        source = re.sub(COMPUTED, lambda _: f"${{{next(names) or '_'}}}", code.word.shape)
        _, script = scan(source, code.word.holes)
        runs_later = re.fullmatch(f"trap|{programs.COMMAND_SETTINGS}", code.reader)
        for inner in script.commands:
            inner.runs_once = False
            inner.statement = self.end if runs_later else command.statement
        self.read(script)

    def note_names(self, command: Command) -> None:
        """Any mention of a variable may set it, and any mention of a file may write it."""
        for word in (*command.words, *command.assignments, *command.numbers):
            for name in re.findall(r"[A-Za-z_]\w*", word.shape.partition("=")[0]):
                self.last_set[name] = max(command.statement, self.last_set.get(name, 0))
        only_reads = bool(command.words) and command.words[0].matches(programs.READERS)
        targets = [each.word for each in command.redirections if ">" in each.operator]
        for word in (*targets, *command.assignments, *([] if only_reads else command.words[1:])):
            self.named_by[self.file_name(word)].append((command, word))

    def file_name(self, word: Word) -> str:
        return re.split("[/=]", word.filled(self.values))[-1]

    def judge(self, command: Command, use: Use) -> None:
        match use:
            case Code(word, reader, language):
                self.code(command, word, reader, language)
            case Input(reader, language):
                if self.feeds:
                    fix = language.fix if language else _AS_PARAMETER
                    self.forbid(self.met_by(command.statement), f"the program that {reader} reads", fix)
            case File():
                place = f"the file {one_line(self.file_name(use.word), 60)}, which this command also runs"
                fix = "Keep the file's text fixed, and pass the inserted text to it as an argument."
                self.forbid(self.written_to(command, use), place, fix)
            case Unknown(place, fix, word):
                self.forbid(
                    self.within(command, word) if word else self.met_by(self.horizon(command)), place, fix
                )
            case Limited(word, danger, place, fix):
                for hole in self.held(word):
                    if re.search(danger, self.values[hole], re.DOTALL):
                        self.refuse(hole, f"could run as code in {place}", fix)
            case Argument():
                self.argument(command, use)
            case Number(word):
                self.number(word)
            case Assigned():
                pass
            case _:
                assert_never(use)

    def horizon(self, command: Command) -> int:
        """The last statement that a command can act on. Some change what later ones do."""
        lasts = not command.words or command.words[0].matches("alias|hash|export|declare|typeset|local|read")
        return self.end if lasts else command.statement

    def met_by(self, statement: int) -> Iterator[int]:
        return (hole for hole in self.texts if not self.in_order or self.first_use[hole] <= statement)

    def met_before(self, command: Command) -> Iterator[int]:
        """A command's words are expanded before it has done anything with its own arguments."""
        runs_once = command.runs_once and self.in_order
        own = {hole for word in command.words for hole in word.holes} if runs_once else set()
        return (hole for hole in self.met_by(command.statement) if hole not in own)

    def within(self, command: Command, word: Word) -> Iterator[int]:
        """The values that can be in a word's text."""
        yield from word.holes
        yield from self.through_expansions(command, word)

    def through_expansions(self, command: Command, word: Word) -> Iterator[int]:
        for expansion in word.expansions:
            yield from self.within(command, expansion.inner)
            if re.fullmatch(_SET_BY_BASH, expansion.name):
                yield from self.met_before(command)
            elif expansion.name in self.last_set:
                yield from self.met_by(min(command.statement, self.last_set[expansion.name]))

    def sources(self, names: Iterable[str]) -> list[Word]:
        """The words that were assigned to these variables, directly or by way of others."""
        found: list[Word] = []
        waiting, seen = list(names), set()
        while waiting:
            name = re.sub(rf"\A(?:{_POSITIONAL})\Z", "@", waiting.pop())
            if name not in seen:
                seen.add(name)
                for word in self.assigned.get(name, ()):
                    found.append(word)
                    waiting += [expansion.name for expansion in word.expansions]
        return found

    def parts(self, word: Word) -> list[Word]:
        """A word, and those whose text it takes by assignment."""
        inner = [part for expansion in word.expansions for part in self.parts(expansion.inner)]
        return [word, *inner, *self.sources(expansion.name for expansion in word.expansions)]

    def held(self, word: Word) -> list[int]:
        return [hole for part in self.parts(word) for hole in part.holes]

    def written_to(self, command: Command, file: File) -> Iterator[int]:
        """The values that may be in a file by the time that it runs."""
        name = self.file_name(file.word)
        if not self.named_by[name]:
            return
        runners = self.run_by[name]
        names_or_arguments = {hole for runner in runners for word in runner.words for hole in word.holes}
        in_name = {self.values[hole] for hole in file.word.holes}
        for _, word in self.named_by[name]:
            names_or_arguments |= {hole for hole in word.holes if self.values[hole] in in_name}
        for writer, word in self.named_by[name]:
            redirected = any(word is each.word for each in writer.redirections)
            too_late = self.in_order and writer.statement > command.statement
            just_a_word = file.on_path and "/" not in word.shape
            if too_late or (not redirected and (writer in runners or just_a_word)):
                continue
            stdin = writer.stdin
            if stdin and "<<" in stdin.operator and [each.shape for each in writer.words] == ["cat"]:
                yield from self.within(writer, stdin.word)
                continue
            yield from (hole for hole in self.met_by(command.statement) if hole not in names_or_arguments)
            if redirected:
                yield from (hole for each in writer.words for hole in each.holes)
            return

    def code(self, command: Command, word: Word, reader: str, language: Language | None) -> None:
        if language is None:
            place, fix = f"the shell code given to {reader}", _AS_PARAMETER
            for hole in word.holes:
                if not re.fullmatch(_PLAIN_WORD, self.values[hole]):
                    self.refuse(hole, f"could run as code in {place}", fix)
        else:
            place, fix = f"the program given to {reader}", language.fix
            self.forbid(self.outside_literals(word, language), place, fix)
            if re.search(language.runs, word.shape):
                fix = "Let that program use the text without evaluating it, or put it in a script."
                self.forbid(self.met_by(command.statement), f"{place}, which itself runs code", fix)
        self.forbid(self.through_expansions(command, word), place, fix)

    def outside_literals(self, word: Word, language: Language) -> list[int]:
        """The values in a program, but for plain words that cannot end the literal around them."""
        closers: dict[int, str] = {}
        for literal in re.finditer(language.literal, word.shape):
            if not literal["skip"]:
                closer = "" if literal[0][-1].isalnum() else literal[0][-1]
                closers |= {literal.start() + each.start(): closer for each in re.finditer(HOLE, literal[0])}
        outside = []
        for mark, hole in zip(re.finditer(HOLE, word.shape), word.holes, strict=True):
            value, at = self.values[hole], mark.start()
            enclosed = at in closers and not (closers[at] and closers[at] in value)
            if not (enclosed and re.fullmatch(_PLAIN_WORDS, value)):
                outside.append(hole)
        return outside

    def argument(self, command: Command, use: Argument) -> None:
        for hole, text, fix in self.word_starts(command, use):
            if re.match(use.option, text) and not re.fullmatch(_NUMBER, self.values[hole]):
                self.refuse(hole, f"starts a word that {use.reader} would take for an option", fix)

    def word_starts(self, command: Command, use: Argument) -> Iterator[tuple[int, str, str]]:
        """Each way for a value to start one of the program's words: the value, the word, and the fix."""
        word = use.word
        if not word.shape.startswith((HOLE, COMPUTED)) and not word.splits:
            return
        for part in self.parts(word):
            if part.shape.startswith(HOLE):
                yield part.holes[0], part.filled(self.values), use.fix
            passed_on: list[int] = []
            for expansion in part.expansions:
                if not expansion.name:
                    passed_on += self.met_before(command) if expansion.given is None else expansion.given
            if part.shape.startswith(COMPUTED):
                yield from ((hole, self.values[hole], use.fix) for hole in passed_on)
            if word.splits:
                fix = "It is split at blanks on its way: quote the variable or $(...), or put `--` before it."
                for hole in passed_on if part is word else (*passed_on, *part.holes):
                    yield from ((hole, piece, fix) for piece in self.values[hole].split())

    def number(self, word: Word) -> None:
        fix = "Only a whole number can stand there."
        names = re.findall(r"[A-Za-z_]\w*", word.shape)
        assigned = [hole for part in self.sources(names) for hole in part.holes]
        for hole in (*self.held(word), *assigned):
            if not re.fullmatch(r"\s*-?[0-9]+\s*", self.values[hole]):
                self.refuse(hole, "could run as code in arithmetic", fix)
        if names or word.expansions:
            fix = "Pass it as `stdin` or in `env`, or do the arithmetic in a step of its own."
            self.forbid(self.indexed, "a command that does arithmetic or indexes an array", fix)

    def with_indexed_command(self) -> list[int]:
        """Bash runs a command inside an array index, in any text that it takes as a number or a name."""
        words = (word for command in self.commands for word in (*command.words[1:], *command.assignments))
        texts = (*self.values, *(word.shape for word in words))
        if not any(re.search(r"(?:\A|[\w\0\1])\[", text) for text in texts):
            return []
        return [hole for hole in self.texts if re.search(r"\$(?:[({]|\Z)|`", self.values[hole])]

    def forbid(self, holes: Iterable[int], place: str, fix: str) -> None:
        for hole in holes:
            if not re.fullmatch(_NUMBER, self.values[hole]):
                self.refuse(hole, f"could run as code in {place}", fix)

    def refuse(self, hole: int, problem: str, fix: str) -> NoReturn:
        raise InputError(f"The inserted text '{one_line(self.values[hole], 60)}' {problem}. {fix}")
