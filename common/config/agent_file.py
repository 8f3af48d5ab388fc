"""An agent written in YAML: its fields, its shared defaults, and what it needs wired."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
    field_validator,
)
from pydantic.json_schema import GenerateJsonSchema

from switchboard.common.config.settings import Settings, load_config
from switchboard.common.config.yaml import Document, parse_yaml
from switchboard.common.errors import InputError, Place, invalid
from switchboard.common.protocol.messages import Example, Risk
from switchboard.common.text import read_text
from switchboard.common.values import coercion, scalars

BASE = "base.yaml"
READY_MADE = Path(__file__).with_name("agent_files")

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
# A model's name or a server's address means nothing to another driver.
_PER_DRIVER = ("driver_config", "model", "temperature", "max_tokens", "skills", "can_delegate", "risk")

M = TypeVar("M", bound=BaseModel)
# A list, or one line that is split as a shell would split it.
Command = Annotated[
    list[str], BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value)
]


class Section(Settings):
    """The base of any part of an agent file. A field left empty keeps its default."""

    model_config = ConfigDict(coerce_numbers_to_str=True)


class AgentFile(Section):
    name: str
    alias: str = ""
    role: str = ""  # what the planner is told
    system_prompt: str = ""
    driver: str = "llm"
    driver_config: dict[str, Any] = Field(default_factory=dict)
    model: str = ""
    temperature: float | None = Field(None, ge=0, le=2)
    max_tokens: int | None = Field(None, gt=0)
    skills: list[dict[str, Any]] = Field(default_factory=list)
    can_delegate: bool | list[str] = False
    examples: list[Example] = Field(default_factory=list)
    risk: Risk | None = None  # by default the driver's
    concurrency: int | None = Field(None, ge=1)
    timeout: float | None = Field(None, gt=0)

    _documents: list[Document] = PrivateAttr(default_factory=list)

    @field_validator("name")
    @classmethod
    def _is_node_id(cls, name: str) -> str:
        if not _NAME.fullmatch(name):
            raise ValueError(
                "use ASCII letters, digits, _ and -, with a letter first. `alias` takes any text."
            )
        return name

    @field_validator("can_delegate", mode="before")
    @classmethod
    def _one_name(cls, value: Any) -> Any:
        return (
            [value] if isinstance(value, str) and value.lower() not in ("yes", "no", "on", "off") else value
        )

    @field_validator("skills", mode="before")
    @classmethod
    def _named_skills(cls, value: Any) -> Any:
        """A bare name then gets the message that says what a skill needs."""
        return [{"name": v} if isinstance(v, str) else v for v in value] if isinstance(value, list) else value

    @property
    def folder(self) -> Path:
        """Where the files that this one names are looked for."""
        return Path(self._documents[0].name).absolute().parent

    @contextmanager
    def located(self) -> Iterator[None]:
        """Puts the file and line before any InputError raised inside."""
        with _located(self._documents):
            yield

    @classmethod
    def load(cls, path: Path) -> Self:
        """The file over the `base.yaml` beside it, with `${VAR}` filled. Raises InputError."""
        documents, data = _merged(path)
        config = load_config()
        with _located(documents):
            expanded = config.expand(scalars.meant(data))
            agent = parse_section(cls, scalars.zip_scalars(data, expanded, _unless_word))
        agent._documents = documents
        return agent


@dataclass
class Wiring:
    """What to add to the dataflow beyond an ordinary agent's lines."""

    inputs: dict[str, Any] = field(default_factory=dict)  # of the agent's own node
    outputs: list[str] = field(default_factory=list)
    # A second node, complete but for `args`, which are `yaml-node FILE` with FILE as in the agent's.
    node: dict[str, Any] | None = None


class _Part(dict[str, Any]):
    """A mapping with no schema yet, such as `driver_config`, which remembers how it was written."""

    written: dict[str, Any]


class _OpenSchema(GenerateJsonSchema):
    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}  # a plugin's settings may have types that JSON lacks


