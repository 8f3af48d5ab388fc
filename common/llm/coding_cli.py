"""The headless coding programs: their command lines, and what their streams of JSON lines mean."""

import asyncio
import json
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic_core import from_json

from switchboard.common import limits
from switchboard.common.config.settings import load_config
from switchboard.common.errors import StepError, did_you_mean
from switchboard.common.paths import project_dir
from switchboard.common.process.spawn import spawn
from switchboard.common.protocol.messages import Schema, Usage
from switchboard.common.secrets.known import child_environment, is_secret_name, keep_secret
from switchboard.common.secrets.markers import redact
from switchboard.common.text import as_text, one_line, well_formed

Access = Literal["read", "write"]
Event = dict[str, Any]

_COMPLETE_SECONDS = 600
_TAIL_CHARS = 2000
# What Claude Code's settings say of where its model is and how to log in. Hooks and permissions stay out.
_CLAUDE_LOGIN = (
    *("env", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"),
    *("forceLoginMethod", "forceLoginOrgUUID", "model", "modelOverrides"),
)
# Codex runs these outside its sandbox. Unlike --disable, this form passes over a feature that is not known.
_CODEX_EXTRAS = ("-cnotify=[]", *(f"-cfeatures.{name}=false" for name in ("apps", "hooks", "plugins")))


class Session(ABC):
    """One run of a program. Its exit code alone does not tell success from failure."""

    name: ClassVar[str]
    programs: ClassVar[tuple[str, ...]]
    variables: ClassVar[tuple[str, ...]]  # the starts of the names of its own settings and keys
    flags: ClassVar[tuple[str, ...]]
    sandbox: ClassVar[dict[str, tuple[str, ...]]]  # by access; `none` is for use as a bare model

    def __init__(self, on_progress: Callable[[str], None] = lambda _text: None) -> None:
        self.on_progress = on_progress
        self.text = self.error = self.unparsed = self.pending = ""
        self.finished = self.blocked_edits = False
        self.exit_code: int | None = None
        self.usage = Usage()
        self.tools: list[str] = []
        self.denied: list[str] = []
        self.edits: dict[str, list[str]] = {}  # by call

    @classmethod
    def find(cls, command: Sequence[str], env: Mapping[str, str]) -> list[str]:
        """The program, or the user's command in its place, with a full path."""
        for name in map(os.path.expanduser, command[:1] or cls.programs):
            program = project_dir() / name if "/" in name else name
            if found := shutil.which(program, path=env.get("PATH")):
                return [os.path.abspath(found), *command[1:]]
        missing = (command or cls.programs)[0]
        raise StepError(f"`{missing}` is not installed, or not on PATH.", retryable=False)

    @classmethod
    def own_variables(cls, environment: Mapping[str, str]) -> dict[str, str]:
        """Children get no keys, but this one needs those that are meant for it."""
        variables = load_config().dotenv | dict(environment)
        return {name: text for name, text in variables.items() if name.startswith(cls.variables)}

    @asynccontextmanager
    async def command(
        self,
        program: list[str],
        access: str,
        model: str,
        cwd: Path,
        env: Mapping[str, str],
        chosen: Collection[str] = (),
    ) -> AsyncIterator[list[str]]:
        """The command line, good until the block ends. `chosen` names the variables of an agent file."""
        with tempfile.TemporaryDirectory() as private:
            adapted = await self.adapt(program, cwd, env, chosen, Path(private))
            choice = [f"--model={model}"] if model else []
            yield [*program, *self.flags, *adapted, *self.sandbox[access], *choice]

    async def adapt(
        self, program: list[str], cwd: Path, env: Mapping[str, str], chosen: Collection[str], private: Path
    ) -> list[str]:
        """Flags that depend on how the user has set the program up."""
        return []

    async def run(
        self, argv: list[str], cwd: Path, env: Mapping[str, str], prompt: str, umask: int = -1
    ) -> None:
        code = self.exit_code = await spawn(argv, cwd, env, redact(prompt), self.feed, self.note, umask)
        self.feed("\n")
        if code or self.error or not self.finished:
            cause = self.error or self.unparsed.strip() or "it ended without a result"
            if "unknown option '--restricted'" in cause:
                raise StepError("Claude Code must be 2.1.248 or newer. Run `claude update`.", retryable=False)
            raise StepError(f"{self.name} failed (exit code {code}): {cause}")

    def feed(self, piece: str) -> None:
        *lines, self.pending = (self.pending + piece).split("\n")
        if len(self.pending) > limits.MESSAGE_BYTES:
            raise StepError(f"{self.name} wrote a line of more than {limits.MESSAGE_BYTES:,} characters.")
        for line in lines:
            try:
                self.take(from_json(line.encode(errors="replace")))
            except (ValueError, LookupError, TypeError, AttributeError):  # a banner, or a newer format
                self.note(f"{line}\n")

    def note(self, text: str) -> None:
        self.unparsed = (self.unparsed + well_formed(text))[-_TAIL_CHARS:]

    @abstractmethod
    def take(self, event: Event) -> None:
        """Reads one line of the program's stream."""

    def edited(self) -> list[str]:
        return [name for names in self.edits.values() for name in names]

    def said(self, text: str) -> None:
        self.text = text
        self.on_progress(f"{text}\n")

    def used(self, tool: str, detail: Any) -> None:
        self.tools.append(tool)
        self.on_progress(f"> {tool} {one_line(redact(as_text(detail)))}\n")

    def count(self, prompt: int, completion: int, calls: int = 1) -> None:
        self.usage.add(Usage(prompt_tokens=prompt, completion_tokens=completion, calls=calls))


class Claude(Session):
    name = "claude"
    programs: ClassVar[tuple[str, ...]] = ("claude",)
    variables: ClassVar[tuple[str, ...]] = ("ANTHROPIC_", "CLAUDE_")
    flags: ClassVar[tuple[str, ...]] = ("-p", "--output-format", "stream-json", "--verbose")
    sandbox: ClassVar[dict[str, tuple[str, ...]]] = {
        "none": ("--restricted", "--strict-mcp-config", "--no-session-persistence", "--tools="),
        "read": (
            "--restricted",
            "--strict-mcp-config",
            "--permission-mode",
            "dontAsk",
            "--tools=Read,Grep,Glob",
        ),
        # Unrestricted, it would read any file that an earlier step's text mentions as @/path.
        "write": ("--restricted", "--strict-mcp-config", "--permission-mode", "acceptEdits"),
    }
    editors = ("Write", "Edit", "MultiEdit", "NotebookEdit")

    async def adapt(
        self, program: list[str], cwd: Path, env: Mapping[str, str], chosen: Collection[str], private: Path
    ) -> list[str]:
        """Restricted, it ignores the user's settings. Their login goes in a file, since `ps` shows flags."""
        if "ANTHROPIC_BASE_URL" in chosen:
            return []  # that login is not meant for the agent file's gateway
        login = _claude_login(env, chosen)
        if not login:
            return []
        (private / "settings.json").write_text(json.dumps(login))
        return [f"--settings={private / 'settings.json'}"]

    def take(self, event: Event) -> None:
        if event["type"] in ("assistant", "user") and isinstance(blocks := event["message"]["content"], list):
            for block in blocks:
                self.take_block(block, event["type"])
        elif event.get("subtype") == "api_retry":
            self.on_progress(f"Its model failed ({event.get('error')}); it tries again.\n")
        elif event["type"] == "result":
            self.finished, self.text = True, event.get("result") or self.text
            if event.get("is_error"):  # even with the subtype "success"
                self.error = "; ".join(map(as_text, event.get("errors") or [event.get("result") or event]))
            for denial in event.get("permission_denials") or []:
                self.denied.append(f"{denial['tool_name']} {one_line(denial.get('tool_input'))}")
                self.blocked_edits |= denial["tool_name"] in self.editors
            usage = event.get("usage") or {}
            read = sum(count or 0 for name, count in usage.items() if name.endswith("input_tokens"))
            self.count(read, usage.get("output_tokens", 0), event.get("num_turns", 1))

    def take_block(self, block: Event, role: str) -> None:
        if block["type"] == "text" and role == "assistant":
            self.said(block["text"])
        elif block["type"] == "tool_use":
            self.used(block["name"], input := block["input"])
            if block["name"] in self.editors:
                self.edits[block["id"]] = [input.get("file_path") or input["notebook_path"]]
        elif block["type"] == "tool_result" and block.get("is_error"):
            self.blocked_edits |= bool(self.edits.pop(block["tool_use_id"], None))


def _claude_login(env: Mapping[str, str], chosen: Collection[str]) -> dict[str, Any]:
    home = Path(env.get("HOME") or Path.home())
    file = Path(env.get("CLAUDE_CONFIG_DIR") or home / ".claude") / "settings.json"
    try:
        settings = json.loads(file.read_bytes().strip() or b"{}")
        login = {name: value for name, value in settings.items() if name in _CLAUDE_LOGIN}
        variables = {name: value for name, value in login.pop("env", {}).items() if name not in chosen}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, AttributeError) as error:
        raise StepError(
            f"{file} is not a readable JSON object of settings: {error}", retryable=False
        ) from None
    for name, value in variables.items():
        if is_secret_name(name):
            keep_secret(str(value), name)
    if variables:
        login["env"] = variables
    return login


