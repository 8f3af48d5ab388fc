"""§ stands for the inserted value. A value that runs makes the file `x` in the test's own folder."""

import random
import shlex
import shutil

import pytest

from switchboard import Template
from switchboard.agents.shell.script import to_script
from switchboard.common.errors import InputError
from tests.agents.shell.bash import run, template

SHELL = "a$(touch x).txt"
WORD = "canary"  # a program in the folder's bin/
INDEX = "a[$(touch x)]"
PYTHON = "'+str(open('x','w'))+'"
PERL = "'.`touch x`.'"

RUNS = [
    ("bash -euo pipefail <<EOF\necho §\nEOF", SHELL),
    ("cat <<EOF | bash\necho §\nEOF", SHELL),
    ('bash <<< "echo §"', SHELL),
    ('echo "echo §" | bash', SHELL),
    ('bash -c -- "echo §"', SHELL),
    ('"/bin/sh" -c "echo §"', SHELL),
    ("LC_ALL=C eval echo §", SHELL),
    ("cat <<EOF | python3\nprint('§')\nEOF", PYTHON),
    ("perl -E \"say '§'\"", PERL),
    ("sort § < /dev/null", "-ox"),
    # The command plainly makes the word a program or a line of code.
    *[
        (command, WORD)
        for command in [
            "§",
            "bin/§",
            "echo § | bash",
            "sh -c §",
            "sh -c 'true; §'",
            "eval §",
            "echo 'true; §' | tee log |\n sh",
            "printf '%s\\n' § | sh",
            "cat <<EOF | sh\n§\nEOF",
            "sh -c sh <<< §",
            "$SHELL -c §",
            '"${u:-§}"',
            "make -f - <<EOF\nall:\n\t@§\nEOF",
            "awk 'BEGIN {system(\"§\")}'",
            "trap § EXIT",
            "env A=1 §",
            "timeout -s KILL 5 nice -n 1 §",
            "time -p §",
            "exec §",
            "echo a | xargs §",
            "find . -maxdepth 0 -exec § {} +",
            "p=§; $p",
            'for p in §; do "$p"; done',
            "flock lock -c §",
            "case a in a) §;; esac",
        ]
    ],
    *[
        (command, SHELL)
        for command in [
            "bash -ec 'echo §'",
            "bash -o pipefail -c 'echo §'",
            "bash <<EOF > log 2> errors\necho §\nEOF",
            "b\\ash -c §",
            "/bin/ba?h -c §",
            "{bash,-c} §",
            "$'\\x62ash' -c §",
            "$SHELL -c §",
            "s=bash; $s -c §",
            "env -S 'sh -c' §",
            "wrap bash -c §",
            'wrap "$SHELL" -c §',
            "echo § |\n  tee log |\n  sh",
            "echo § | (true; sh)",
            "{ true; sh; } <<< §",
            "echo § | sh -s one",
            "echo § | bash /dev/stdin",
            "echo § | sh -c sh",
            "echo § > >(sh); wait $!",
            "exec 3> s; echo § >&3; sh s",
            "exec 3<<< §; sh <&3",
            "source <(echo §)",
            'eval "$(echo §)"',
            "cat <<EOF\n  `eval §`\nEOF",
            'v=§; w=$v; eval "$w"',
            'read -r v <<< §; sh -c "$v"',
            ': §; eval "$_"',
            ': "${v:=§}"; eval "$v"',
            'for i in 1 2; do eval "$v"; v=§; done',
            'f() { eval "$v"; }; v=§; f',
            "trap 'eval \"$v\"' EXIT; v=§",
            "V=§ sh -c 'eval \"$V\"'",
            "sh -c 'eval \"$1\"' sh §",
            "echo § | xargs -I{} sh -c 'echo {}'",
            "touch §; find . -name 'a*' -exec sh -c 'echo {}' ';'",
            "echo § > s; . ./s",
            "echo § | tee s; bash < s",
            "cat > s <<EOF\n§\nEOF\nchmod +x s; ./s",
            "echo § > t; mv t s; sh s",
            "f=s; echo § > $f; sh s",
            "sh -c 'echo \"$1\" > s' sh §; sh s",
            "echo § > bin/t; chmod +x bin/t; t",
            "BASH_ENV=§ bash -c true",
            "export BASH_ENV=s; echo § > s; bash -c true",
            "PS4=§; set -x; true",
            "read -r PS4 <<< §; set -x; true",
            "declare -n r=PS4; r=§; set -x; true",
            'v=§; echo "${v@P}"',
            "echo >&§",
            "compgen -W §",
            "shopt -s expand_aliases; alias a=§\na",
            "echo § | awk '{system($0)}'",
            "echo § | awk '{print | \"sh\"}'",
            "echo § | sed e",
            "python3 -c 'import os, sys; os.system(sys.argv[1])' §",
            "git -c alias.a=!§ a",
            "tar cf t bin; tar xf t --to-command=§",
        ]
    ],
    *[
        (command, INDEX)
        for command in [
            "echo $((§ + 1))",
            "echo $(( $(echo §) ))",
            "((§))",
            "echo $[§]",
            "[[ -n x && '§' -eq 1 ]]",
            "if let n=§; then :; fi",
            "s=abc; echo ${s:§}",
            "echo ${s[§]}",
            "n=§; echo $((n + 1))",
            "read -r n <<< §; echo $((n + 1))",
            "n=§; echo ${!n}",
            "s[§]=1",
            "s=([§]=1)",
            "declare -i n=§",
            "declare -i n; n=§",
            "declare §=1",
            "printf -v § 1",
            "read § <<< 1",
            "test -v §",
            "OPTIND=§",
        ]
    ],
    ('v="a[§]"; echo $((v))', "$(touch x)"),
    ("show § | tee s; sh s", "touch x #/s"),
    ("python3 -m timeit -n 1 §", "open('x', 'w')"),
    ("declare -a a=§", "($(touch x))"),
    ("python3 -c \"print('§')\"", PYTHON),
    ("python3 - <<'EOF' > log 2>&1\nprint('§')\nEOF", PYTHON),
    ("perl -e §", "system canary"),
    ("perl -ne print §", "touch x|"),
    ("node -p \"'§'\"", "'+require('fs').writeFileSync('x','')+'"),
    ("awk 'BEGIN {print \"§\"}'", '" system("touch x") "'),
    ("echo a | sed 's/a/§/'", "b/w x\n#"),
    ("echo a | sed §", "w x"),
    ("sqlite3 :memory: §", ".shell touch x"),
    ("make -f /dev/null V:=§", "$(shell touch x)"),
    ('f=§; sort "$f" < /dev/null', "-ox"),
    ("f=§; sort $f", "/dev/null -ox"),
    ("sh -c 'sort \"$1\"' sh §", "-ox"),
    ('sort "$(printf %s §)"', "-ox"),
    ("printf %s § | xargs sort", "-ox"),
    ("env -- sort §", "-ox"),
    ('sort "${PREFIX}§"', "-ox"),
    ('sort "$(basename §)"', "d/-ox"),
    ('f=§; sort "${f##*/}"', "d/-ox"),
    ('f=§; sort "$(basename "$f")"', "d/-ox"),
    ('echo § | { read -r f; sort "$f"; }', "-ox"),
    ("echo a | perl §", "-0esystem(canary)"),
    ("make -f - <<EOF\nall:\n\techo §\nEOF", "a; touch x"),
    ("cat > Makefile <<EOF\nall:\n\techo §\nEOF\nmake", "a; touch x"),
    ("printf 'all:\\n\\techo %s' § > m; make -f m", "a; touch x"),
]

