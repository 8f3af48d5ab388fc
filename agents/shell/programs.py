"""What is known of programs: which read text as code, which start others, and where each takes data.

Every text here is a regular expression for a whole word. An option that an entry does not list is never
guessed at: the command then takes plain words only.
"""

import re
from dataclasses import dataclass, replace
from typing import Literal, TypeVar


@dataclass(frozen=True)
class Language:
    literal: str  # finds the text in a program that is data, and as the group `skip` what only looks so
    runs: str  # finds what makes a program run its own input
    fix: str
    sigils: str = ""  # start a variable in a string or a pattern


@dataclass(frozen=True)
class Options:
    flags: str = ""  # stand alone
    valued: str = ""  # the next word is data


@dataclass(frozen=True)
class Interpreter(Options):
    language: Language | None = None  # None for the shell's own
    code: str = ""  # the next word is a program
    file: str = ""  # the next word names a file that holds one
    skip: int = 0  # operands that come first and are data, such as a host or a database
    # What the next operand is, if no option gave a program. `line` joins it with all that follow.
    operand: Literal["file", "code", "line"] = "file"
    permutes: bool = False  # options may follow operands


@dataclass(frozen=True)
class Wrapper(Options):
    skip: int = 0  # operands before the program


_STRING = r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*\""""
_SLASHES = r"/(?:\\.|[^/\\\n])*/"
_SUBSTITUTION = r"s(?P<mark>[^\w\s\0])(?:(?:\\.|(?!(?P=mark))[^\\\n])*(?P=mark)){2}"
_RUNS = r"(?<![\w.$])(?:eval|exec)\b|\b(?:system|popen|execSync|child_process|shell_exec)\b|shell\s*=\s*True"
AS_PARAMETER = """Pass it as an argument, as in sh -c 'echo "$1"' sh {{x}}, or as `stdin`."""
_AS_ARGUMENT = "Pass it as an argument after the program, in `env` or as `stdin`, and read it from there."

_GENERAL = Language(rf"(?P<skip>(?:#|//).*|`[^`]*`)|{_STRING}", _RUNS, _AS_ARGUMENT)
_PERL = Language(
    rf"(?P<skip>#.*)|{_STRING}|\b{_SUBSTITUTION}|(?:^|=~|\bif|\bunless|\()\s*{_SLASHES}",
    rf"{_RUNS}|`|\bqx\b|%x|\b{_SUBSTITUTION}[a-z]*e",
    _AS_ARGUMENT,
    sigils="@",
)
_RUBY = replace(_PERL, sigils="")
_AWK = Language(
    rf'(?P<skip>#.*)|"(?:\\.|[^"\\\n])*"|{_SLASHES}',
    r'\bsystem\b|\|&?\s*getline|\bprintf?\b(?:"[^"]*"|[^;}"|])*\|(?!\|)',
    """Pass it in a variable: V={{x}} awk '{print ENVIRON["V"]}'.""",
)
_SED = Language(
    rf"(?P<skip>[#rRwW].*)|{_SUBSTITUTION}|{_SLASHES}|(?<![:A-Za-z])[aic][ \\].*",
    rf"(?:^|[;{{}}\n/$!\d])\s*e(?:[\s;}}]|$)|{_SUBSTITUTION}[gpiImM\d]*e",
    """Use a `file_op` edit, or pass it in a variable: V={{x}} perl -pe 's/old/$ENV{V}/'.""",
)
_SQL = Language(
    r"""(?P<skip>--.*)|'[^']*'|"[^"]*"|(?im:^\.(?:import|output|once|backup) .*)""",
    r"(?m)^\s*\.(?:sh|sy|read)|\\(?:!|gexec|i\b)|(?i:\bprogram\s+')|\.(?:import|output|once)\s+['\"]?\|",
    "Bind it as a parameter, as with psql -v v={{x}} and :'v', or let the query read it from a file.",
)

