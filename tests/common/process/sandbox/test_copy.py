"""Each test runs as whoever runs the suite and, under root, once more as `nobody`."""

import asyncio
import os
import pwd
import random
import shlex
import socket
import subprocess
import tempfile
import threading
import traceback
from contextlib import ExitStack
from functools import partial, wraps
from inspect import Signature
from pathlib import Path

import psutil
import pytest

from switchboard import StepError
from switchboard.common import limits
from switchboard.common.files.changes.ledger import Ledger, Record
from switchboard.common.files.changes.net import NetChanges
from switchboard.common.process.guard import guard
from switchboard.common.process.sandbox import copy as copying
from switchboard.common.process.sandbox import hidden
from switchboard.sandbox import Copy, NoSandboxError, why_no_sandbox
from tests.common.process.sandbox.scripts import random_script
from tests.trees import scramble, snapshot

SECRET = "planted-7f3a9c"
SAVED_KEYS = {
    name: f'{{"password": "{SECRET}"}}'.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be")
}
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


class Machine:
    """A home folder with a project in it, which is the workspace."""

    def __init__(self, folder):
        self.home = folder / "home"
        self.workspace = self.home / "project"
        self.workspace.mkdir(parents=True)
        self.env = {"PATH": SYSTEM_PATH, "HOME": str(self.home)}
        os.environ["SWITCHBOARD_PROJECT"] = str(self.workspace)

    def write(self, files, under=None):
        for name, text in files.items():
            path = (under or self.workspace) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def directly(self, command, cwd=None):
        done = subprocess.run(["bash", "-ec", command], cwd=cwd or self.workspace, env=self.env, text=True)
        assert done.returncode == 0

    def run(self, command, applies=False, meanwhile=None, **variables):
        """Returns what it printed."""

        async def work():
            async with Copy(self.workspace) as copy:
                copy.variables, printed = variables, []
                argv = ["bash", "-c", command]
                self.code = await copy.spawn(
                    argv, self.workspace, self.env, "", printed.append, printed.append
                )
                if meanwhile:
                    meanwhile()
                changes = copy.changes()
                self.copy, self.changed, self.overtaken = copy, changes.paths, copy.overtaken(changes)
                if applies:
                    with Ledger().locked():
                        Ledger().apply(changes, Record("run", "step"))
            return "".join(printed)

        return asyncio.run(work())


def as_each_user(test):
    """The test gets a Machine in a process of its own, so it may change whatever it likes."""

    @pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
    @pytest.mark.parametrize("user", ["self", "nobody"] if os.getuid() == 0 else ["self"])
    @wraps(test)
    def in_child(user):
        with tempfile.TemporaryDirectory() as folder:
            if (child := os.fork()) == 0:
                try:
                    if user == "nobody":
                        _become(pwd.getpwnam(user), folder)
                    test(Machine(Path(folder).resolve()))
                    os._exit(0)
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
            assert os.waitpid(child, 0)[1] == 0

    in_child.__signature__ = Signature.from_callable(lambda user: None)
    return in_child


def _become(user, folder):
    asyncio.run(asyncio.to_thread(int))  # loads what it needs while Python's own folder can be read
    os.chown(folder, user.pw_uid, user.pw_gid)
    os.chdir(folder)
    os.setgroups([])
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)
    guard.next_mark = lambda: "test."
    guard.watch = guard.release = lambda session: None
    os.environ["PATH"] = SYSTEM_PATH


@as_each_user
def test_a_sandbox_can_be_had_and_leaves_nothing(machine):
    assert asyncio.run(why_no_sandbox()) is None
    assert machine.run("mkdir -p a/b; chmod 0 a/b a; id -u") == f"{os.getuid()}\n"
    assert not list((machine.workspace / ".switchboard/copies").iterdir())


