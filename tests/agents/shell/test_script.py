import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from switchboard import Template
from switchboard.agents.shell.scanner import scan
from switchboard.agents.shell.script import to_script
from switchboard.common.errors import InputError
from tests.agents.shell.bash import run

AWKWARD = (
    'it\'s  "a" $(touch ran) `touch ran` $HOME * \\n \\\nEOF\n; touch ran # 中文 🙂 \x01\x7f !! {a,b} )}'
)

# Each prints its value, which § stands for, between < and >.
POSITIONS = [
    "printf '<%s>' §",
    "printf %s '<§>'",
    'printf %s "<§>"',
    "printf %s \\<§\\>",
    "printf %s $'\\x3c§\\x3e'",
    "printf %s \"$(printf '<%s>' §)\"",
    'printf %s "$(printf %s "$(printf %s \'<§>\')")"',
    "printf %s \"`printf '<%s>' §`\"",
    'printf %s "`printf %s \\"<§>\\"`"',
    "x=`printf %s '<§>'`; printf %s \"$x\"",
    "x=§; printf '<%s>' \"$x\"",
    "printf '<%s>' \"${unset:-§}\"",
    "printf '<%s>' ${unset:-'§'}",
    "cat <(printf '<%s>' §)",
    "a=(one §); printf '<%s>' \"${a[@]}\" | tail -c +6",
    "printf %s \"$(case x in x) printf '<%s>' §;; esac)\"",
    "# it's a comment §\nprintf '<%s>' §",
    "printf %.0s a#'b'; printf '<%s>' \\\n §",
    "printf %s \"$(cat <<< '<§>')\"",
    'printf %s "$(cat <<EOF\n<§>\nEOF\n)"',
    "printf %s \"$(cat <<'EOF'\n<§>\nEOF\n)\"",
    'printf %s "$(cat <<-"EOF"\n\t<§>\n\tEOF\n)"',
    "cat >/dev/null <<A <<'B'\nit's\nA\n\"\nB\nprintf '<%s>' §",
    'sh -c \'printf "<%s>" "$1"\' sh §',
    "cat > /dev/null 2> /dev/null <<EOF\n§\nEOF\nprintf '<%s>' § > >(cat)",
    "[[ § == § ]] && printf '<%s>' §",
    "printf %.0s $((1 << 2)); printf '<%s>' §",
]

TOKENS = [*"'\"\\$`(){}[]# \n;&|<>a=", "<<", "$(", "${", "$((", "EOF", "case a in ", "[[ ", "sh -c ", "for "]


def bash(command, value, cwd=None):
    done = run(command, value, cwd)
    assert done.stderr == b""
    return done.stdout.decode()


@pytest.mark.parametrize("command", POSITIONS)
@pytest.mark.parametrize("value", [AWKWARD, ""], ids=["awkward", "empty"])
def test_a_value_arrives_unchanged(command, value, tmp_path):
    assert bash(command, value, tmp_path) == f"<{value}>"
    assert not any(tmp_path.iterdir())


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.sampled_from(POSITIONS), st.text("'\"\\$`(){}*?~!#&;<>|= \t\r\n\x01\x7féEOF"))
def test_any_value_arrives_unchanged(command, value):
    assert bash(command, value) == f"<{value}>"


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(st.lists(st.sampled_from(["§", "§", *TOKENS])))
def test_no_command_breaks_the_scanner_or_puts_a_value_in_the_script(tokens):
    parts = "".join(tokens).split("§")
    try:
        script = to_script(Template(parts, ["987654"] * (len(parts) - 1)))
    except InputError as error:
        assert "here-document" in str(error)
    else:
        assert "987654" not in script and "\0" not in script
        assert all(f"{{_switchboard_{index}}}" in script for index in range(len(parts) - 1))


@pytest.mark.parametrize(
    "command, printed",
    [
        ('echo "$§" "C:\\§" $§', "$5 C:\\5 $5\n"),
        ("cat <<'EOF'\n$HOME `id` \\§ \\\nEOF\necho done", "$HOME `id` \\5 \\\ndone\n"),
        ("x=1; cat <<EOF\n$x '§' \"§\" $(echo §)\nEOF", "1 '5' \"5\" 5\n"),
        ("echo $((§ + 1)) $[§ * 2]; ((§ > 1)) && [[ § -gt 4 ]] && echo yes", "6 10\nyes\n"),
        ("x=abcdefg; echo ${x:§}; sh -c 'echo §'", "fg\n5\n"),
    ],
)
def test_the_written_text_keeps_its_meaning(command, printed):
    assert bash(command, "5") == printed


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(st.lists(st.sampled_from(TOKENS)))
def test_text_without_a_value_is_never_rewritten(tokens):
    source = "".join(tokens)
    assert scan(source, [])[0] == source


def test_a_nul_is_refused_with_the_way_round():
    with pytest.raises(InputError, match=r"NUL.*stdin"):
        to_script(Template(["echo ", ""], ["a\0b"]))


def test_a_file_named_like_a_shell_is_not_one(tmp_path):
    assert bash("cat > sh <<EOF\n§\nEOF\ncat sh", AWKWARD, tmp_path) == f"{AWKWARD}\n"
