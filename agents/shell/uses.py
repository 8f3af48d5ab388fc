"""Says how one simple command uses each of its words, looking through wrappers such as `sudo`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from switchboard.agents.shell import programs
from switchboard.agents.shell.programs import Interpreter, Language, Wrapper, look_up
from switchboard.agents.shell.syntax import ASSIGNMENT, COMPUTED, Command, Word, assignment, computed, joined

_NAME_IT = "Write the program's name in the command, and insert only its arguments."
_TWO_STEPS = "Pass it to the program as an argument or in `env`, or put the two parts in separate steps."
_IN_ENV = "Pass it in `env`, and let a script read it there."
_OPTION = r"--\Z|--?[^\s-]"  # neither a list item nor a rule of dashes is one
_AFTER_DASHES = "Put `--` before it, `./` before a file's name, or join it to its option: --name={{x}}."


@dataclass
class Code:
    """A program's text. With no language it is the shell's, and is read in turn."""

    word: Word
    reader: str
    language: Language | None = None


@dataclass
class Input:
    """The program comes from standard input."""

    reader: str
    language: Language | None


@dataclass
class File:
    """Names a file that is run."""

    word: Word
    on_path: bool = False


@dataclass
class Unknown:
    """Code that cannot be read here, so that any value before it may end up in it."""

    place: str
    fix: str = _TWO_STEPS
    word: Word | None = None  # only what can be in this word counts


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
    option: str = _OPTION
    fix: str = _AFTER_DASHES


@dataclass
class Number:
    word: Word


@dataclass
class Assigned:
    name: str
    word: Word


Use = Code | Input | File | Unknown | Limited | Argument | Number | Assigned
Uses = Iterator[Use]


def uses_of(command: Command, values: list[str]) -> Uses:
    yield from map(Number, command.numbers)
    for word in command.expanded_twice:
        yield Unknown("a word that bash expands twice", "Use `> file 2>&1`, and no `@P`.", word)
    for word in command.assignments:
        yield from _setting(word)
    yield from _run(command.words, values)


def _run(words: list[Word], values: list[str]) -> Uses:
    if not words:
        return
    program, arguments = words[0], words[1:]
    basename = program.basename
    if program.splits:
        yield Unknown("a program's name", 'Put the variable in quotes: "$folder/tool".', program)
    if not basename.matches(r"[^\1*?{\[]*|\[\[?"):
        yield Unknown("a program whose name is computed", _NAME_IT)
        return
    chosen_freely = basename.matches(r"\0+") or basename.shape == program.shape
    yield Limited(basename, r"\A\.|[^0-9.]" if chosen_freely else r"[^\w.-]", "a program's name", _NAME_IT)
    yield File(program, on_path="/" not in program.shape)
    name = basename.filled(values)
    for count in (2, 1, 0):  # a subcommand is part of the name
        title = " ".join([name, *(word.shape for word in arguments[:count])])
        if re.fullmatch(programs.OPAQUE, title):
            yield Unknown(f"what {title} is given", _IN_ENV)
            return
        if wrapper := look_up(programs.WRAPPERS, title):
            yield from _wrapped(title, wrapper, arguments[count:], values)
            return
    if interpreter := look_up(programs.INTERPRETERS | programs.SHELL_CALLERS, name):
        yield from _interpreted(name, interpreter, arguments, values)
    else:
        yield from _by_name(name, arguments, values)


def _by_name(name: str, arguments: list[Word], values: list[str]) -> Uses:
    """Bash's own commands, and the few programs whose words follow rules of their own."""
    match name:
        case "for" | "select" | "case" | ":" | "true" | "false" | "expr":
            pass
        case "echo":
            for word in arguments:
                yield Argument(word, name, r"-[neE]+\Z", "Write printf '%s\\n' {{x}}.")
                if word.written and not word.matches("-[neE]+"):
                    break
        case "printf":
            yield from _printf(arguments)
        case "test" | "[" | "[[":
            yield from _test(name, arguments)
        case "let":
            yield from map(Number, arguments)
        case "declare" | "typeset" | "local" | "readonly" | "export":
            yield from _declared(name, arguments)
        case "read" | "mapfile" | "readarray" | "unset" | "getopts" | "wait":
            yield from _names(name, arguments)
        case "trap":
            yield from (Code(word, name) for word in arguments)
        case "set":
            yield from (Assigned("@", word) for word in arguments)
            yield from _arguments(name, arguments)
        case "hash" if any(word.matches("-.*p") for word in arguments):
            yield Unknown("a program whose name is computed", _NAME_IT)
        case "make" | "gmake":
            fix = "Pass it in `env`, and write $$NAME in quotes in the recipe."
            yield Limited(joined(arguments), r"[^\w ./:@+,-]", "a recipe of make", fix)
            yield from _tool(name, arguments, values)
        case "find":
            yield from _find(arguments, values)
        case _:
            yield from _tool(name, arguments, values)