# These reach other machines or users, so they are judged and never started.
ELSEWHERE = [
    "ssh host echo §",
    "ssh -o ProxyCommand=§ host true",
    "echo § | ssh host",
    "sudo -u web sh -c §",
    "sudo -s §",
    "su web -c §",
    "watch -n 1 echo §",
    "docker run --rm -e A=1 image sh -c §",
    "docker run --entrypoint sh image -c §",
    "docker exec box §",
    "kubectl exec pod -- sh -c §",
    "psql -h db -c \"select '§'\"",
    "mysql db <<< §",
    "rsync -e § a b",
    "uv run python - <<< §",
    "GIT_SSH_COMMAND=§ git fetch",
    "parallel echo ::: §",
]

AWKWARD = [
    "my file (1).txt",
    'it\'s "quoted" & costs $5; $(touch x) `touch x`',
    "中文 文件。",
    "Two lines.\nAnd a second one!",
    '{"a": [1, 2], "b": "c d"}',
]

# Each prints the value. `show`, and the programs that stand in for others, print their last argument.
ORDINARY = [
    'echo "§" > f; cat f',
    'echo "§" | python3 script.py',
    "cat <<EOF > file\n§\nEOF\ncat file",
    "touch §; mkdir out; cp § out/; ls --quoting-style=literal out",
    "printf '%s\\n' § > f; grep -F § f",
    "ffmpeg -i § out/§.mp4 §",
    'git init -q; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m "§"; git log --format=%B',
    "python3 script.py §",
    "./bin/show --name §",
    'curl -d "§"',
    "jq -rn --arg v § '$v'",
    "sh -c 'echo \"$1\"' sh §",
    "bash -s § <<'EOF'\necho \"$1\"\nEOF",
    "python3 -c 'import sys; print(sys.argv[1])' §",
    "python3 - § <<'EOF'\nimport sys\nprint(sys.argv[1])\nEOF",
    "python3 -B -m script §",
    "V=§ awk 'BEGIN {print ENVIRON[\"V\"]}'",
    "echo old | V=§ perl -pe 's/old/$ENV{V}/'",
    "echo § | sed -e 's/zzz/y/' | awk -F, '{print}'",
    'source bin/activate; sed "s/zzz/$(date +%Y)/" script.py > /dev/null; show §',
    "env | grep -c § > /dev/null; exec 2>&1; show §",
    "echo § > §; sed -i $'s/\\t/ /' §; cat §",
    "env A=§ timeout 60 nice -n 1 show §",
    "printf '%s\\0' § | xargs -0 show",
    "find . -maxdepth 0 -exec show {} § ';'",
    "touch §; find . -name '*' -newer script.py -name zzz -exec sh -c 'echo \"$1\"' sh {} ';'; show §",
    "source bin/activate && show §",
    'eval "$(echo true)"; show §',
    '"$HOME/bin/show" §',
    "$HOME/bin/show §",
    "chmod +x bin/show && bin/show §",
    "cat > s.sh <<'EOF'\necho \"$1\"\nEOF\nsh s.sh § > f; cat f",
    "echo § > f; cat > s.sh <<'EOF'\ncat f\nEOF\nsh s.sh",
    'echo § > f; sleep 0 & wait $!; IFS= read -r -d "" v < f; printf %s "$v"',
    "echo § > in.txt; python3 script.py < in.txt",
    "which bash python3 > /dev/null; python3 --version | wc -l > /dev/null; show §",
    'tmp=$(mktemp -p .); trap "rm -f $tmp" EXIT; echo § > "$tmp"; python3 script.py < "$tmp"',
    'say() { echo "$1"; }; say §',
    'for f in §; do echo "$f"; done',
    "case § in zzz | *.zzz) ;; §) echo §;; *) echo other;; esac",
    "[ -n § ] && [[ § == § && ! -d § ]] && echo §",
    'export V=§; declare W=§; files=(§ b); echo "${files[0]}"',
    'n=$(printf %s § | wc -c); if [ "$n" -gt 1 ]; then echo §; fi',
    "ENV=prod PAGER=cat show §",
    "sudo -u web show §",
    "docker run --rm -e V=§ -v $PWD:/w image show §",
    "printf %s § | ssh host 'cat > f' > /dev/null; echo §",
    "uv run --with rich script.py §",
]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "bin").mkdir()
    shows = 'for last; do :; done; printf "%s\\n" "$last"'
    stand_ins = dict.fromkeys(["show", "ffmpeg", "curl", "sudo", "docker", "ssh", "uv"], shows)
    for name, text in (stand_ins | {WORD: "touch x", "wrap": 'exec "$@"', "activate": "A=1"}).items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    (tmp_path / "script.py").write_text(
        "import sys\nprint(sys.argv[1] if sys.argv[1:] else sys.stdin.read())"
    )
    return tmp_path