@as_each_user
def test_no_one_waits_for_a_copys_removal_and_one_that_is_cut_short_is_taken_up_again(machine):
    copies, has_left, remove_tree = (
        machine.workspace / ".switchboard/copies",
        threading.Event(),
        copying.remove_tree,
    )
    copying.remove_tree = lambda folder: has_left.wait(30) and remove_tree(folder / "upper")

    async def work():
        async with Copy(machine.workspace) as copy:
            await copy.spawn(["touch", "made"], machine.workspace, machine.env, "", print, print)
        has_left.set()

    asyncio.run(work())
    assert list(copies.glob("*/work")) and not list(copies.glob("*/upper"))
    copying.remove_tree = remove_tree
    asyncio.run(why_no_sandbox())
    assert not list(copies.iterdir())


@as_each_user
def test_nothing_is_written_outside_the_copy(machine):
    machine.write({"kept": "old"})
    other = machine.home.parent / "other"
    machine.write({"file": "old"}, under=other)
    (machine.workspace / "link").symlink_to(other)
    machine.run("true")
    before = snapshot(machine.home.parent)
    printed = machine.run(f"echo new | tee kept link/file {other}/file ../new ~/new /usr/new /new /dev/new")
    assert printed.count("Read-only file system") == 5
    assert snapshot(machine.home.parent) == before
    assert machine.changed == ["kept"]


@as_each_user
def test_secrets_cannot_be_read(machine):
    names = [".env", ".env.local", "a/b/.env", "a/prod.env", "a/id_rsa", "a/.aws/credentials", "real/values"]
    names += [".env~", "a/prod.env.bak"]
    machine.write(dict.fromkeys([*names, ".switchboard/endpoint.json", "a/.switchboard/x"], SECRET))
    machine.write({"a/tls.pem": f"PRIVATE KEY {SECRET}", "config.toml": f'api_key = "{SECRET}"'})
    machine.write(dict.fromkeys([".ssh/id_ed25519", ".config/gh/hosts.yml", "notes"], SECRET), machine.home)
    machine.directly("ln .env twin; ln -s ../real/values a/.env; ln -s ~/.ssh keys; ln -s .env alias")
    machine.env |= {"GITHUB_TOKEN": SECRET, "DB": f"pg://me:{SECRET}@db/x", "ODD": "7f3a9cQ81xZ0pL5v2"}
    printed = machine.run(
        "grep -Rs '' . ~; cat .env twin alias keys/* .switchboard/* /proc/*/environ /proc/1/cwd/.env; env"
    )
    assert "7f3a9c" not in printed
    assert machine.run("cat /etc/shadow > /dev/null 2>&1 || echo closed") == "closed\n"
    assert machine.changed == []


@as_each_user
def test_the_credential_files_of_clouds_and_tools_cannot_be_read(machine):
    files = {
        "credentials.json": f'{{"installed": {{"client_secret": "{SECRET}"}}}}',
        "a/gcp-credentials.json.bak": f'{{\r\n  "password" : "{SECRET}"\r\n}}',
        "client_secret_1-a.apps.googleusercontent.com.json": f'{{"client_secret":"{SECRET}"}}',
        "serviceAccountKey.json": f'{{"private_key": "-----BEGIN PRIVATE KEY-----{SECRET}"}}',
        "real/login": f'{{"refresh_token": "{SECRET}"}}',
        ".docker/config.json": f'{{"auths": {{"host": {{"auth": "{SECRET}"}}}}}}',
        ".streamlit/secrets.toml": f'db_password = "{SECRET}"',
        **dict.fromkeys(["infra/terraform.tfstate", "terraform.tfstate.backup", ".vault-token"], SECRET),
    }
    machine.write(files | {".docker/Dockerfile": "FROM scratch"})
    machine.directly("ln -s real/login token.json; ln credentials.json twin")
    assert machine.run("grep -Rsh '' .") == "FROM scratch\n"