SHELL = Interpreter(
    flags=r"[-+][abcefhklmnprstuvxBCEHPT]+|--(?:login|noprofile|norc|posix|version)",
    valued=r"[-+][abcefhklmnprstuvxBCEHPT]*[oO]",
)
PYTHON = Interpreter(
    flags=r"-[bBdEIOPqRsSuvVx]+|-[WX].+|--version", valued="-[WX]", language=_GENERAL, code="-[bBEIOPqsSu]*c"
)
PERL = Interpreter(
    flags=r"-[aclnpstTvwW0-9]*(?:i[.~][\w.]*|i)?|-[CFIMm][^\0\1]+",
    valued="-I",
    language=_PERL,
    code="-[aclnpstTwW0-9]*[eE]",
)
INTERPRETERS = {
    r"(?:r?ba|da|a|m?k|z|ya)?sh[0-9.]*": SHELL,
    r"(?:python|pypy)[0-9.]*": PYTHON,
    r"perl[0-9.]*": PERL,
    r"ruby[0-9.]*": Interpreter(
        r"-[acdlnpsvwW]+|-i[\w.]*|-[rI][\w/.]+|--version", "-I", _RUBY, code="-[alnpw]*e", file="-r"
    ),
    r"node(?:js)?|bun|tsx|ts-node": Interpreter(
        r"-[cv]|--(?:version|test|check|watch|(?:no|enable|experimental|trace)-[\w-]+|[\w-]+=[^\0\1]*)",
        language=_GENERAL,
        code="-[ep]|-pe|--eval|--print",
        file="-r|--require|--import",
    ),
    r"php[0-9.]*|lua(?:jit|[0-9.]*)|Rscript|julia|osascript|tclsh|groovy|elixir": Interpreter(
        "--version|--vanilla", language=_GENERAL, code="-[er]"
    ),
    r"[gmn]?awk": Interpreter(
        "-[Fv].+|--(?:posix|csv|version)", "-[Fv]", _AWK, code="-e|--source", file="-f", operand="code"
    ),
    r"g?sed": Interpreter(
        r"-[nErsuz]*(?:i[^\0\1]*)?|--(?:quiet|silent|regexp-extended|null-data|version|in-place.*)",
        language=_SED,
        code="-[nErsuz]*e|--expression",
        file="-[nErsuz]*f|--file",
        operand="code",
        permutes=True,
    ),
    r"sqlite3?|duckdb": Interpreter(
        "--?(?:bail|batch|box|column|csv|(?:no)?header|json|line|list|markdown|readonly|table|version)",
        "--?(?:separator|nullvalue|newline)",
        _SQL,
        code="-c",
        skip=1,
        operand="line",
        permutes=True,
    ),
    r"psql|mysql|mariadb": Interpreter(
        r"-[AaBbNqstwXx1]+|-[pu].+|--(?:csv|batch|quiet|no-\w+|tuples-only|version)"
        r"|--(?:dbname|database|host|port|user(?:name)?|password|set|variable)=.*",
        "-[dDFhpPuUv]|--set",
        _SQL,
        code="-[AaBNqstXx]*[ce]|--command|--execute",
        file="-f|--file",
        skip=2,
        operand="line",
        permutes=True,
    ),
    r"ssh": Interpreter(
        r"-[46AaCfgKkNnqTtvXxYy]+|-p[0-9]+|-o\w+=[^\0\1]*", "-[bcDEFiJLlmopRSW]", skip=1, operand="line"
    ),
}
# Their names are everyday words too, so they count only where a program stands.
SHELL_CALLERS = {
    "eval": Interpreter(operand="line"),
    "watch": Interpreter("-[bcdegpt]+|-n[0-9.]+", "-n|--interval", operand="line"),
    "su|runuser": Interpreter("-[lmp]?|--login", code="-l?c|--command", skip=1, permutes=True),
    r"source|\.": Interpreter(),
}
CONTAINER = Wrapper(
    r"-[diPqtT]+|--(?:rm|init|detach|interactive|tty|privileged|read-only|(?!entrypoint)[\w-]+=.*)",
    "-[ehlmpuvw]|--(?:name|env|env-file|volume|mount|user|workdir|network|platform|publish|gpus|cpus|memory)",
    skip=1,
)
WRAPPERS = {
    "command|builtin|nohup|setsid|busybox|unbuffer|chronic|caffeinate|fakeroot": Wrapper("-[fipw]|--wait"),
    "exec": Wrapper("-[cl]+", "-a"),
    "env": Wrapper("-[i0]?|--(?:ignore-environment|unset=.*|chdir=.*)", "-[uC]"),
    "sudo|doas": Wrapper("-[AbEHknPS]+|--(?:preserve-env|user=|group=).*", "-[EHn]*[ugDp]|--user"),
    "timeout": Wrapper("-v|-[ks].+|--(?:foreground|preserve-status|signal=.*|kill-after=.*)", "-[ks]", 1),
    "nice|ionice|stdbuf": Wrapper(r"-[0-9]+|-[cnioe]\w+", "-[cnioe]"),
    "time": Wrapper("-[apv]", "-[fo]"),
    "strace|ltrace|valgrind|xvfb-run|unshare|nsenter|systemd-run|bwrap|firejail|setpriv": Wrapper("-[af]"),
    "flock": Wrapper("-[nosux]+", "-[wE]", 1),
    "chroot|taskset|chrt|gosu": Wrapper("-c", skip=1),
    "sshpass": Wrapper("-e", "-[fp]"),
    "xargs": Wrapper("-[0oprtx]+|-[dILnPs].+|--(?:null|no-run-if-empty|max-[a-z]+=.*)", "-[0rt]*[adILnPs]"),
    "(?:uv|poetry|pipenv|pdm|pipx|conda|micromamba) run|(?:bundle|npm|pnpm) exec|uvx|npx": Wrapper(
        r"-[mqy]|--(?:quiet|yes|frozen|locked|isolated|script|no-[\w-]+|(?!call)[\w-]+=.*)",
        "-[np]|--(?:with|from|python|project|directory|extra|group|package|name)",
    ),
    "(?:docker|podman|nerdctl)(?:[ -]compose| container)? (?:run|exec)": CONTAINER,
    "(?:kubectl|oc) exec": Wrapper("-[it]+", "-[cn]", 1),
}
SHELL_BY_DEFAULT = "chroot|fakeroot|nsenter|unshare|firejail"  # when they are given no program
# They read code in too many ways to tell their data from it.
OPAQUE = (
    "alias|hash|bind|compgen|complete|enable|fc|at|batch|crontab|parallel|script|sg|tmux|screen|expect|gdb"
    "|ed|ex|vim?|nvim|emacs|dc|m4|R|fish|t?csh|nu|pwsh|powershell|irb|ipython3?|deno eval|git filter-branch"
)
OPAQUE_MODULES = "timeit|pdb|code|asyncio|sqlite3|IPython"
# An option whose word is a line for a shell.
COMMAND_OPTIONS = {
    "git": "--(?:exec|upload-pack|receive-pack|extcmd)|foreach",
    "git rebase|git difftool": "-x",
    "rsync": "-[a-z]*e|--rsh|--rsync-path",
    "tar": "-[IF]|--(?:to-command|use-compress-program|checkpoint-action)",
    "split": "--filter",
    "sort": "--compress-program",
    "rg": "--pre",
}
# An option whose word is data, even if it starts with a dash.
DATA_OPTIONS = {
    "git|gh": "-[as]*m|--(?:message|grep|author|title|body)",
    "[ef]?grep|rg": "-[a-zA-Z]*e|--regexp",
    "curl": r"-[dHF]|--(?:data[\w-]*|json|header)",
    "find": "-i?(?:name|path|regex)|-[acm](?:time|min)|-size|-perm",
    "date": "-d|--date",
}
# A variable or a setting that holds a line for a shell, and one that names code to load.
COMMAND_SETTINGS = (
    r"PS[0-4]|BASH_(?:FUNC_.*|ALIASES|CMDS)|SHELL|(?:\w+_)?(?:EDITOR|PAGER|ASKPASS)|MANPAGER|VISUAL"
    r"|LESS(?:OPEN|CLOSE)|GIT_(?:SSH|EXTERNAL_DIFF|CONFIG_\w+)|RSYNC_RSH|\w+_COMMAND|NODE_OPTIONS|PERL5(?:OPT|DB)"
    r"|RUBYOPT|TAR_OPTIONS|MAKEFLAGS|(?i:(?:proxy|local|remote|knownhosts)command|alias\..+"
    r"|core\.(?:sshcommand|pager|editor|fsmonitor)|credential\.helper|diff\.external)"
)
WORD_SETTINGS = "BROWSER|ENV"  # to some programs they name code, and to most only a choice
FILE_SETTINGS = "BASH_ENV|LD_PRELOAD|LD_AUDIT|DYLD_INSERT_LIBRARIES|PYTHONSTARTUP"
NUMBER_SETTINGS = "S?RANDOM|OPTIND|HISTCMD|SECONDS"  # bash reads what they are given as arithmetic
VARIABLE_SETTERS = "declare|typeset|local|readonly|export|read|mapfile|readarray|unset|getopts|wait"
# They start no program, so a word such as `bash` among their arguments is only a word.
PLAIN = (
    "cat|cp|mv|ln|rm|mkdir|touch|tee|ls|wc|head|tail|cut|tr|sort|uniq|diff|[ef]?grep|rg|jq|curl|wget|chmod"
    "|which|type|basename|dirname|cd|pip3?|apt|apt-get|brew"
)
# They put nothing in a file that their arguments name.
READERS = r"echo|printf|chmod|test|\[\[?|ls|cat|wc|head|tail|[ef]?grep|rm|which|stat"

_Entry = TypeVar("_Entry")


def look_up(table: dict[str, _Entry], name: str) -> _Entry | None:
    return next((entry for names, entry in table.items() if re.fullmatch(names, name)), None)
