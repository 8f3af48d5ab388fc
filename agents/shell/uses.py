"""Says how one simple command uses each of its words, looking through wrappers such as `sudo`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from switchboard.agents.shell import programs
from switchboard.agents.shell.programs import Interpreter, Language, Wrapper, look_up
from switchboard.agents.shell.syntax import ASSIGNMENT, COMPUTED, Command, Word, assignment, computed, joined
from switchboard.agents.shell.values import OPTION, Values

_IN_ENV = "Pass it in `env`, and let a script read it there."


@dataclass
class Code:
    """A program's text. With no language it is the shell's, and is read in turn."""

    word: Word
    reader: str
    language: Language | None = None
    is_setting: bool = False


@dataclass
class Program:
    name: Word


@dataclass
class File:
    """Names a file that is run."""

    word: Word
    on_path: bool = False


@dataclass
class Unknown:
    """Code that cannot be read here, so that any text before it may end up in it."""

    place: str
    fix: str = "Pass it to the program as an argument or in `env`, or put the two parts in separate steps."
    word: Word | None = None  # only what can be in this word counts
    from_input: bool = False


@dataclass
class Limited:
    """A value in the word is data unless `danger` finds something in it."""

    word: Word
    danger: str
    place: str
    fix: str


@dataclass
class Argument:
    """The program takes it for an option if it starts as `option` does."""

    word: Word
    reader: str
    option: str = OPTION
    fix: str = "Put `--` before it, `./` before a file's name, or join it to its option: --name={{x}}."


@dataclass
class Number:
    word: Word


Use = Code | Program | File | Unknown | Limited | Argument | Number
Uses = Iterator[Use]


def uses_of(command: Command, values: Values, fed: Word | None) -> Uses:
    """`fed` is the command's input, where the script spells that out."""
    yield from map(Number, command.numbers)
    for word in command.expanded_twice:
        yield Unknown("a word that bash expands twice", "Use `> file 2>&1`, and no `@P`.", word)
    for word in command.assignments:
        yield from _setting(word)
    words = [*command.words[:1], *map(values.with_option, command.words[1:])]
    yield from _Call(command, values, fed).run(words)