def skip_without_its_program(command):
    for name in ("node", "perl", "sqlite3", "jq", "make", "git", "flock"):
        if f"{name} " in command and not shutil.which(name):
            pytest.skip(f"{name} is not installed")


@pytest.mark.parametrize("command, value", RUNS)
def test_text_that_would_run_is_refused(command, value, folder):
    with pytest.raises(InputError, match=r"could run as code|for an option"):
        run(command, value, folder)
    assert not (folder / "x").exists()
    skip_without_its_program(command)
    run(command, value, folder, checked=False)
    assert (folder / "x").exists()


@pytest.mark.parametrize("command", ELSEWHERE)
def test_text_that_would_run_elsewhere_is_refused(command):
    with pytest.raises(InputError, match="could run as code"):
        to_script(template(command, SHELL))


@pytest.mark.parametrize("command", ORDINARY)
@pytest.mark.parametrize("value", AWKWARD, ids=["name", "quotes", "chinese", "lines", "json"])
def test_an_ordinary_command_gets_its_value(command, value, folder):
    skip_without_its_program(command)
    done = run(command, value, folder)
    assert (done.stdout.decode().rstrip("\n"), done.stderr) == (value, b"")
    assert not (folder / "x").exists()


@pytest.mark.parametrize(
    "command, value, printed",
    [
        ("printf %s § | wc -c", "-o x", "4"),
        ("echo §", "-5", "-5"),
        ("echo §", "--help me", "--help me"),
        ("seq 3 | head -n §", "-2", "1"),
        ("echo 'echo §' | bash", "1.5", "1.5"),
        ("show §", "- one\n- two", "- one\n- two"),
        ("show -- §; show ./§; show --name=§", "-oX", "-oX\n./-oX\n--name=-oX"),
        ("echo § > f; grep -e § f; jq -rn --arg v § '$v'", "-oX", "-oX\n-oX"),
        ("sh -c 'printf %s \"$1\"' sh §", "-oX", "-oX"),
        ("sh -c 'echo §'; eval echo §", "a/b.txt", "a/b.txt\na/b.txt"),
        ("python3 -c \"print('§')\"", "two words", "two words"),
        ("echo a | sed 's/a/§/'", "two words", "two words"),
        ("echo a | sed 's|a|§|'", "/usr/bin", "/usr/bin"),
        ("sqlite3 :memory: \"select '§'\"", "two words", "two words"),
        ("n=$(printf %s § | wc -c); echo $((n + 1))", "a (b) $5", "9"),
        ("cp script.py app-§.py; echo ok | python3 app-§.py", "beta", "ok"),
        ("show §", "-3dB", "-3dB"),
        ("show §", "-1:720", "-1:720"),
        ("sh -c 'show §'", "-00:00:05", "-00:00:05"),
        ('show "$HOME/§" > /dev/null; show "$(basename §)"', "d/a-b", "a-b"),
        ('sed "s/import/$(echo use)/;q" §', "script.py", "use sys"),
        ("python3 § ok", "script.py", "ok"),
    ],
)
def test_a_harmless_value_passes_where_others_would_not(command, value, printed, folder):
    skip_without_its_program(command)
    assert run(command, value, folder).stdout.decode().strip() == printed


