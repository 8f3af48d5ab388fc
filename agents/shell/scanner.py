"""Reads a bash script. It puts a well-quoted variable in each hole, and notes the commands that it passes.

tree-sitter-bash would not do: it overlooks substitutions in here-documents, and rejects valid ones.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from switchboard import InputError
from switchboard.agents.shell.syntax import (
    ASSIGNMENT,
    HOLE,
    Command,
    Expansion,
    Redirection,
    Script,
    Word,
    assignment,
)

_BLANK = r"[ \t]+|\\\n|#[^\n]*"
_DESCRIPTOR = r"(?:[0-9]+|\{\w+\})?"
_REDIRECTION = rf"&>>?|{_DESCRIPTOR}(?:<<<|[<>](?!\()[>&|]?)"
_HEREDOC = rf"""({_DESCRIPTOR})<<(-?)[ \t]*((?:'[^']*'|"[^"]*"|\\.|[^\s;&|<>()'"\\])+)"""
_SEPARATOR = r"\n|;;&?|;&|&&|\|[|&]?|[;&)]"
_PARAMETER = r"\w+|[@*#?$!-]"
_OPENERS = {"{", "if", "while", "until", "for", "select", "case"}
_CLOSERS = {"}", "fi", "done", "esac"}
_KEYWORDS = {"{", "if", "then", "elif", "else", "while", "until", "do", "!", "time", "coproc", *_CLOSERS}


def scan(source: str, holes: Iterable[int]) -> tuple[str, Script]:
    """The source with the variable `_switchboard_N` in the hole that is numbered N, and its commands."""
    scanner = _Scanner(source, iter(holes), Script())
    scanner.code()
    return "".join(scanner.out), scanner.script


@dataclass
class _Heredoc:
    slot: int  # of its operator in the output
    descriptor: str
    dash: str
    marker: str
    command: Command
    body: Word


@dataclass
class _Scanner:
    """Each method consumes one construct, appends it to `out`, and adds its meaning to a word or command."""

    source: str
    holes: Iterator[int]
    script: Script
    command: Command = field(default_factory=lambda: Command(0))
    depth: int = 0  # of compound commands and substitutions
    at: int = 0
    out: list[str] = field(default_factory=list)

    def peek(self, pattern: str) -> str:
        match = re.compile(pattern, re.DOTALL).match(self.source, self.at)
        return match[0] if match else ""

    def take(self, pattern: str) -> str:
        text = self.peek(pattern)
        self.at += len(text)
        return text

    def copy(self, pattern: str) -> str:
        if text := self.take(pattern):
            self.out.append(text)
        return text

    def hole(self, word: Word) -> str:
        index = next(self.holes)
        word.shape += HOLE
        word.holes.append(index)
        self.command.holes.append(index)
        return f"${{_switchboard_{index}}}"

    def fill(self, text: str, word: Word, before: str = "", after: str = "") -> str:
        """Text in which only the holes mean anything."""
        first, *rest = text.split(HOLE)
        word.write(first)
        out = [first]
        for part in rest:
            out += [before, self.hole(word), after, part]
            word.write(part)
        return "".join(out)

    def nested(self, source: str, command: Command) -> "_Scanner":
        return _Scanner(source, self.holes, self.script, command, self.depth + 1)

    def begin(self, statement: int) -> None:
        self.command = Command(statement, runs_once=not self.depth)
        self.script.commands.append(self.command)

    def code(self, closer: str = "") -> None:
        outer, depth = self.command, self.depth
        self.depth += bool(closer)
        self.begin(outer.statement)
        heredocs: list[_Heredoc] = []
        in_pattern = piped = False
        while self.at < len(self.source):
            words = self.command.words
            if text := self.take(_BLANK):
                self.out.append(self.fill(text, Word()))
            elif in_pattern and not self.peek(r"\n|esac(?![^\s;&|<>)])"):
                if self.copy(r"\)"):
                    in_pattern = False
                    self.begin(self.command.statement)
                elif not self.copy(r"[(|;&<>]"):
                    self.word()
            elif text := self.take(_HEREDOC):
                heredocs.append(self.heredoc_start(text))
            elif text := self.copy(_REDIRECTION):
                self.redirection(text)
            elif self.copy(r"\([ \t]*\)|function[ \t]+[\w:.-]+"):
                self.script.in_order = False
                words.clear()
            elif self.copy(r"\(\("):
                self.arithmetic("(", ")", 2)
            elif self.copy(r"\("):
                self.code(")")
            elif text := self.copy(_SEPARATOR):
                if text == closer:
                    break
                in_pattern = in_pattern or text in (";;", ";&", ";;&")
                piped = text in ("|", "|&") or (piped and text == "\n" and not words)
                self.script.feeds |= piped
                self.script.in_order &= text != "&"
                while text == "\n" and heredocs:
                    self.heredoc(heredocs.pop(0))
                ends_statement = not piped and not self.depth
                source = self.command if words else self.command.piped_from
                self.begin(self.command.statement + ends_statement)
                self.command.piped_from = source if piped else None
            else:
                if in_pattern:  # `esac` follows
                    self.begin(self.command.statement)
                in_pattern = self.command_word()
        self.command, self.depth = outer, depth

    def command_word(self) -> bool:
        """Returns whether the patterns of a `case` follow."""
        start, words = self.at, self.command.words
        word = self.word()
        text = self.source[start : self.at]
        first = words[0].shape if words else ""
        assigned = ASSIGNMENT.match(text)
        if assigned and assigned.end() == len(text) and self.copy(r"\("):
            self.array(assigned[1])
        in_loop_head = first in ("for", "select")
        if in_loop_head and text in ("do", "{") and len(words) < 3:
            words.clear()
        elif in_loop_head and len(words) == 3:
            self.command.assignments.append(assignment(words[1].shape, word))
        elif words:
            words.append(word)
            return first == "case" and len(words) == 3
        elif assigned:
            self.command.assignments.append(word)
        else:
            self.first_word(text, word)
        return False

    def first_word(self, text: str, word: Word) -> None:
        self.depth = max(0, self.depth + (text in _OPENERS) - (text in _CLOSERS))
        if text in ("coproc", "exec"):
            self.script.in_order, self.script.feeds = False, True
        if text == "time":
            self.copy(r"(?:[ \t]+(?:-p|--)(?!\S))+")
        if text == "coproc":
            self.copy(r"[ \t]+\w+(?=[ \t]+[{(])")
        self.command.runs_once &= not self.depth
        if text not in _KEYWORDS:
            self.command.words.append(word)
        if text == "[[":
            self.command.words += self.words_until(r"\]\](?![^\s;&|<>)])")

    def words_until(self, closer: str) -> list[Word]:
        """Inside [[ ]] and an array, an operator starts no command."""
        words = []
        while self.at < len(self.source) and not self.copy(closer):
            if text := self.take(_BLANK):
                self.out.append(self.fill(text, Word()))
            elif not self.copy(r"[\n;&|()]|[<>](?!\()"):
                words.append(self.word())
        return words

    def array(self, name: str) -> None:
        for word in self.words_until(r"\)"):
            self.command.assignments.append(assignment(name, word))
            if index := re.match(r"\[.*\]\+?=", word.shape, re.DOTALL):
                self.command.numbers.append(word.cut(0, index.end()))

    def redirection(self, operator: str) -> None:
        self.copy(r"(?:[ \t]|\\\n)+")
        word = self.word()
        self.command.redirections.append(Redirection(operator, word))
        self.script.feeds |= "<" in operator
        if operator.endswith(">&"):
            self.command.expanded_twice.append(word)

    def word(self) -> Word:
        word = Word()
        if self.peek(r"\w+\[[^\]\n]*\]\+?="):  # an index may hold blanks
            word.write(self.copy(r"\w+\["))
            self.arithmetic("[", "]")
            word.write("]")
        while True:
            if self.copy(r"[<>]\("):
                self.script.feeds = True
                self.code(")")
                word.expand(Expansion())
            elif not (self.single(word) or self.double(word) or self.expansion(word, '"')):
                if not (text := self.copy(r"""[^ \t\n;&|<>()][^ \t\n;&|<>()'"\\$`\0]*""")):
                    return word
                word.write(text)

    def single(self, word: Word) -> bool:
        if text := self.take(r"\$'(?:\\.|[^'])*'?"):
            text = re.sub(r"\\(.)", lambda pair: "\\" * (pair[1] == HOLE) + pair[0], text, flags=re.DOTALL)
            inner = Word()
            self.out.append("$'" + self.fill(text[2:], inner, "'\"", "\"$'"))
            spelled = inner.shape.removesuffix("'").replace("\\t", "\t").replace("\\n", "\n")
            if inner.holes or "\\" in spelled:  # other escapes can spell anything
                word.expand(Expansion(inner=inner))
            else:
                word.write(spelled)
            return True
        if not self.copy("'"):
            return False
        self.out.append(self.fill(self.take("[^']*"), word, "'\"", "\"'"))
        self.copy("'")
        return True

    def double(self, word: Word) -> bool:
        if opened := self.copy(r'\$?"'):
            self.quoted(word, '"')
        return bool(opened)

    def quoted(self, word: Word, closer: str = "") -> None:
        """The rest of a double-quoted string, or a whole here-document."""
        while self.at < len(self.source) and not self.copy(closer):
            if text := self.copy(rf"\\[^\0\n\\$`{closer}]"):
                word.write(text)
            elif not self.expansion(word, "", bool(closer)):
                word.write(self.copy(r'.[^\0\\$`"]*'))

    def expansion(self, word: Word, quote: str, in_string: bool = False) -> bool:
        """A hole, an escape or a substitution. `quote` is what a hole needs around it here."""
        splits, known = bool(quote), len(self.script.commands)
        if text := self.take(r"[\\$]?\0"):
            word.write(text[:-1])
            self.out.append(("\\" + text[0] if text[1:] else "") + quote + self.hole(word) + quote)
        elif text := self.copy(r"\\."):
            word.write(text[1].strip("\n"))
        elif text := self.copy(r"\$(?:[A-Za-z_]\w*|[0-9@*#?!-]|\$(?!\0))"):
            word.expand(Expansion(text[1:], splits))
        elif text := self.copy(r"\$\(\(|\$\["):
            self.arithmetic(text[1], ")" if text[1] == "(" else "]", len(text) - 1)
            word.expand(Expansion("#"))  # a number, as `$#` is
        elif self.copy(r"\$\("):
            self.code(")")
            word.expand(self.output_since(known, splits))
        elif self.copy(r"\$\{"):
            word.expand(self.parameter(quote))
        elif text := self.take(r"`(?:\\.|[^`])*`"):
            escaped = r'\\([\\$`"])' if in_string else r"\\([\\$`])"
            scanner = self.nested(re.sub(escaped, r"\1", text[1:-1]), self.command)
            scanner.code()
            rewritten = "`" + re.sub(r"[\\`]", r"\\\g<0>", "".join(scanner.out)) + "`"
            self.out.append(rewritten if HOLE in text else text)
            word.expand(self.output_since(known, splits))
        else:
            return False
        return True

    def output_since(self, known: int, splits: bool) -> Expansion:
        commands = self.script.commands[known:]
        inputs = [command.stdin.word for command in commands if command.stdin]
        return Expansion(splits=splits, given=[*inputs, *(word for each in commands for word in each.words)])

    def parameter(self, quote: str) -> Expansion:
        """What follows `${`."""
        prefix = self.copy(r"[!#](?=\w)")
        found = Expansion(self.copy(_PARAMETER), bool(quote))
        if prefix == "!":  # the variable holds a name, which may have an index
            self.command.numbers.append(Word(found.name))
            found.name = "@"
        elif prefix:
            found.name = "#"
        if not self.copy(r"\[[@*]\]") and self.copy(r"\["):
            self.arithmetic("[", "]")
        if self.copy("@P"):
            self.command.expanded_twice.append(prompt := Word())
            prompt.expand(found)
        if not (operator := self.copy(r":?[-=+?]|[#%/^,@]")) and not self.peek(r"\}"):
            self.arithmetic("{", "}")
            return found
        inner = found.inner
        while self.at < len(self.source) and not self.copy(r"\}"):
            if not ((quote and self.single(inner)) or self.double(inner) or self.expansion(inner, '"')):
                inner.write(self.copy("."))
        if operator.endswith("="):
            self.command.assignments.append(assignment(found.name, inner))
        return found

    def arithmetic(self, opener: str, closer: str, depth: int = 1) -> None:
        self.command.numbers.append(word := Word())
        while depth and self.at < len(self.source):
            if not (self.single(word) or self.double(word) or self.expansion(word, "")):
                word.write(text := self.copy("."))
                depth += (text == opener) - (text == closer)

    def heredoc_start(self, text: str) -> _Heredoc:
        if HOLE in text:
            raise InputError("Inserted text cannot be the end marker of a here-document. Write one: <<EOF.")
        descriptor, dash, marker = re.findall(_HEREDOC, text, re.DOTALL)[0]
        doc = _Heredoc(len(self.out), descriptor, dash, marker, self.command, Word())
        self.command.redirections.append(Redirection(f"{descriptor}<<", doc.body))
        self.script.feeds = True
        self.out.append(text)
        return doc

    def heredoc(self, doc: _Heredoc) -> None:
        marker = re.sub(r"""'([^']*)'|"([^"]*)"|\\(.)""", r"\1\2\3", doc.marker)
        last = ("\t*" if doc.dash else "") + re.escape(marker) + r"(?:\n|\Z|(?=\)))"
        body = self.take(rf"(?:(?!{last})(?:[^\n]*\n|[^\n]+))*")
        end = self.take(last)
        is_quoted = marker != doc.marker
        if is_quoted and HOLE not in body:
            doc.body.write(body)
            self.out += [body, end]
            return
        if is_quoted:  # a quoted marker turns variables off, so the body is escaped instead
            self.out[doc.slot], end = f"{doc.descriptor}<<{doc.dash}SWITCHBOARD_END", "SWITCHBOARD_END\n"
            body = re.sub(r"[\\$`]", r"\\\g<0>", body)
        scanner = self.nested(body, doc.command)
        scanner.quoted(doc.body)
        self.out += [*scanner.out, end]
