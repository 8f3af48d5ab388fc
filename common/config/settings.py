"""`config.toml` and `.env`. Each part of the product validates the section that it owns."""

import io
import os
import re
import tomllib
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address
from pathlib import Path
from typing import Any, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from switchboard.common.config.providers import PROVIDERS
from switchboard.common.errors import InputError, Place, did_you_mean, dotted, invalid
from switchboard.common.paths import project_dir
from switchboard.common.secrets.known import (
    hide,
    hide_variables,
    is_secret_name,
    keep_query_secrets,
    keep_secret,
    looks_random,
    names_file,
)
from switchboard.common.secrets.markers import passwords_in
from switchboard.common.text import read_text

VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")
_SCHEME = re.compile(r"(?:Bearer|Basic|Token) +", re.IGNORECASE)
_ORIGIN = re.compile(r"https?://[^/@?]*/?")


class Settings(BaseModel):
    """The base of a section's model: a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", defer_build=True)


class Prices(Settings):
    """US dollars for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(None, ge=0)  # input that the provider had cached; by default as `input`
    cache_write: float | None = Field(None, ge=0)  # input that it put into its cache; likewise

    def of(self, read: int, cached: int, cache_writes: int, written: int) -> float:
        """The cost of a call. The tokens from and for the cache are among those read."""
        cached_price = self.input if self.cached is None else self.cached
        write_price = self.input if self.cache_write is None else self.cache_write
        plain = max(0, read - cached - cache_writes)
        reading = plain * self.input + cached * cached_price + cache_writes * write_price
        return (reading + written * self.output) / 1e6