def parse_section(model: type[M], data: Any, place: Place = ()) -> M:
    written = data.written if isinstance(data, _Part) else data
    if isinstance(written, dict):
        data = written = {key: value for key, value in written.items() if not scalars.is_null(value)}
    if has_words := bool(scalars.words(written)):
        data = coercion.settle(written, model.model_json_schema(schema_generator=_OpenSchema))
    try:
        section = model.model_validate(data)
    except ValidationError as error:
        raise invalid(error, model.model_fields, place) from None
    if has_words:
        fields = vars(section)
        fields.update(
            {name: _as_parts(fields[name], written[name]) for name in fields.keys() & written.keys()}
        )
    return section


def _as_parts(value: Any, written: Any) -> Any:
    if isinstance(value, list) and isinstance(written, list) and len(value) == len(written):
        return list(map(_as_parts, value, written))
    if not (isinstance(value, dict) and isinstance(written, dict)):
        return value
    part = _Part(value)
    part.written = written
    return part


def _unless_word(written: Any, expanded: Any) -> Any:
    """Filling `${VAR}` would take a Word for text."""
    return written if isinstance(written, scalars.Word) else expanded


def agent_files(path: Path) -> list[Path]:
    """A file itself, or the agent files of a folder. Pipelines and dataflows in it are left out."""
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in (".yaml", ".yml"))
    return [file for file in files if file.name != BASE and is_agent_file(file)]


def is_agent_file(path: Path) -> bool:
    """False for a pipeline or a dataflow."""
    return not re.search(r"^(steps|stages|nodes):", read_text(path), re.MULTILINE)


def agent_name(path: Path) -> str:
    """The agent's id, even if the file is broken: its `name` if that can be read, else the file's."""
    with suppress(InputError):
        if match := re.search(rf"""^name: *["']?({_NAME.pattern})["']?\s*(#.*)?$""", read_text(path), re.M):
            return match[1]
        return AgentFile.load(path).name
    return match[0] if (match := _NAME.search(path.stem)) else "agent"


def extra_wiring(path: Path) -> Wiring:
    """Empty, except for the `dora` driver, whose adapted node runs beside the agent's."""
    try:
        data = scalars.meant(_merged(path)[1])
    except InputError:
        return Wiring()
    config = data.get("driver_config")
    if data.get("driver") != "dora" or not isinstance(config, dict):
        return Wiring()
    name = agent_name(path)
    input, output = (str(config.get(key) or "data") for key in ("input", "output"))
    node = {
        "id": f"{name}-node",
        "path": "switchboard-node",
        "restart_policy": "on-failure",
        "inputs": {input: f"{name}/node_request"},
        "outputs": [output, "node_failure"],
    }
    inputs = {"node_reply": f"{name}-node/{output}", "node_failure": f"{name}-node/node_failure"}
    return Wiring(inputs, ["node_request"], node)


def _merged(path: Path) -> tuple[list[Document], dict[str, Any]]:
    own = _document(path)
    if not path.with_name(BASE).is_file():
        return [own], own.data
    base = _document(path.with_name(BASE))
    driver = scalars.meant(base.data.get("driver")) or "llm"
    foreign = () if (scalars.meant(own.data.get("driver")) or driver) == driver else _PER_DRIVER
    shared = {key: value for key, value in base.data.items() if key not in ("name", "alias", *foreign)}
    return [own, base], _overlay(shared, own.data)


def _document(path: Path) -> Document:
    document = parse_yaml(read_text(path), str(path), spelled=True)
    document.data = {} if document.data is None else document.data
    if not isinstance(document.data, dict):
        raise InputError(f"{path}:1: an agent file is a mapping, with at least `name`.", line=1)
    return document


def _overlay(base: Any, own: Any) -> Any:
    if isinstance(base, dict) and isinstance(own, dict):
        return base | {key: _overlay(base.get(key), value) for key, value in own.items()}
    return own


@contextmanager
def _located(documents: list[Document]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        place = error.place
        # The document that spells out most of the place is the one that set it.
        depth = [sum(place[: size + 1] in each.lines for size in range(len(place))) for each in documents]
        with documents[depth.index(max(depth))].located():
            raise