@as_each_user
def test_the_other_names_of_what_a_key_folder_holds_cannot_be_read(machine):
    machine.write(dict.fromkeys([".ssh/deploy", ".aws/sso/cache/a.json", "dotfiles/aws"], SECRET))
    machine.directly(
        "ln .ssh/deploy one; ln .aws/sso/cache/a.json two; ln -s ../dotfiles/aws .aws/credentials"
    )
    assert machine.run("find . -type f") == ""


@as_each_user
def test_a_key_is_found_however_its_file_was_saved(machine):
    for encoding, data in SAVED_KEYS.items():
        (machine.workspace / f"{encoding}-credentials.json").write_bytes(data)
    assert machine.run("ls") == ""


@as_each_user
def test_what_only_looks_like_a_secret_is_there(machine):
    files = {
        ".env.example": "a",
        "ca.pem": "b",
        "config.toml": 'api_key = "${KEY}"',
        "c/.env/pyvenv.cfg": "d",
        "de/credentials.json": '{"password": "Passwort", "secret": "Mindestens 8 Zeichen"}',
        "credentials.json": '{"client_secret": "${OAUTH2_SECRET}"}',
        "service-account.example.json": "PRIVATE KEY",
        "k8s/service-account.json": '{"kind": "ServiceAccount"}',
    }
    machine.write(files)
    machine.env["LANG"] = "C.UTF-8"
    assert machine.run(f"cat {' '.join(files)}; echo $LANG $MY_TOKEN", MY_TOKEN="e") == (
        "".join(files.values()) + "C.UTF-8 e\n"
    )


@as_each_user
def test_a_new_secret_is_found_without_reading_the_other_folders(machine):
    machine.write({f"d{number}/file": "" for number in range(20)})
    machine.run("true")
    hidden.is_settled = lambda status: True
    machine.run("true")
    listed, real = [], hidden.Survey._list
    hidden.Survey._list = lambda self, folder, status: listed.append(folder) or real(self, folder, status)
    machine.write({"d7/.env": SECRET})
    assert machine.run("ls -A d7") == "file\n"
    assert listed == ["d7"]


@as_each_user
def test_a_change_to_what_is_hidden_is_refused(machine):
    machine.write({".env": SECRET, "app/.env": SECRET, "app/main.py": ""})
    for command in (
        "echo A=1 >> .env",
        "rm -r app",
        "mv app lib",
        "rm -r app; mkdir app",
        "mkdir .switchboard",
    ):
        with pytest.raises(StepError, match="hidden from it"):
            machine.run(command)
    machine.run("rm -f .env app/*")
    assert machine.changed == ["app/main.py"]


@as_each_user
def test_the_folder_of_a_hidden_file_changes_only_if_the_command_changes_it(machine):
    machine.write({"app/.env": SECRET, "lib/.env": SECRET})
    machine.run("chmod 710 app; : > lib/new", meanwhile=lambda: machine.directly("chmod 710 lib"))
    assert machine.changed == ["app", "lib/new"]


@as_each_user
def test_no_server_or_socket_of_the_host_is_reached(machine):
    (tools := machine.home / "tools").mkdir()
    machine.env["PATH"] += f":{tools}"
    places = [*(str(each / "socket") for each in (machine.workspace, machine.home, tools)), f"\0{tools}"]
    with ExitStack() as stack:
        servers = [socket.create_server(place, family=socket.AF_UNIX) for place in places]
        servers.append(socket.create_server(("127.0.0.1", 0)))
        for server in servers:
            stack.enter_context(server).setblocking(False)
            address = server.getsockname()
            connect = f"import socket; socket.socket({server.family}).connect({address!r})"
            assert "Error" in machine.run(shlex.join(["python3", "-c", connect]))
            with pytest.raises(BlockingIOError):
                server.accept()
    assert machine.copy.sought_network