def _tool(name: str, arguments: list[Word], values: list[str]) -> Uses:
    """Any other program. It may be a wrapper, so an interpreter among its arguments counts."""
    subcommand = f"{name} {arguments[0].shape}" if arguments else ""
    command_options = [look_up(programs.COMMAND_OPTIONS, title) or "" for title in (name, subcommand)]
    may_wrap = not re.fullmatch(programs.PLAIN, name)
    for index, word in enumerate(arguments):
        option, equals, _ = word.shape.partition("=")
        if any(pattern and re.fullmatch(pattern, option) for pattern in command_options):
            line = word.cut(len(option) + 1) if equals else joined(arguments[index + 1 : index + 2])
            yield Code(line, f"{name} {option}")
        if not may_wrap:
            continue
        if equals and option.isprintable():
            yield from _loaded(option, word.cut(len(option) + 1))
        inner = word.basename.shape
        is_shell = word.matches(COMPUTED) and word.expansions[0].name in ("SHELL", "BASH")
        interpreter = look_up(programs.INTERPRETERS, inner)
        if interpreter or is_shell or inner in ("xargs", "sudo"):
            yield from _arguments(name, arguments[:index])
            yield from _run(arguments[index:], values)
            return
    yield from _arguments(name, arguments)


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


def _data(name: str, word: Word) -> Uses:
    """One word of data that comes before a program, and must stay one word."""
    if word.splits:
        yield Unknown(f"the words of {name}", "Put the variable in quotes.", word)


def _wrapped(name: str, wrapper: Wrapper, arguments: list[Word], values: list[str]) -> Uses:
    if name == "command" and arguments and arguments[0].matches("-[vV]"):
        return
    rest, skip = list(arguments), wrapper.skip
    while rest:
        word = rest[0]
        if word.matches(wrapper.valued) and rest[1:]:
            del rest[0]
            yield from _setting(rest[0], optional=True)
        elif word.matches(wrapper.flags) or word.shape == "--":
            pass
        elif word.matches("-.*"):
            if skip or wrapper is not programs.CONTAINER:
                yield _unknown_option(name, word)
            else:  # the image's own program takes them
                yield from _tool(name, rest, values)
                if word.matches("-[a-z]*[ce]"):  # which may be an interpreter
                    yield _unknown_option(name, word)
            return
        elif name in ("env", "sudo") and word.matches(r"[^\0\1=]+=.*"):
            yield from _setting(word)
        elif skip:
            skip -= 1
            yield Argument(word, name)
        else:
            break
        yield from _data(name, rest.pop(0))
    if name == "xargs" and rest:
        options = joined(arguments[: -len(rest)]).shape
        marker = re.search(r"-[0rt]*I ?(\S+)", options)
        rest = _replaced(rest, marker[1]) if marker else [*rest, computed(splits=True)]
    if not rest and re.fullmatch(programs.SHELL_BY_DEFAULT, name):
        yield Input(name, None)
    yield from _run(rest, values)


def _replaced(words: list[Word], marker: str) -> list[Word]:
    """The words that xargs or find will run, with text that is not known yet at each marker."""
    return [computed(inner=word) if marker in word.shape else word for word in words]


def _find(arguments: list[Word], values: list[str]) -> Uses:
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
            yield from _run(_replaced(inner, "{}"), values)
    yield from _arguments("find", own)