@dataclass
class _Call:
    command: Command
    values: Values
    fed: Word | None

    def run(self, words: list[Word]) -> Uses:
        if not words:
            return
        program, arguments = words[0], words[1:]
        yield from _one_word("a program's name", program)
        yield Program(program.basename)
        if not program.basename.matches(r"[^\1*?{\[]*|\[\[?"):
            yield Unknown("a program whose name is computed", "Write the program's name in the command.")
            if _is_shell(program):
                yield from self.interpreted("$SHELL", programs.SHELL, arguments)
            return
        yield File(program, on_path="/" not in program.shape)
        name = self.values.fill(program).rpartition("/")[2]
        for count in (2, 1, 0):  # a subcommand is part of the name
            title = " ".join([name, *(word.shape for word in arguments[:count])])
            if re.fullmatch(programs.OPAQUE, title):
                yield Unknown(f"what {title} is given", _IN_ENV)
                return
            if wrapper := look_up(programs.WRAPPERS, title):
                yield from self.wrapped(title, wrapper, arguments[count:])
                return
        if interpreter := look_up(programs.INTERPRETERS | programs.SHELL_CALLERS, name):
            yield from self.interpreted(name, interpreter, arguments)
        else:
            yield from self.by_name(name, arguments)

    def by_name(self, name: str, arguments: list[Word]) -> Uses:
        """Bash's own commands, and the few programs whose words follow rules of their own."""
        match name:
            case "for" | "select" | "case" | ":" | "true" | "false" | "expr":
                pass
            case "echo":
                for word in takewhile(lambda word: word.matches("-[neE]+") or not word.written, arguments):
                    yield Argument(word, name, r"-[neE]+\Z", "Write printf '%s\\n' {{x}}.")
            case "printf":
                yield from _printf(arguments)
            case "test" | "[" | "[[":
                yield from _test(name, arguments)
            case "let":
                yield from map(Number, arguments)
            case "wait" if not any(word.holes or word.matches("-.*p.*") for word in arguments):
                pass
            case _ if re.fullmatch(programs.VARIABLE_SETTERS, name):
                yield from _variables(name, arguments)
            case "trap":
                yield from (Code(word, name) for word in arguments)
            case "make" | "gmake":
                yield from self.make(arguments)
            case "find":
                yield from self.find(arguments)
            case _:
                yield from self.tool(name, arguments)

    def tool(self, name: str, arguments: list[Word]) -> Uses:
        """Any other program. It may be a wrapper, so an interpreter among its arguments counts."""
        titles = (name, f"{name} {joined(arguments[:1]).shape}")
        command_options = "|".join(filter(None, (look_up(programs.COMMAND_OPTIONS, each) for each in titles)))
        may_wrap = not re.fullmatch(programs.PLAIN, name)
        for index, word in enumerate(arguments):
            option, equals, _ = word.shape.partition("=")
            if Word(option).matches(command_options):
                line = word.cut(len(option) + 1) if equals else joined(arguments[index + 1 : index + 2])
                yield Code(line, f"{name} {option}", is_setting=True)
            if may_wrap and equals:
                yield from _setting(word)
            inner = word.basename.shape
            starts_code = (
                look_up(programs.INTERPRETERS, inner) or _is_shell(word) or inner in ("xargs", "sudo")
            )
            if may_wrap and starts_code:
                yield from _arguments(name, arguments[:index])
                yield from self.run(arguments[index:])
                return
        yield from _arguments(name, arguments)

    def wrapped(self, name: str, wrapper: Wrapper, arguments: list[Word]) -> Uses:
        if name == "command" and joined(arguments[:1]).matches("-[vV]"):
            return
        rest, skip = list(arguments), wrapper.skip
        while rest:
            word = rest[0]
            if word.matches(wrapper.valued) and rest[1:]:
                del rest[0]
                yield from _setting(rest[0])
            elif word.matches(wrapper.flags) or word.shape == "--":
                pass
            elif word.matches("-.*"):
                is_for_the_image = wrapper is programs.CONTAINER and not skip
                if is_for_the_image:
                    yield from self.tool(name, rest)
                elif len(rest) == 2 and not skip:  # whatever the option is, one word is left for a program
                    yield Program(rest[1].basename)
                if not is_for_the_image or word.matches("-[a-z]*[ce]"):  # the image may run an interpreter
                    yield _unknown_option(name, word)
                return
            elif name in ("env", "sudo") and word.matches(r"[^\1=]+=.*"):
                yield from _setting(word)
            elif skip:
                skip -= 1
                yield Argument(word, name)
            else:
                break
            yield from _one_word(f"the words of {name}", rest.pop(0))
        if name == "xargs" and rest:
            marker = re.search(r"-[0rt]*I ?(\S+)", joined(arguments[: -len(rest)]).shape)
            rest = _replaced(rest, marker[1]) if marker else [*rest, computed(splits=True)]
        if not rest and re.fullmatch(programs.SHELL_BY_DEFAULT, name):
            yield from self.input(name, None)
        yield from self.run(rest)

    def find(self, arguments: list[Word]) -> Uses:
        own: list[Word] = []
        words = iter(arguments)
        for word in words:
            own.append(word)
            if word.matches("-(?:exec|ok)(?:dir)?"):
                inner: list[Word] = []
                for each in words:
                    if each.shape == ";" or (each.shape == "+" and inner and inner[-1].shape == "{}"):
                        break
                    inner.append(each)
                fix = "Pass it in a variable, to sh -c."
                yield Limited(joined(inner), r"\A;\Z|\{\}", "the command that find starts", fix)
                yield from self.run(_replaced(inner, "{}"))
        yield from _arguments("find", own)

    def make(self, arguments: list[Word]) -> Uses:
        fix = "Pass it in `env`, and write $$NAME in quotes in the recipe."
        yield Limited(joined(arguments), r"[^\w ./:@%+,-]", "a recipe of make", fix)
        line = joined(arguments)
        named = re.finditer(r"(?<!\S)(?:-[Bikns]*f ?|--(?:make)?file[ =])(\S+)", line.shape)
        for file in [line.cut(*each.span(1)) for each in named] or [Word("Makefile"), Word("makefile")]:
            yield from self.script("make", None, file)
        yield from self.tool("make", arguments)

    def interpreted(self, name: str, spec: Interpreter, arguments: list[Word]) -> Uses:
        rest, operands, flags = list(arguments), list[Word](), list[Word]()
        has_program = False
        while rest and (spec.permutes or len(operands) <= spec.skip):
            word = rest.pop(0)
            if spec is programs.PYTHON and word.matches("-[bBEIOPqsSu]*m"):
                yield from self.module(f"{name} -m", rest)
                return
            if word.shape == "--":
                break
            if word.matches(spec.code) and rest:
                has_program = True
                yield Code(rest.pop(0), f"{name} {word.shape}", spec.language)
                if spec is programs.PYTHON:  # it reads no options after this
                    return
            elif word.matches(spec.file) and rest:
                has_program = has_program or spec.operand != "file"
                yield from self.script(name, spec.language, rest.pop(0))
            elif word.matches(spec.valued) and rest:
                flags.append(word)
                yield from _one_word(f"the words of {name}", rest[0])
                yield from _setting(rest.pop(0))
            elif word.matches(spec.flags) and (word.shape != "-" or spec.permutes):
                flags.append(word)
                yield from _one_word(f"the words of {name}", word)
            elif word.matches(r"[-+].+") and (word.shape[0] == "-" or spec is programs.SHELL):
                yield _unknown_option(name, word)
                return
            elif word.shape or operands or name not in ("sed", "gsed"):  # BSD's `sed -i ''`
                operands.append(word)
                yield Argument(word, name, r"[-+]." if spec is programs.SHELL else r"-\S")  # as in perl -0e
        yield from _one_word(f"the words of {name}", joined(operands[: spec.skip]))
        operands = [*operands, *rest][spec.skip :]
        if spec is programs.PERL:
            fix = "Redirect the file instead: < {{x}}."
            yield Limited(joined(operands), r"\A\s*[|>]|\|\s*\Z", "a file name that perl opens", fix)
        letters = "".join(word.shape for word in flags if word.matches(r"-\w+") and spec is programs.SHELL)
        if "s" in letters:
            yield from self.input(name, None)
        if "c" in letters:
            yield Code(joined(operands[:1]), f"{name} -c")
        elif has_program and spec.operand != "line":
            yield from _arguments(
                name, [word for word in arguments if word.shape == "--" or word in operands]
            )
        elif operands and "s" not in letters:
            yield from self.operands(name, spec, operands)
        elif not (has_program or "s" in letters or any(word.matches("--?version|-V") for word in flags)):
            yield from self.input(name, spec.language)

    def operands(self, name: str, spec: Interpreter, words: list[Word]) -> Uses:
        if spec.operand == "file":
            yield from self.script(name, spec.language, words[0])
            yield from self.tool(name, words[1:])
        elif spec.operand == "code":
            yield Code(words[0], name, spec.language)
        else:
            yield from (
                Code(word, name, spec.language) for word in (words if spec.language else [joined(words)])
            )

    def module(self, name: str, words: list[Word]) -> Uses:
        module = joined(words[:1])
        yield Program(module)
        if module.expansions or re.fullmatch(programs.OPAQUE_MODULES, self.values.fill(module)):
            yield Unknown(f"what {name} is given", _IN_ENV)
        yield File(Word(f"{module.shape}.py", module.holes, module.expansions))
        yield from self.tool(name, words[1:])

    def script(self, name: str, language: Language | None, word: Word) -> Uses:
        path = self.values.fill(word)
        yield from _one_word(f"the words of {name}", word)
        yield Limited(word, r"\Adata:", f"what {name} loads", "Put `./` before it.")
        if path in ("-", "/dev/stdin"):
            yield from self.input(name, language)
        elif re.search(r"(?:^|/)(?:stdin|[0-9]+)$", path) or word.basename.matches(r".*[\1*?\[{].*"):
            yield Unknown(f"the script that {name} reads")
        else:
            yield File(word)

    def input(self, name: str, language: Language | None) -> Uses:
        """The program comes from standard input."""
        stdin = self.command.stdin
        if self.fed:
            yield Code(self.fed, name, language)
        if stdin and stdin.operator == "<" and stdin.word.matches(r"(?!/dev/|/proc/)[\w./-]+"):
            yield File(stdin.word)
        elif not (stdin and "<<" in stdin.operator):
            fix = language.fix if language else programs.AS_PARAMETER
            yield Unknown(f"the program that {name} reads", fix, from_input=True)


