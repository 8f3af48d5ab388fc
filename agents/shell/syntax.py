"""What the scanner finds in a bash script: simple commands, and the words in them."""

import re
from dataclasses import dataclass, field

HOLE = "\0"  # stands for an inserted value; no command can hold one
COMPUTED = "\1"  # stands for an expansion
ASSIGNMENT = re.compile(r"(\w+)(\[.*?\])?\+?=", re.DOTALL)


@dataclass
class Word:
    """`shape` is the text without its quotes, with a mark for each of `holes` and `expansions`."""

    shape: str = ""
    holes: list[int] = field(default_factory=list)
    expansions: list["Expansion"] = field(default_factory=list)

    def write(self, text: str) -> None:
        self.shape += text.replace(COMPUTED, "?")

    def expand(self, expansion: "Expansion") -> None:
        self.shape += COMPUTED
        self.expansions.append(expansion)

    def cut(self, start: int, end: int | None = None) -> "Word":
        before, shape = self.shape[:start], self.shape[start:end]
        holes = self.holes[before.count(HOLE) :][: shape.count(HOLE)]
        return Word(shape, holes, self.expansions[before.count(COMPUTED) :][: shape.count(COMPUTED)])

    def matches(self, pattern: str) -> bool:
        return bool(pattern and re.fullmatch(pattern, self.shape, re.DOTALL))

    @property
    def head(self) -> "Word":
        """The values and expansions before any written text."""
        return self.cut(0, len(self.shape) - len(self.shape.lstrip(HOLE + COMPUTED)))

    @property
    def only_inserted(self) -> bool:
        return not self.shape.strip(HOLE + COMPUTED)

    @property
    def written(self) -> bool:
        return not self.holes and not self.expansions

    @property
    def splits(self) -> bool:
        return any(expansion.splits for expansion in self.expansions)

    @property
    def basename(self) -> "Word":
        return self.cut(self.shape.rfind("/") + 1)


@dataclass
class Expansion:
    name: str = ""  # of a variable; empty for other text that is only known later, such as a command's output
    splits: bool = False  # into several words, since it is not quoted
    inner: Word = field(default_factory=Word)  # the default in ${name:-default}, and the like
    given: list[Word] = field(default_factory=list)  # the words of a substitution's commands


@dataclass
class Redirection:
    operator: str  # with its descriptor, and `<<` for every here-document
    word: Word  # the file, or the text


@dataclass(eq=False)
class Command:
    statement: int  # counts the parts of the script that run one after the other
    runs_once: bool = False  # it is in no loop, nor in anything else
    words: list[Word] = field(default_factory=list)
    assignments: list[Word] = field(default_factory=list)
    redirections: list[Redirection] = field(default_factory=list)
    numbers: list[Word] = field(default_factory=list)  # what bash reads as arithmetic
    expanded_twice: list[Word] = field(default_factory=list)
    holes: list[int] = field(default_factory=list)
    piped_from: "Command | None" = None

    @property
    def affects_later_ones(self) -> bool:
        return not self.words or self.words[0].matches("alias|hash|export|declare|typeset|local|read")

    @property
    def targets(self) -> list[Word]:
        return [each.word for each in self.redirections if ">" in each.operator]

    @property
    def fed(self) -> Word | None:
        """Its input, where the script spells that out."""
        if stdin := self.stdin:
            return stdin.word if "<<" in stdin.operator else None
        if not (source := self.piped_from):
            return None
        printer = re.match(r"echo (?:-[neE]+ )?|printf (?:%s(?:\\n)? )", joined(source.words).shape)
        if printer:
            return joined(source.words).cut(printer.end())
        return source.fed if joined(source.words[:1]).matches("cat|tee") else None

    @property
    def stdin(self) -> Redirection | None:
        inputs = [each for each in self.redirections if re.match("0?<", each.operator)]
        return inputs[-1] if inputs else None


@dataclass
class Script:
    commands: list[Command] = field(default_factory=list)
    in_order: bool = True  # false if a statement can still act after a later one, as a function can
    feeds: bool = False  # whether it gives any command an input


def joined(words: list[Word]) -> Word:
    return Word(
        " ".join(word.shape for word in words),
        [hole for word in words for hole in word.holes],
        [expansion for word in words for expansion in word.expansions],
    )


def assignment(name: str, value: Word) -> Word:
    return Word(f"{name}={value.shape}", value.holes, value.expansions)


def computed(splits: bool = False, inner: Word | None = None) -> Word:
    """A word that may be any text when the script runs, as "$@" may."""
    return Word(COMPUTED, [], [Expansion("@", splits, inner or Word())])