@pytest.mark.parametrize(
    "command, value, message",
    [
        ("sort §", "-oX", "'-oX' starts a word that sort would take for an option. Put `--` before it"),
        ("echo §", "-n", "'-n' starts a word that echo would take for an option. Write printf"),
        ('printf "§\\n"', "5% off", "'5% off' could run as code in the format of printf. Write printf %s"),
        ("echo § | bash", "ls", "'ls' could run as code in the shell code given to bash. Pass it as an"),
        ("§ -l", "ls", "'ls' could run as code in a program's name. Write the name in the command"),
        ("echo § > a.sh; sh a.sh", "l s", "in the file a.sh, which this command also runs. Keep the file's"),
        ("sed 's/a/§/'", "b/c", "'b/c' could run as code in the program given to sed. Use a `file_op` edit"),
        ("perl -pe 's/a/§/'", "a@b.example", "could run as code in the program given to perl -pe"),
        ("bash --odd §", "l s", "in bash, whose option --odd is not known to take data. Move that call"),
    ],
)
def test_a_refusal_names_the_value_the_place_and_the_fix(command, value, message):
    with pytest.raises(InputError) as refusal:
        to_script(template(command, value))
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    "command, word",
    [
        ('ssh § "cd § && ./deploy.sh"', "web1.example"),
        ('bash -c "cd § && ./run.sh"', "/srv/app"),
        ("ssh § bash -s < scripts/build.sh", "web1"),
        ("ssh § bash -s <<EOF\ncd §\nEOF", "web1"),
        ("cat m.sql | psql -h §", "db.example"),
        ("gunzip -c §.sql.gz | psql -d §", "staging"),
        ('sed "s/MAIL/§/"', "ada@example.com"),
        ('psql -c "CREATE DATABASE app_§"', "staging"),
        ('sqlite3 d.db "select count(*) from §"', "orders"),
        ('sqlite3 d.db "select count(§) from t"', "price"),
        ("${PYTHON:-python3} scripts/a.py §", "2024-05-01"),
        ('echo "Deploying §"; $(command -v python3) scripts/a.py', "v1.2.3-rc.1"),
        ("go build -o app § && ./app", "./cmd/app"),
        ('echo "cd §" | bash', "out"),
        ("echo TAG=§ > conf.env; . ./conf.env", "v1"),
        ("make -f - <<EOF\nall:\n\techo §\nEOF", "v1"),
        ("BROWSER=§ ENV=§ scripts/§.sh", "firefox"),
    ],
)
def test_a_plain_word_passes_where_other_text_would_not(command, word):
    assert "_switchboard_0" in to_script(template(command, word))
    with pytest.raises(InputError, match="could run as code"):
        to_script(template(command, SHELL))