def _is_shell(word: Word) -> bool:
    return word.matches(COMPUTED) and word.expansions[0].name in ("SHELL", "BASH")


def _arguments(name: str, arguments: list[Word]) -> Uses:
    data_option = look_up(programs.DATA_OPTIONS, name) or ""
    for index, word in enumerate(arguments):
        if word.shape == "--" and name != "find":
            return
        is_data = index > 0 and arguments[index - 1].matches(data_option)
        is_jq_variable = name == "jq" and index > 1 and arguments[index - 2].matches("--arg(?:json)?")
        if word.splits or not (is_data or is_jq_variable):
            yield Argument(word, name)


def _unknown_option(name: str, word: Word) -> Unknown:
    option = re.split(r"[=\0\1]", word.shape)[0]
    place = f"{name}, whose option {option} is not known to take data"
    return Unknown(place, "Move that call into a script, and pass the text to the script as an argument.")


def _one_word(place: str, word: Word) -> Uses:
    """What comes before a program's arguments must not turn into several words."""
    if word.splits:
        yield Unknown(place, "Put the variable in quotes.", word)


def _replaced(words: list[Word], marker: str) -> list[Word]:
    """The words that xargs or find will run, with text that is not known yet at each marker."""
    return [computed(inner=word) if marker in word.shape else word for word in words]