class Cursor(Claude):
    """Its stream is Claude Code's, but for tool calls."""

    name = "cursor"
    programs = ("cursor-agent", "agent")
    variables = ("CURSOR_",)
    flags = ("-p", "--output-format", "stream-json", "--trust", "--sandbox", "enabled")
    sandbox: ClassVar[dict[str, tuple[str, ...]]] = {"read": ("--mode", "ask"), "write": ("--force",)}
    adapt = Session.adapt

    def take(self, event: Event) -> None:
        if event["type"] == "tool_call" and event.get("subtype") == "started":
            for tool, call in event["tool_call"].items():
                self.used(tool.removesuffix("ToolCall"), call.get("args"))
                if tool in ("writeToolCall", "editToolCall"):
                    self.edits[event["call_id"]] = [call["args"]["path"]]
        super().take(event)


class Codex(Session):
    name = "codex"
    programs = ("codex",)
    variables = ("CODEX_", "OPENAI_")
    flags = ("exec", "--json", "--skip-git-repo-check")
    sandbox: ClassVar[dict[str, tuple[str, ...]]] = {
        "none": (
            *("-s", "read-only", "--ephemeral", "-c", 'web_search="disabled"'),
            *(f"-cfeatures.{name}=false" for name in ("shell_tool", "view_image", "multi_agent", "goals")),
        ),
        "read": ("-s", "read-only"),
        "write": ("-s", "workspace-write"),
    }

    async def adapt(
        self, program: list[str], cwd: Path, env: Mapping[str, str], chosen: Collection[str], private: Path
    ) -> list[str]:
        """It starts MCP servers outside its sandbox, and they can only be switched off by name."""
        listed: list[str] = []
        argv = [*program, "mcp", "list", "--json", *_CODEX_EXTRAS]
        code = await spawn(argv, cwd, env, "", listed.append, self.note)
        try:
            names = [server["name"] for server in json.loads("".join(listed))]
        except (ValueError, LookupError, TypeError):
            cause = self.unparsed.strip() or one_line("".join(listed))
            raise StepError(f"codex could not list its MCP servers (exit code {code}): {cause}") from None
        self.unparsed = ""
        off = ",".join(f"{json.dumps(name, ensure_ascii=False)}={{enabled=false}}" for name in names)
        return [*_CODEX_EXTRAS, f"-cmcp_servers={{{off}}}"]

    def take(self, event: Event) -> None:
        if event["type"] == "item.started" and event["item"]["type"] == "command_execution":
            self.used("shell", event["item"]["command"])
        elif event["type"] == "item.completed":
            self.take_item(event["item"])
        elif event["type"] == "turn.completed":
            self.finished = True
            self.count(event["usage"]["input_tokens"], event["usage"]["output_tokens"])
        elif event["type"] == "turn.failed":
            self.error = event["error"]["message"]
        elif event["type"] == "error":  # it may yet recover
            self.on_progress(f"{event['message']}\n")
            self.note(f"{event['message']}\n")

    def take_item(self, item: Event) -> None:
        if item["type"] == "agent_message":
            self.said(item["text"])
        elif item["type"] == "file_change":
            self.used("edit", paths := [change["path"] for change in item["changes"]])
            if item.get("status") == "completed":
                self.edits[item["id"]] = paths
            else:
                self.blocked_edits = True
        elif item["type"] == "mcp_tool_call":
            self.used(item["tool"], item.get("arguments"))