def _interpreted(name: str, spec: Interpreter, arguments: list[Word], values: list[str]) -> Uses:
    rest, operands, options = list(arguments), list[Word](), list[Word]()
    has_program = False
    while rest and (spec.permutes or len(operands) <= spec.skip):
        word = rest.pop(0)
        if spec is programs.PYTHON and word.matches("-[bBEIOPqsSu]*m"):
            yield from _module(f"{name} -m", rest, values)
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
            yield from _script_file(name, spec, rest.pop(0), values)
        elif word.matches(spec.valued) and rest:
            options.append(word)
            yield from _data(name, rest[0])
            yield from _setting(rest.pop(0), optional=True)
        elif word.matches(spec.flags) and (word.shape != "-" or spec.permutes):
            options.append(word)
            yield from _data(name, word)
        elif word.matches(r"[-+].+") and (word.shape[0] == "-" or spec is programs.SHELL):
            yield _unknown_option(name, word)
            return
        elif word.shape or operands or name not in ("sed", "gsed"):  # BSD's `sed -i ''`
            operands.append(word)
            yield Argument(word, name, r"[-+]." if spec is programs.SHELL else _OPTION)
    for word in operands[: spec.skip]:
        yield from _data(name, word)
    operands = [*operands, *rest][spec.skip :]
    if spec is programs.PERL:
        fix = "Redirect the file instead: < {{x}}."
        yield Limited(joined(operands), r"\A\s*[|>]|\|\s*\Z", "a file name that perl opens", fix)
    if spec is programs.SHELL and any(word.matches(r"-\w*[cs]\w*") for word in options):
        yield from _shell_operands(name, options, operands)
    elif has_program and spec.operand != "line":
        yield from _arguments(name, [word for word in arguments if word.shape == "--" or word in operands])
    elif operands:
        yield from _program_operands(name, spec, operands, values)
    elif not has_program and not any(word.matches("--?version|-V") for word in options):
        yield Input(name, spec.language)


def _module(name: str, words: list[Word], values: list[str]) -> Uses:
    module = joined(words[:1])
    if not module.written:
        yield Unknown(f"the module that {name} runs", "Write the module's name in the command.")
    elif module.matches(programs.OPAQUE_MODULES):
        yield Unknown(f"what {name} {module.shape} is given", _IN_ENV)
    yield File(Word(f"{module.shape}.py", module.holes, module.expansions))
    yield from _tool(name, words[1:], values)


def _shell_operands(name: str, options: list[Word], operands: list[Word]) -> Uses:
    yield from (Assigned("@", word) for word in operands)
    if any(word.matches(r"-\w*c\w*") for word in options):
        yield from (Code(word, f"{name} -c") for word in operands[:1])
    if any(word.matches(r"-\w*s\w*") for word in options):
        yield Input(name, None)


def _program_operands(name: str, spec: Interpreter, operands: list[Word], values: list[str]) -> Uses:
    if spec.operand == "file":
        yield from _script_file(name, spec, operands[0], values)
        yield from _tool(name, operands[1:], values)
    elif spec.operand == "code":
        yield Code(operands[0], name, spec.language)
    elif spec.language:
        yield from (Code(word, name, spec.language) for word in operands)
    else:
        yield Code(joined(operands), name)


def _script_file(name: str, spec: Interpreter, word: Word, values: list[str]) -> Uses:
    path = word.filled(values)
    yield from _data(name, word)
    yield Limited(word, r"\Adata:", f"what {name} loads", "Put `./` before it.")
    if spec.language is None and word.matches(r"\0+"):
        place = f"{name}, which looks for a bare name on PATH"
        yield Limited(word, r"\A[^/.]+\Z", place, "Put `./` before it.")
    if path in ("-", "/dev/stdin"):
        yield Input(name, spec.language)
    elif re.search(r"(?:^|/)(?:stdin|[0-9]+)$", path) or word.basename.matches(r".*[\1*?\[{].*"):
        yield Unknown(f"the script that {name} reads")
    else:
        yield File(word)