@as_each_user
def test_a_server_of_the_commands_own_works_and_ends_with_it(machine):
    serve = (
        "import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())"
    )
    machine.run(f'python3 -c "{serve}" && (setsid sleep 86399 > /dev/null 2>&1 &)')
    assert (machine.code, machine.copy.sought_network) == (0, False)
    assert not [
        each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", "86399"]
    ]


@as_each_user
def test_a_command_has_no_privileges_and_no_call_that_namespaces_leave_open(machine):
    assert machine.run("grep CapEff /proc/self/status; unshare -U true 2> /dev/null").split()[1] == "0" * 16
    assert machine.code != 0
    assert "not implemented" in machine.run("python3 -c 'import socket; socket.socket(socket.AF_VSOCK)'")


@as_each_user
def test_a_commands_variables_do_not_act_on_bubblewrap(machine):
    machine.run("true", LD_DEBUG="files", LD_DEBUG_OUTPUT=str(machine.workspace / "loaded"))
    assert not list(machine.workspace.glob("loaded*"))


@as_each_user
def test_bytes_and_processes_are_bounded(machine):
    limits.COPY_BYTES, limits.TEMPORARY_BYTES, limits.PROCESSES = 1 << 20, 1 << 20, 20
    for command in ("yes > one", "for n in {1..300}; do : > $n; done; sleep 600"):
        with pytest.raises(StepError, match="limit of 1,048,576 bytes"):
            machine.run(command)
    assert "No space left" in machine.run("for n in 1 2; do head -c 700k /dev/zero > /tmp/$n; done")
    with pytest.raises(StepError, match="limit of 20 processes"):
        machine.run("for n in {1..40}; do sleep 600 & done; wait")


@as_each_user
def test_tools_under_the_home_folder_work_and_show_nothing_beside_them(machine):
    files = {
        ".pythons/3.99/lib/words": "standard library",
        ".pythons/3.99/bin/python3.99": '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/../lib/words"',
        ".cargo/bin/cargo": "#!/bin/sh\necho ' and cargo'",
        **dict.fromkeys([".cargo/credentials.toml", ".local/share/keyring", ".local/bin/.env"], SECRET),
    }
    machine.write(files, machine.home)
    machine.directly(
        "chmod +x ~/.pythons/*/bin/* ~/.cargo/bin/*; mkdir -p .venv/bin"
        "; ln -s ~/.local/share/keyring .venv/bin; ln -s ~/.pythons/3.99/bin/python3.99 .venv/bin/python"
    )
    tools = (machine.workspace / ".venv/bin", machine.home / ".cargo/bin", machine.home / ".local/bin")
    machine.env["PATH"] = os.pathsep.join([*map(str, tools), str(machine.home), machine.env["PATH"]])
    for workspace in (machine.workspace, machine.home):
        machine.workspace = workspace
        assert machine.run("python; cargo; grep -Rs planted ~") == "standard library and cargo\n"
        assert machine.changed == []


@as_each_user
def test_a_link_in_the_workspace_brings_no_other_folder_in_but_a_virtual_environment(machine):
    machine.write(
        {"papers/tax": SECRET, "envs/one/pyvenv.cfg": "", "envs/one/bin/tool": "fine"}, machine.home
    )
    machine.directly(
        "ln -s ~/papers bin; ln -s $PWD/bin ~/alias; mkdir -p tools/bin; ln -s ~/papers tools/lib"
        "; ln -s ~/envs/one .venv; mkdir -p x/y/z x/papers; ln -s x/y/z deep; install /bin/sh x/python"
        "; ln -s ../python x/papers/tax; ln -s $PWD/deep/../../papers/tax tools/bin/python"
    )
    folders = [machine.workspace / name for name in ("bin", "tools/bin", ".venv/bin", "../alias")]
    machine.env["PATH"] += "".join(f":{folder}" for folder in folders)
    assert machine.run("cat .venv/bin/tool ~/papers/tax ~/alias/tax 2> /dev/null") == "fine"


