"""Accepts a value only where it is data.

A plain word is data unless the command makes it a program or a line of code. Other text must stay clear of
code. It is not traced through pipes and files: code that is not written out may hold any text met by then.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NoReturn

from switchboard import InputError
from switchboard.agents.shell import programs
from switchboard.agents.shell.programs import Language
from switchboard.agents.shell.scanner import scan
from switchboard.agents.shell.syntax import COMPUTED, HOLE, Command, Script, Word, computed, joined
from switchboard.agents.shell.uses import (
    Argument,
    Code,
    File,
    Limited,
    Number,
    Program,
    Unknown,
    Use,
    uses_of,
)
from switchboard.agents.shell.values import Values
from switchboard.text import one_line

_SET_BY_BASH = r"[0-9]+|[@*]|_.*|BASH_.*|REPLY|MAPFILE|OPTARG|(?:OLD)?PWD|DIRSTACK"
_WHOLE_LINE = r"(?m)^[ \t@]*\0+[ \t;]*$|\b(?:system|popen|exec|eval)\(['\"]?\0+['\"]?\)"


def check(script: Script, values: Values) -> None:
    """Raises an InputError for the first value that might be more than data."""
    rule = _Rule(script, values)
    for command, use in rule.uses:
        rule.judge(command, use)


class _Rule:
    def __init__(self, script: Script, values: Values) -> None:
        self.values = values
        self.in_order = True
        self.feeds = False
        self.commands: list[Command] = []  # with those of the shell code in their words
        self.uses: list[tuple[Command, Use]] = []
        self.assigned: dict[str, list[Word]] = defaultdict(list)
        self.last_set: dict[str, int] = {}  # the last statement that may set each variable
        self.writers: dict[str, list[tuple[Command, Word]]] = defaultdict(list)  # for each file name
        self.runners: dict[str, set[Command]] = defaultdict(set)
        self.end = max(command.statement for command in script.commands)
        self.first_use = {hole: each.statement for each in script.commands for hole in each.holes}
        self.read(script, None)

    def read(self, script: Script, fed: Word | None) -> None:
        self.in_order &= script.in_order
        self.feeds |= script.feeds
        for command in script.commands:
            self.commands.append(command)
            self.note_names(command)
            text = command.fed or fed
            for use in uses_of(command, self.values, text):
                self.uses.append((command, use))
                if isinstance(use, File):
                    self.runners[self.file_name(use.word)].add(command)
                elif isinstance(use, Code) and use.language is None:
                    self.read_again(command, use, None if use.word is text else text)

    def read_again(self, command: Command, code: Code, fed: Word | None) -> None:
        """Shell code in a word is held to the same rule."""
        names = (expansion.name for expansion in code.word.expansions)
        source = re.sub(COMPUTED, lambda _: f"${{{next(names) or '_'}}}", code.word.shape)
        _, script = scan(source, code.word.holes)
        runs_later = code.reader == "trap" or code.is_setting
        for inner in script.commands:
            inner.runs_once = False
            inner.statement = self.end if runs_later else command.statement
        self.read(script, fed)

    def note_names(self, command: Command) -> None:
        """Any mention of a variable may set it, and any mention of a file may write it."""
        for word in (*command.words, *command.assignments, *command.numbers):
            name, equals, _ = word.shape.partition("=")
            for variable in re.findall(r"[A-Za-z_]\w*", name):
                self.last_set[variable] = max(command.statement, self.last_set.get(variable, 0))
            if equals:
                self.assigned[re.split(r"[+\[]", name)[0]].append(word.cut(len(name) + 1))
            elif command.words and command.words[0].matches("read|mapfile|readarray"):
                self.assigned[name].append(computed())
        only_reads = bool(command.words) and command.words[0].matches(programs.READERS)
        for word in (*command.targets, *command.assignments, *([] if only_reads else command.words[1:])):
            self.writers[self.file_name(word)].append((command, word))

    def file_name(self, word: Word) -> str:
        return re.split("[/=]", self.values.fill(word))[-1]

    def judge(self, command: Command, use: Use) -> None:
        match use:
            case Code():
                self.code(command, use)
            case Program(word):
                self.program(word)
            case File():
                place = f"the file {one_line(self.file_name(use.word), 60)}, which this command also runs"
                fix = "Keep the file's text fixed, and pass the inserted text to it as an argument."
                self.forbid(self.written_to(command, use), place, fix)
            case Unknown(place, fix, None):
                last = self.end if command.affects_later_ones else command.statement
                if self.feeds or not use.from_input:
                    self.forbid(self.met_by(last), place, fix)
            case Unknown(place, fix, Word() as word):
                self.forbid([*word.holes, *self.expanded_into(command, word)], place, fix)
            case Limited(word, danger, place, fix):
                for hole in self.held(word):
                    if re.search(danger, self.values[hole], re.DOTALL):
                        self.refuse(hole, place, fix)
            case Argument():
                self.argument(command, use)
            case Number(word):
                self.number(word)

    def met_by(self, statement: int) -> Iterator[int]:
        texts = (hole for hole in self.values.texts if hole in self.first_use)
        return (hole for hole in texts if not self.in_order or self.first_use[hole] <= statement)

    def expanded_into(self, command: Command, word: Word) -> Iterator[int]:
        """The text that a word's variables and substitutions may hold."""
        # A command's words are expanded before it has done anything with its own arguments.
        own = set(joined(command.words).holes) if command.runs_once and self.in_order else set()
        for expansion in word.expansions:
            yield from expansion.inner.holes
            yield from self.expanded_into(command, expansion.inner)
            if not expansion.name or re.fullmatch(_SET_BY_BASH, expansion.name):
                yield from (hole for hole in self.met_by(command.statement) if hole not in own)
            elif expansion.name in self.last_set:
                yield from self.met_by(min(command.statement, self.last_set[expansion.name]))

    def parts(self, *words: Word, with_commands: bool = False) -> list[Word]:
        """Words, and those that they take by a default or an assignment, or give to a substitution."""
        found, seen = list(words), set()
        for word in found:
            for expansion in word.expansions:
                found += [expansion.inner, *(expansion.given if with_commands else [])]
                if expansion.name not in seen:
                    seen.add(expansion.name)
                    found += self.assigned.get(expansion.name, [])
        return found

    def held(self, *words: Word) -> list[int]:
        return joined(self.parts(*words)).holes

    def written_to(self, command: Command, file: File) -> Iterator[int]:
        """The text that may be in a file by the time that it runs."""
        name = self.file_name(file.word)
        runners = self.runners[name]
        for writer, word in self.writers[name]:
            redirected = any(word is target for target in writer.targets)
            too_late = self.in_order and writer.statement > command.statement
            only_names_it = writer in runners or (file.on_path and "/" not in word.shape)
            if too_late or (only_names_it and not redirected):
                continue
            if joined(writer.words).shape == "cat" and writer.stdin and (text := writer.fed):
                yield from (*text.holes, *self.expanded_into(writer, text))
            else:
                arguments = {hole for each in runners - {writer} for hole in joined(each.words).holes}
                yield from (hole for hole in self.met_by(command.statement) if hole not in arguments)

    def code(self, command: Command, code: Code) -> None:
        word, language = code.word, code.language
        place = f"the {'program' if language else 'shell code'} given to {code.reader}"
        fix = language.fix if language else programs.AS_PARAMETER
        for line in re.finditer(_WHOLE_LINE, word.shape):
            for hole in word.cut(*line.span()).holes:
                names_a_program = self.values.chosen[hole] and code.is_setting
                if not self.values.is_number(hole) and not names_a_program:
                    self.refuse(hole, place, fix)
        if language:
            self.literals(word, language, place)
        else:
            self.forbid(word.holes, place, fix)
        self.forbid(self.expanded_into(command, word), place, fix)
        if language and re.search(language.runs, word.shape):
            fix = "Let that program use the text without evaluating it, or put it in a script."
            self.forbid(self.met_by(command.statement), f"{place}, which itself runs code", fix)

    def literals(self, word: Word, language: Language, place: str) -> None:
        """A string or a pattern takes several plain words, but nothing that would end it."""
        special: dict[int, str] = {}
        for literal in re.finditer(language.literal, word.shape):
            if not literal["skip"]:
                closer = "" if literal[0][-1].isalnum() else literal[0][-1]
                signs = closer if closer == "'" else closer + language.sigils
                special |= {literal.start() + each.start(): signs for each in re.finditer(HOLE, literal[0])}
        for mark, hole in zip(re.finditer(HOLE, word.shape), word.holes, strict=True):
            value, at = self.values[hole], mark.start()
            if any(sign in value for sign in special.get(at, "")):
                self.refuse(hole, place, language.fix)
            if at not in special or not re.fullmatch(r"[\w ./:@+,=?~-]*", value):
                self.forbid([hole], place, language.fix)

    def program(self, name: Word) -> None:
        place, fix = "a program's name", "Write the name in the command, or make it a parameter."
        self.forbid(name.holes, place, fix)
        if name.only_inserted:
            for hole in joined([part for part in self.parts(name) if part.only_inserted]).holes:
                if not self.values.chosen[hole] and not self.values.is_number(hole):
                    self.refuse(hole, place, fix)

    def argument(self, command: Command, use: Argument) -> None:
        for hole, text in self.word_starts(command, use.word):
            is_meant = self.values.is_number(hole) or self.values.is_chosen_option(hole)
            if re.match(use.option, text) and not is_meant:
                problem = f"starts a word that {use.reader} would take for an option"
                raise InputError(f"{self.named(hole)} {problem}. {use.fix}")

    def word_starts(self, command: Command, word: Word) -> Iterator[tuple[int, str]]:
        """Each way for a value to start one of a program's words. Whatever is expanded may be empty."""
        source = Word(expansions=(word if word.splits else word.head).expansions)
        parts = self.parts(source, with_commands=True)
        for part in (word, *parts):
            for hole in [hole for hole in part.head.holes if self.values[hole]][:1]:
                yield hole, self.values.fill(part).lstrip(COMPUTED)
        holes = joined(parts).holes
        if any(re.fullmatch(_SET_BY_BASH, each.name) for each in joined(parts).expansions):
            holes += self.expanded_into(command, source)
        for hole in holes:  # on its way it may lose its folder, or be split at blanks
            pieces = re.split(r"[/\s]" if word.splits else "/", self.values[hole])
            yield from ((hole, piece) for piece in pieces)

    def number(self, word: Word) -> None:
        names = re.findall(r"[A-Za-z_]\w*", word.shape)
        for hole in self.held(word, *(each for name in names for each in self.assigned.get(name, []))):
            if not re.fullmatch(r"\s*-?[0-9]+\s*", self.values[hole]):
                self.refuse(hole, "arithmetic", "Only a whole number can stand there.")
        if names or word.expansions:
            fix = "Pass it as `stdin` or in `env`, or do the arithmetic in a step of its own."
            self.forbid(self.with_indexed_command, "a command that does arithmetic or indexes an array", fix)

    @cached_property
    def with_indexed_command(self) -> list[int]:
        """Bash runs a command inside an array index, in any text that it takes as a number or a name."""
        words = (word for command in self.commands for word in (*command.words[1:], *command.assignments))
        texts = (*self.values.all, *(word.shape for word in words))
        if not any(re.search(r"(?:\A|[\w\0\1])\[", text) for text in texts):
            return []
        return [hole for hole in self.met_by(self.end) if re.search(r"\$(?:[({]|\Z)|`", self.values[hole])]

    def forbid(self, holes: Iterable[int], place: str, fix: str) -> None:
        for hole in holes:
            if not self.values.is_plain(hole):
                self.refuse(hole, place, fix)

    def refuse(self, hole: int, place: str, fix: str) -> NoReturn:
        raise InputError(f"{self.named(hole)} could run as code in {place}. {fix}")

    def named(self, hole: int) -> str:
        return f"The inserted text '{one_line(self.values[hole], 60)}'"