def _setting(word: Word) -> Uses:
    """Some variables and settings hold code, or name it. Ssh also takes `NAME VALUE`."""
    if not (assigned := ASSIGNMENT.match(word.shape) or re.match(r"([^\0\1= ]+)[= ]", word.shape)):
        return
    name, value = assigned[1], word.cut(assigned.end())
    if re.fullmatch(programs.COMMAND_SETTINGS, name):
        yield Code(value, name, is_setting=True)
    elif re.fullmatch(programs.WORD_SETTINGS, name):
        yield Unknown(f"what {name} loads", "Use a variable of another name.", value)
    elif re.fullmatch(programs.FILE_SETTINGS, name):
        yield Unknown(f"what {name} loads")
    elif re.fullmatch(programs.NUMBER_SETTINGS, name):
        yield Number(value)


def _printf(arguments: list[Word]) -> Uses:
    if arguments and arguments[0].matches("-v.*"):
        count = 2 if arguments[0].shape == "-v" else 1
        yield from _variables("printf -v", [joined(arguments[:count]).cut(count + 1)])
        arguments = arguments[count:]
    fix = "Write printf %s {{x}}."
    if arguments and arguments[0].shape == "--":
        arguments = arguments[1:]
    elif arguments:
        yield Argument(arguments[0], "printf", "-.", fix)
    yield Limited(joined(arguments[:1]), r"[%\\]", "the format of printf", fix)


def _test(name: str, arguments: list[Word]) -> Uses:
    for before, word, after in zip([Word(), *arguments], arguments, [*arguments[1:], Word()], strict=False):
        if name == "[[" and word.matches("-(?:eq|ne|[lg][te])"):
            yield from map(Number, [before, after])
        elif word.shape == "-v" or (name != "[[" and (word.splits or not (word.written or after.written))):
            yield Number(computed())  # it is, or could turn out to be, -v and a name with an index


def _variables(name: str, arguments: list[Word]) -> Uses:
    """Builtins that set a variable. Bash evaluates an index in its name, and reads (a b) as a list."""
    declares = name in ("declare", "typeset", "local", "readonly")
    flags = "".join(word.shape for word in arguments if word.matches(r"-\w+"))
    if "C" in flags or (declares and "n" in flags):
        yield Unknown(f"what {name} {flags} refers to")
    place, fix = f"the words of {name}", "Write the variable's name, and assign to it: name={{x}}."
    for word in arguments:
        assigned = ASSIGNMENT.match(word.shape)
        if "i" in flags or word.matches(r"\w+\[.*") or (word.expansions and not assigned):
            yield Number(computed())
        if not assigned or "a" in flags.lower() or word.matches(r"[^=]*=\(.*"):
            yield Unknown(place, fix, word)
        elif declares:  # the variable may be a list already
            yield Limited(word, r"\A\(.*[$`(]", place, fix)
        if assigned:
            yield from _setting(word)
        elif name not in ("export", "unset"):
            yield from _setting(assignment(word.shape, computed()))