@as_each_user
def test_folders_of_any_depth_leave_nothing_behind(machine):
    with pytest.raises(StepError, match=r"too deeply|too long"):
        machine.run('python3 -c \'import os\nfor _ in range(30): os.mkdir("d" * 200); os.chdir("d" * 200)\'')
    assert not list((machine.workspace / ".switchboard/copies").iterdir())


@as_each_user
def test_a_workspace_that_is_the_home_folder_hides_its_settings_and_the_project(machine):
    machine.write({".bashrc": SECRET, ".config/a": SECRET, "project/.env": SECRET, "note": "a"}, machine.home)
    machine.workspace = machine.home
    assert machine.run("find . -mindepth 1 | sort; echo b >> ~/note") == "./note\n./project\n"
    assert machine.changed == ["note"]


@as_each_user
def test_node_and_a_compiler_work(machine):
    machine.write({"a.c": '#include <stdio.h>\nint main() { puts("c"); }'})
    assert machine.run("cc a.c -o /tmp/a && /tmp/a && node -p 6*7") == "c\n42\n"
    assert machine.changed == []


@as_each_user
def test_git_changes_nothing_by_looking_and_can_commit(machine):
    machine.write(
        {".gitconfig": f'[user]\nname = A "\\"B#C"\nemail = a@b\n[x]\ntoken = {SECRET}'}, machine.home
    )
    machine.write({"a": "1", "b": "1"})
    machine.directly("git init -q; git add .; git commit -qm first; touch -d yesterday a; echo 2 > b")
    assert machine.run("git status -s; git diff --name-only; git config x.token") == " M b\nb\n"
    assert machine.changed == []
    machine.run("git add b")
    assert ".git/index" in machine.changed
    assert machine.run("git commit -qam second; git log -1 --format=%an", applies=True) == 'A "B#C\n'
    machine.directly("git diff --quiet HEAD; git fsck --no-progress; git worktree add -q ../branch")
    machine.workspace = machine.home / "branch"
    assert machine.run("git log -1 --format=%s; git status -s") == "second\n"


@as_each_user
def test_git_goes_by_the_users_ignore_file_line_ends_and_address_for_the_folder(machine):
    settings = "[core]\nexcludesFile = ~/ignored\nautocrlf = input\n[user]\nname = A\nemail = a@home\n"
    files = {
        ".gitconfig": f'{settings}[includeIf "gitdir:~/project/"]\npath = work',
        "work": "[user]\nemail = a@work",
        "ignored": "*.private",
    }
    machine.write(files, machine.home)
    machine.write({"a": "1\r\n", "diary.private": ""})
    assert machine.run("git config user.email") == "a@home\n"
    machine.directly("git init -q")
    commit = "git add -A 2> /dev/null; git commit -qm first; git log --format=%ae; git ls-files --eol"
    assert machine.run(commit).split() == ["a@work", "i/lf", "w/crlf", "attr/", "a"]


COMMIT = "git -c user.name=A -c user.email=a@b commit -qam next"


@as_each_user
def test_git_passes_over_a_hidden_file_that_it_tracks(machine):
    machine.write({"test.env": SECRET, "a": "1"})
    machine.directly(f"git init -q; git add .; {COMMIT}; echo 2 > a")
    hook = f"touch {machine.home}/ran 2> /dev/null"
    machine.directly(f"install /dev/stdin .git/hooks/post-index-change <<< '{hook}'")
    assert machine.run("true") == "" and machine.changed == []
    assert machine.run("git status -s; ls") == " M a\na\n" and machine.changed == []
    with pytest.raises(StepError, match=r"remove test\.env"):
        machine.run("git update-index --force-remove test.env")
    machine.run(f"git add -A; {COMMIT}", applies=True)
    assert not (machine.home / "ran").exists()
    machine.directly("git diff --quiet HEAD; git ls-files -v | grep -qx 'H test.env'")