class ModelChoice(Settings):
    provider: str = ""
    url: str = ""
    model: str = ""
    key: str = Field("", repr=False)
    context: int | None = Field(None, ge=512)
    temperature: float | None = None
    max_tokens: int | None = Field(None, gt=0)
    reasoning: Literal[False, True, "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    vision: bool | None = None  # whether it takes pictures; by default its server is asked
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    extra_body: dict[str, Any] = Field(default_factory=dict)
    prices: Prices | None = None
    timeout: float = Field(120, gt=0)
    retries: int = Field(2, ge=0)

    @property
    def is_embedded(self) -> bool:
        return not self.provider and not self.url

    @field_validator("provider")
    @classmethod
    def _known(cls, written: str) -> str:
        name = written.strip().lower()
        if name and name not in PROVIDERS:
            raise ValueError(f"unknown provider '{written}'. {did_you_mean(name, PROVIDERS)}")
        return name

    @field_validator("reasoning", mode="before")
    @classmethod
    def _level(cls, written: Any) -> Any:
        level = written.strip().lower() if isinstance(written, str) else written
        return False if level in ("none", "off", "false") else level


class ModelSettings(ModelChoice):
    fallback: list[ModelChoice] = Field(default_factory=list)

    @field_validator("fallback", mode="before")
    @classmethod
    def _tables(cls, written: Any) -> Any:
        entries = written if isinstance(written, list) else [written]
        return [{"model": each} if isinstance(each, str) else each for each in entries]


S = TypeVar("S", bound=BaseModel)


class Config:
    def __init__(self, tables: dict[str, Any], dotenv: dict[str, str]) -> None:
        for name, table in tables.items():
            if not isinstance(table, dict | list):
                raise InputError(
                    f"config.toml: '{name}' must be a section, or stand under one such as [llm]."
                )
        self.tables = tables
        self.dotenv = dotenv
        self.variables = dotenv | dict(os.environ)
        self._note_secrets(tables)
        self._note_targets(tables.get("notify"))

    def section(self, name: str, model: type[S]) -> S:
        """A section as `model`. The keys of [llm] may stand in any section, and are left to `llm`."""
        own = {
            key: value
            for key, value in self._table(name).items()
            if key in model.model_fields or key not in ModelSettings.model_fields
        }
        return self._validate(model, own, name)

    def sections(self, name: str, model: type[S]) -> dict[str, S]:
        """Every [name.KEY] as `model`, by KEY."""
        tables = self._table(name)
        for key, table in tables.items():
            if not isinstance(table, dict):
                raise InputError(f"config.toml: '{key}' in [{name}] must be inside a section [{name}.NAME].")
        return {key: self._validate(model, table, f"{name}.{key}") for key, table in tables.items()}

    def llm(self, node: str) -> ModelSettings:
        """[llm], then SWITCHBOARD_LLM_*, then the section named after the node."""
        names = {key: f"SWITCHBOARD_LLM_{key.upper()}" for key in ("provider", "url", "model", "key")}
        exported = {key: f"${{{name}}}" for key, name in names.items() if self.variables.get(name)}
        table = {key: value for key, value in self._table("llm").items() if key not in exported}
        shared = self._validate(ModelSettings, table, "llm")
        if exported:
            shared = self._exported(shared, self._model_keys(exported, "llm"))
        own = {key: value for key, value in self._table(node).items() if key in ModelSettings.model_fields}
        if "url" not in own and "provider" not in own:
            own.pop("headers", None)  # they are for the node's own service, as in [traces]
        return override(shared, self._model_keys(own, node))

    def located(self, settings: ModelSettings) -> ModelSettings:
        """Settings with their provider's usual address and key, where they give none."""
        provider = PROVIDERS[settings.provider]
        usual = self.variables.get(provider.url_variable) or provider.url
        url, key = settings.url or usual, settings.key
        if not url:
            raise InputError(f"{settings.provider} needs your resource's address. Set `url` under [llm].")
        homes = [home for home in (usual, provider.url) if home]
        is_home = is_local(url) or not provider.url or any(not _moves(home, url) for home in homes)
        if not key and is_home:
            key = self._usual_key(settings.provider)
        if not key and provider.keys and not settings.headers and not is_local(url):
            name = provider.keys[0]
            raise InputError(
                f"{settings.provider} needs a key. Export {name}, or put it in .env."
                if is_home
                else f'{name} goes only to its own host. To send it to `url`, set key = "${{{name}}}".'
            )
        return settings.model_copy(update={"url": url, "key": key})

    def _usual_key(self, provider: str) -> str:
        """Learns it as a secret too."""
        found = {name: self.variables[name] for name in PROVIDERS[provider].keys if self.variables.get(name)}
        for name, key in found.items():
            keep_secret(key, name)
        return next(iter(found.values()), "")

    def _exported(self, shared: ModelSettings, changes: dict[str, Any]) -> ModelSettings:
        """The environment's choice over the file's. The file's key may follow it to this machine."""
        written = {key: str(self._table("llm").get(key, "")) for key in ("provider", "url", "model")}
        before = shared.model_copy(update={key: written[key] for key in written if key in changes})
        if is_local(changes.get("url", "")) and not written["provider"]:
            changes = shared.model_dump(exclude_unset=True) | changes
        return override(before, changes)

    def _model_keys(self, table: dict[str, Any], name: str) -> dict[str, Any]:
        return self._validate(ModelSettings, table, name).model_dump(exclude_unset=True)

    def variable(self, name: str, place: Place) -> str:
        if name not in self.variables:
            raise InputError(f"{dotted(place)}: {name} is not set. Export it or put it in .env.", place)
        return self.variables[name]

    def expand(self, value: Any, place: Place = ()) -> Any:
        """Fills `${VAR}` and `${VAR:-default}` in every string; `$${VAR}` stays as `${VAR}`."""
        if isinstance(value, dict):
            return {key: self.expand(item, (*place, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.expand(item, (*place, index)) for index, item in enumerate(value)]
        if not isinstance(value, str):
            return value

        def fill(match: re.Match[str]) -> str:
            escaped, name, default = match.groups()
            if escaped:
                return match[0][1:]
            found = self.variable(name, place) if default is None else self.variables.get(name) or default
            if is_secret_name(name):
                keep_secret(found, name)
            return found

        text = VARIABLE.sub(fill, value)
        if place and is_secret_name(str(place[-1])) and "parameters" not in place:  # those are described
            keep_secret(text, str(place[-1]))
            if scheme := _SCHEME.match(text):  # a server repeats the token without it
                keep_secret(text[scheme.end() :], str(place[-1]))
        if place and place[-1] == "url":
            keep_query_secrets(text)
        for password in passwords_in(text):
            keep_secret(password, "password")
        return text

    def _table(self, name: str) -> dict[str, Any]:
        table = self.tables.get(name, {})
        if not isinstance(table, dict):
            raise InputError(f"config.toml: '{name}' must be a section, written [{name}].")
        return table

    def _validate(self, model: type[S], table: dict[str, Any], name: str) -> S:
        try:
            return model.model_validate(self.expand(table, (name,)))
        except ValidationError as error:
            fields = [*model.model_fields, *ModelSettings.model_fields]
            raise InputError(f"config.toml: {invalid(error, fields, (name,))}") from None
        except InputError as error:
            raise InputError(f"config.toml: {error}") from None

    def _note_targets(self, targets: Any) -> None:
        """Whoever has a chat webhook's URL can post to it. A bare host is no key, and starts other URLs."""
        if not isinstance(targets, dict):
            return
        for name, target in targets.items():
            with suppress(InputError):  # reported by whoever reads the targets
                url = self.expand(target.get("url")) if isinstance(target, dict) else None
                if isinstance(url, str) and "://" in url and not _ORIGIN.fullmatch(url):
                    keep_secret(url, f"notify.{name}")

    def _note_secrets(self, table: dict[str, Any]) -> None:
        """Learns every section's keys, since a node must also hide those that it does not use."""
        for key, value in table.items():
            if isinstance(value, dict):
                self._note_secrets(value)
            elif isinstance(value, list):
                for item in value:
                    self._note_secrets({key: item})
            elif isinstance(value, str):
                with suppress(InputError):  # reported by whoever reads that section
                    text = self.expand(value, (key,)).strip().lower()
                    if key == "provider" and text in PROVIDERS:
                        self._usual_key(text)


def is_local(url: str) -> bool:
    """Whether a URL names this machine, which no proxy reaches."""
    with suppress(ValueError):
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    return False


def _moves(old: str, new: str) -> bool:
    """Whether a key that was meant for the first URL would go to another host."""
    with suppress(ValueError):  # reported when the URL is used
        return urlsplit(old).hostname not in (None, urlsplit(new).hostname)
    return True


def override(settings: ModelSettings, changes: dict[str, Any]) -> ModelSettings:
    """Settings with some keys changed. What was meant for one host or model is not inherited by another."""
    url = changes.get("url", settings.url)
    provider = changes.get("provider", settings.provider if url == settings.url else "")
    dropped: set[str] = set()
    if provider != settings.provider and not settings.is_embedded:
        dropped |= {"url", "model", "context"}
    if url.startswith("cli:") and "url" in changes:  # a CLI knows nothing of an endpoint's model
        dropped |= {"model", "context"}
    # With no `url` beside a provider, its key is meant for the provider's own host.
    has_moved = url != settings.url and (not settings.url or _moves(settings.url, url))
    is_elsewhere = provider != settings.provider or has_moved
    if is_elsewhere and not settings.is_embedded:
        dropped |= {"key", "headers", "extra_body", "prices", "fallback"}
    if changes.get("model", settings.model) != settings.model:
        dropped.add("prices")
    kept = settings.model_dump(exclude_unset=True, exclude=dropped)
    return ModelSettings.model_validate(kept | changes | {"provider": provider})


def fallbacks(settings: ModelSettings) -> list[ModelSettings]:
    return [override(settings, each.model_dump(exclude_unset=True)) for each in settings.fallback]


def load_config(project: Path | None = None) -> Config:
    """The project's configuration, read again whenever either file changes."""
    folder = str(project or project_dir())
    files = [os.path.join(folder, name) for name in ("config.toml", ".env")]
    return _read(folder, tuple(os.stat(file).st_mtime_ns if os.path.isfile(file) else None for file in files))


def settings_or_defaults(name: str, model: type[S]) -> S:
    """For a node that must run whatever config.toml holds. A mistake there is printed."""
    try:
        return load_config().section(name, model)
    except InputError as error:
        print(error, flush=True)
        return model()


def learn_configured_secrets(workspace: Path | None = None) -> None:
    """The files may have gained one. A mistake in them is reported by whoever needs a setting."""
    with suppress(InputError):
        load_config()
    if workspace and workspace != project_dir():
        with suppress(InputError):
            for name, value in dotenv_of(workspace).items():
                if _may_be_secret(name, value):
                    hide(value, name)


@lru_cache(maxsize=1)
def _read(folder: str, _stamps: object) -> Config:
    toml, variables = Path(folder, "config.toml"), dotenv_of(Path(folder))
    _note_variables(variables)  # first, so that a mistake in config.toml does not leave them in view
    try:
        tables = tomllib.loads(read_text(toml)) if toml.is_file() else {}
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"config.toml: {error}") from None
    return Config(tables, variables)


def _note_variables(dotenv: dict[str, str]) -> None:
    """`.env` is where people keep secrets, so there a value's looks count as well as its name."""
    given = [
        (name, value)
        for name, value in os.environ.items()
        if name in dotenv or name.startswith("SWITCHBOARD_")
    ]
    for name, value in (*dotenv.items(), *given):
        if (name in dotenv or is_secret_name(name)) and _may_be_secret(name, value):
            keep_secret(value, name)
        for password in passwords_in(value):
            keep_secret(password, f"{name}.password")
        if name == "SWITCHBOARD_LLM_URL":
            keep_query_secrets(value)
    hide_variables(os.environ)


def _may_be_secret(name: str, value: str) -> bool:
    return (is_secret_name(name) or looks_random(value)) and not names_file(value)


def dotenv_of(folder: Path) -> dict[str, str]:
    if not (file := folder / ".env").is_file():
        return {}
    from dotenv import dotenv_values

    values = dotenv_values(stream=io.StringIO(read_text(file), newline=None))
    return {name: value for name, value in values.items() if value is not None}