def _setting(word: Word, optional: bool = False) -> Uses:
    """NAME=VALUE. An option's word is `optional`: it need not be one, and ssh also takes `NAME VALUE`."""
    assigned = ASSIGNMENT.match(word.shape) or re.match(r"([^\0\1= ]+)()[= ]", word.shape)
    if assigned:
        value = word.cut(assigned.end())
        yield from _loaded(assigned[1], value)
        if not optional:
            yield Assigned(assigned[1], value)
        if re.fullmatch(programs.NUMBER_SETTINGS, assigned[1]):
            yield Number(value)


def _loaded(name: str, value: Word) -> Uses:
    """Some variables and settings hold code, or name it."""
    if re.fullmatch(programs.COMMAND_SETTINGS, name):
        yield Code(value, name)
    elif re.fullmatch(programs.FILE_SETTINGS, name):
        fix = "Use a variable of another name."
        yield Limited(value, r"[^\w.-]" if name == "ENV" else ".", f"what {name} loads", fix)
        yield Unknown(f"what {name} loads", fix, Word(COMPUTED, [], value.expansions))
        yield File(value) if name == "ENV" else Unknown(f"what {name} loads")


def _printf(arguments: list[Word]) -> Uses:
    if arguments and arguments[0].matches("-v.*"):
        variable, arguments = arguments[0].cut(2), arguments[1:]
        if arguments and not variable.shape:
            variable, arguments = arguments[0], arguments[1:]
        yield from _variable("printf -v", variable)
    fix = "Write printf %s {{x}}."
    if arguments and arguments[0].shape == "--":
        arguments = arguments[1:]
    elif arguments:
        yield Argument(arguments[0], "printf", "-.", fix)
    yield Limited(joined(arguments[:1]), r"[%\\]", "the format of printf", fix)


def _test(name: str, arguments: list[Word]) -> Uses:
    for index, word in enumerate(arguments):
        following = arguments[index + 1 : index + 2]
        if name == "[[" and word.matches("-(?:eq|ne|[lg][te])"):
            yield from map(Number, [arguments[index - 1], *following])
        elif word.shape == "-v":
            yield from (use for each in following for use in _variable(f"{name} -v", each))
        elif name != "[[" and (word.splits or (not word.written and following and not following[0].written)):
            yield Number(computed())  # it could turn out to be -v and a name


def _declared(name: str, arguments: list[Word]) -> Uses:
    flags = "".join(word.shape for word in arguments if word.matches(r"-\w+"))
    if "n" in flags and name != "export":
        yield Unknown(f"a variable that {name} -n refers to", "Assign to the variable by its own name.")
    for word in arguments:
        assigned = ASSIGNMENT.match(word.shape)
        if not assigned:
            yield from _variable(name, word, assigns=False)
            continue
        value = word.cut(assigned.end())
        yield from _setting(word)
        if assigned[2]:
            yield Number(word.cut(*assigned.span(2)))
        place, fix = f"an array that {name} reads", "Declare it first, and then assign: name={{x}}."
        if "a" in flags.lower() or value.matches(r"\(.*"):
            yield Unknown(place, fix, value)
        elif name != "export":  # the variable may be an array already
            yield Limited(value, r"\A\(.*[$`(]", place, fix)
        if "i" in flags:
            yield Number(value)
    if "i" in flags:
        yield Number(computed())


def _names(name: str, arguments: list[Word]) -> Uses:
    words = iter(arguments)
    for word in words:
        if word.matches(r"-\w*C.*"):
            yield Unknown(f"the callback of {name}")
        elif name != "wait" and word.matches("-[rs]*[dnNpu]" if name == "read" else "-t?[dnOsu]"):
            next(words, None)
        else:
            yield from _variable(name, word, assigns=name != "unset")


def _variable(name: str, word: Word, assigns: bool = True) -> Uses:
    """A variable's name. Bash evaluates an index in it, and some variables hold code."""
    if name != "wait" or word.holes:
        fix = "Write the variable's name in the command, and insert only its value."
        yield Unknown(f"the name of a variable, for {name}", fix, word)
    if "[" in word.shape or word.expansions:
        yield Number(computed())
    if assigns:
        yield from _setting(assignment(word.shape, computed()))