@as_each_user
def test_undo_takes_a_commit_back_whole_or_not_at_all(machine):
    for number, (later, commits) in enumerate(
        [("touch -d yesterday a; git status", 1), (f"echo 3 > b; git add b; {COMMIT}", 3), ("git tag v1", 2)]
    ):
        machine.workspace = machine.home / str(number)
        machine.write({"a": "1"})
        machine.directly(f"git init -q; git add .; {COMMIT}")
        machine.run(f"echo 2 > a; {COMMIT}; echo : > .git/hooks/pre-push", applies=True)
        machine.directly(later)
        with Ledger().locked():
            for reversal in NetChanges(Ledger(), "run").reversals:
                Ledger().apply(reversal, Record("run"))
        machine.directly(f"git fsck; [ $(git rev-list --count HEAD) = {commits} ]; [ $(cat a) = 1 ]")
        assert not (machine.workspace / ".git/hooks/pre-push").exists()


@as_each_user
def test_what_may_be_more_than_a_cache_is_moved_with_its_folder_or_named(machine):
    machine.write({"old/.cache/model": "1", "old/__pycache__/a.pyc": "", ".cache/a": ""})
    machine.run("mv old new; mkdir -p dist/.vite; : > .cache/b; : > .coverage", applies=True)
    assert sorted(snapshot(machine.workspace / "new")) == [".cache", ".cache/model"]
    assert "dist/.vite" in machine.changed and machine.copy.kept_caches() == [".cache", ".coverage"]


@as_each_user
def test_caches_are_no_change_and_ignored_files_are(machine):
    machine.write({".gitignore": "build\n", "a.py": "", "old/__pycache__/x.pyc": ""})
    machine.run("python3 -c 'import a'; mkdir .pytest_cache build; rm -r old/__pycache__; touch a.py")
    assert (machine.changed, machine.copy.kept_caches()) == (["build"], ["old/__pycache__"])


@as_each_user
def test_a_folder_moves_by_copying_and_hard_links_come_apart(machine):
    machine.write({"folder/a": "1", "one": "old"})
    machine.directly("ln one two")
    assert "cross-device" in machine.run("""python3 -c 'import os; os.rename("folder", "moved")'""")
    machine.run("mv folder moved; echo -n new > one; ln moved/a three", applies=True)
    files = [path for path in machine.workspace.rglob("[!.]*") if path.is_file() and ".sw" not in str(path)]
    found = {
        str(file.relative_to(machine.workspace)): (file.read_text(), file.stat().st_nlink) for file in files
    }
    assert found == {"moved/a": ("1", 1), "one": ("new", 1), "two": ("old", 1), "three": ("1", 1)}


@as_each_user
def test_what_changed_after_the_command_started_is_named(machine):
    machine.write(dict.fromkeys(["edited", "deleted", "calm", "other", "folder/a"], "1"))
    by_hand = "echo 3 > edited; rm deleted; echo 3 | tee other made folder/new > /dev/null"
    machine.run(
        "sed -i s/1/2/ edited deleted calm; : > made; rm -r folder",
        meanwhile=lambda: machine.directly(by_hand),
    )
    assert machine.overtaken == ["deleted", "edited", "folder/new", "made"]


@as_each_user
def test_a_change_is_overtaken_by_the_very_same_change(machine):
    machine.write(dict.fromkeys(["grown", "deleted", "calm", "folder/a"], "1"))
    same = "echo 2 >> grown; rm deleted; : > made; mkdir shared; rm -r folder"
    machine.run(f"{same}; touch calm", meanwhile=lambda: machine.directly(same))
    assert (machine.changed, machine.overtaken) == ([], ["deleted", "folder", "grown", "made"])