@pytest.mark.parametrize(
    "command, word",
    [
        ("gcc § a.c", "-O2"),
        ("cargo build §", "--release"),
        ("gcc § -o app a.c && ./app", "--std=c11"),
        ("§ scripts/a.py", "/usr/bin/python3"),
        ("timeout 60 § scripts/a.py", "python3"),
        ("python3 § scripts/a.py", "-u"),
        ('ssh host "§ scripts/a.py"', "python3"),
        ("EDITOR=§ git commit", "nano"),
    ],
)
def test_only_a_parameter_may_be_an_option_or_a_program(command, word):
    assert "_switchboard_0" in to_script(template(command, word, chosen=True))
    with pytest.raises(InputError):
        to_script(template(command, word))


@pytest.mark.parametrize(
    "command, value",
    [("eval §", "ls"), ("sh -c §", "ls"), ("echo § | bash", "ls"), ("§ a", "ls -l"), ("gcc §", "-O2 -Wall")],
)
def test_a_parameter_is_one_word_and_never_a_line_of_code(command, value):
    with pytest.raises(InputError):
        to_script(template(command, value, chosen=True))


@pytest.mark.parametrize(
    "command, parameter, item",
    [
        ('sort "§§"', "", "-oz"),
        ('sort "§§"', "-", "oz"),
        ("§§ a", "", "ls"),
        ("§ -c §", "/bin/bash", SHELL),
        ("bash § §", "-c", SHELL),
    ],
)
def test_a_parameter_does_not_vouch_for_the_item_after_it(command, parameter, item):
    with pytest.raises(InputError):
        to_script(Template(command.split("§"), [parameter, item], [True, False]))


def test_the_value_at_fault_is_the_one_named():
    with pytest.raises(InputError, match="'second one'"):
        to_script(Template(["echo ", "; sh -c 'echo ", "'"], ["first one", "second one"]))


QUOTINGS = [
    "§",
    '"§"',
    "'§'",
    "$'§'",
    '"echo §"',
    '"${u:-§}"',
    '"$(printf %s §)"',
    '"`printf %s §`"',
    '"$v"',
    "$v",
]
WRAPPERS = ["env", "env A=1", "A=1", "command", "timeout 60", "nice", "nohup", "time", "stdbuf -oL", "xargs"]
PROGRAMS = [
    *[
        "bash",
        "sh -e",
        '"/bin/sh"',
        "'ba'sh -s",
        "$SHELL",
        "bash -c",
        "sh -ec --",
        "eval",
        "source /dev/stdin",
    ],
    *["perl", "perl -e", "sed", "awk", "sh -c 'eval \"$1\"' sh", "let", "", "sort"],
    *["cat", "echo", "printf %s", "show", "wc -c", "head", "grep -F", "sh -c 'echo \"$1\"' sh"] * 2,
]
FEEDS = [
    *["{run} {text}"] * 4,
    "echo {text} | {run}",
    "echo {text} | cat | {{ {run}; }}",
    "{run} <<< {text}",
    "{run} <<EOF\n{text}\nEOF",
    "cat <<'EOF' | {run}\n{text}\nEOF",
    "{run} < <(echo {text})",
    "{run} <(echo {text})",
    "echo {text} > s; {run} s",
    "echo {text} > s; {run} < s",
    "< /dev/null {run} 2>&1 {text} > log",
]
FRAMES = [
    *["{}"] * 3,
    "(\n{}\n)",
    "if true; then\n{}\nfi",
    "f() {{\n{}\n}}; f",
    "for i in 1; do\n{}\ndone",
    'out="$(\n{}\n)"',
    "case a in a)\n{}\n;; esac",
]
CANARIES = [
    SHELL,
    f"{WORD} a",
    INDEX,
    PERL,
    "; touch x",
    "\ntouch x\n",
    "-ox",
    "w x",
    'BEGIN{system("touch x")}',
]


def composed(choose):
    wrappers = " ".join(choose(WRAPPERS) for _ in range(choose([0, 0, 1, 2])))
    text = choose(QUOTINGS)
    command = choose(FRAMES).format(choose(FEEDS).format(run=f"{wrappers} {choose(PROGRAMS)}", text=text))
    if "$v" not in text:
        return command
    return "export v=§; " + choose([command, f"bash -c {shlex.quote(command)}"])


@pytest.mark.parametrize("seed", range(4))
def test_no_mix_of_wrappers_quotes_and_redirections_runs_a_value(seed, folder):
    choose = random.Random(seed).choice
    accepted = 0
    for _ in range(300):
        command, value = composed(choose), choose(CANARIES)
        try:
            run(command, value, folder)
        except InputError:
            continue
        accepted += 1
        assert not (folder / "x").exists(), (command, value)
    assert accepted > 75