CLIS: dict[str, type[Session]] = {cli.name: cli for cli in (Claude, Codex, Cursor)}


async def complete(
    name: str, messages: list[dict[str, Any]], schema: Schema | None, model: str
) -> tuple[str, Usage]:
    """One reply from a logged-in program, with no tools and away from the user's files."""
    usable = [each for each, cli in CLIS.items() if "none" in cli.sandbox]
    if name not in usable:
        raise StepError(f"'{name}' cannot serve as a model. {did_you_mean(name, usable)}", retryable=False)
    turns = [f"<{each['role']}>\n{as_text(each.get('content'))}\n</{each['role']}>" for each in messages]
    turns.append("Write the assistant's next message and nothing else. Use no tools.")
    if schema:
        turns.append(f"It must be JSON alone, under this schema: {as_text(schema)}")
    session = CLIS[name]()
    env = child_environment() | session.own_variables(os.environ)
    program = session.find([], env)
    with tempfile.TemporaryDirectory() as empty, suppress(TimeoutError):
        async with (
            asyncio.timeout(_COMPLETE_SECONDS),
            session.command(program, "none", model, Path(empty), env) as argv,
        ):
            await session.run(argv, Path(empty), env, "\n\n".join(turns))
        return session.text, session.usage
    raise StepError(f"{name} gave no reply in {_COMPLETE_SECONDS} s.")