@as_each_user
def test_a_change_is_overtaken_when_another_folder_takes_the_place_of_its_own(machine):
    for number, (top, command, by_hand, overtaken) in enumerate(
        [
            (".", "echo 2 >> d/a", "mv d old; mv e d", ["d/a"]),
            (".", "rm d/sub/a", "mv d old; mv e d", ["d/sub/a"]),
            (".", "mkdir -p new; echo 2 > new/a", "mv e new", ["new/a"]),
            (".", "echo 2 >> d/a", "mv e d/e; touch d/b", []),
            ("node_modules", "echo 2 >> d/a", "mv d old; mv e d", ["node_modules/d/a"]),
            ("node_modules", "echo 2 >> d/a", "touch d/b", []),
        ]
    ):
        machine.workspace = machine.home / str(number)
        files = {"d/a": "1", "d/sub/a": "1", "e/a": "precious", "e/sub/a": "precious"}
        machine.write(files, machine.workspace / top)
        machine.run(f"cd {top}; {command}", meanwhile=partial(machine.directly, f"cd {top}; {by_hand}"))
        assert machine.overtaken == overtaken, (top, command, by_hand)


@as_each_user
def test_a_folders_mode_changes_only_if_the_command_changed_it(machine):
    os.umask(0o022)
    for number, (command, by_hand, changed, overtaken) in enumerate(
        [
            ("mkdir -p d; : > d/a", "chmod 700 d", ["d/a"], []),
            (": > d/sub/a", "chmod 700 d", ["d/sub/a"], []),
            ("chmod 700 d", ": > d/b", ["d"], []),
            ("chmod 750 d", "chmod 700 d", ["d"], ["d"]),
            ("rm -r d; mkdir -p d/sub", "true", [], []),
            ("rm -r d; mkdir -p d/sub", "chmod 700 d", ["d"], ["d"]),
            ("mkdir -p new; : > new/a", "mkdir -m 700 new", ["new", "new/a"], ["new"]),
            ("mkdir -p new/sub; : > new/sub/a", "mkdir -p new/sub; : > new/sub/b", ["new/sub/a"], []),
            (": > .git/a", "chmod 700 .git; : > .git/b", [".git", ".git/a"], [".git"]),
            (": > .git/a", ": > .git/b", [".git/a"], []),
        ]
    ):
        machine.workspace = machine.home / str(number)
        for folder in ("d/sub", ".git"):
            (machine.workspace / folder).mkdir(parents=True)
        machine.run(command, meanwhile=partial(machine.directly, by_hand))
        assert (machine.changed, machine.overtaken) == (changed, overtaken), (command, by_hand)


@as_each_user
def test_a_program_that_cannot_start_is_told_from_one_that_fails(machine):
    assert (machine.run("echo 'bwrap: no' >&2; exit 1"), machine.code) == ("bwrap: no\n", 1)
    assert (machine.run("kill -9 $$"), machine.code) == ("", 137)
    machine.write(
        {"bwrap": "#!/bin/sh\necho 'bwrap: Unknown option --overlay-src' >&2; exit 1"}, machine.home
    )
    (machine.home / "bwrap").chmod(0o755)
    os.environ["PATH"] = str(machine.home)
    with pytest.raises(NoSandboxError, match="Unknown option"):
        machine.run("true")
    assert "Install bubblewrap 0.11" in asyncio.run(why_no_sandbox())


@as_each_user
def test_random_changes_give_the_tree_that_they_give_directly(machine):
    for seed in range(10):
        dice = random.Random(seed + 1000 * os.getuid())
        machine.workspace, twin = machine.home / f"copied{seed}", machine.home / f"direct{seed}"
        machine.workspace.mkdir()
        scramble(machine.workspace, dice, 25)
        machine.directly("find . -type p -delete")  # writing to one would block
        machine.directly(f"cp -a . {twin}")
        for _ in range(2):
            script = random_script(dice)
            machine.directly(script, cwd=twin)
            machine.run(script, applies=True)
            assert snapshot(machine.workspace) == snapshot(twin), (seed, script)
