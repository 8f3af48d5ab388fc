"""An agent's part in incremental steps: it stamps a success, and says later whether the stamp still holds.

All of it blocks, so the runtime calls it in a thread.
"""

import glob
import os
import shutil
from contextlib import suppress
from functools import cached_property
from typing import Any

from switchboard.common.config.settings import dotenv_of, load_config
from switchboard.common.errors import InputError, describe, explained
from switchboard.common.files import globs, overlaps
from switchboard.common.files.fingerprints import Fingerprints, Listing
from switchboard.common.protocol.messages import Digests, Finding, Stamp, Tracked
from switchboard.common.sdk.command_words import Command, is_script
from switchboard.common.sdk.context import Context
from switchboard.common.sdk.definition import Definition, words_in
from switchboard.common.secrets.markers import redact
from switchboard.common.text import well_formed
from switchboard.common.values.digests import difference, digest_of, digest_of_bytes

_MODEL = "the model"
_SET_BY_THE_SHELL = {"_", "PWD", "OLDPWD", "SHLVL"}
_NAMED_FILES = 50  # of one glob or folder; more share one digest
_KEPT_HASHES = 20_000


class Surroundings:
    """What the steps of one message share. Each part is looked at once."""

    def __init__(self, definition: Definition, ctx: Context, salt: str) -> None:
        self.definition = definition
        self.ctx = ctx
        self.salt = salt
        self.workspace = ctx.workspace
        self._agent = definition.descriptor()
        self._code: dict[tuple[str, ...], Digests] = {}
        self._programs: dict[tuple[str, str | None], str] = {}
        self._scripts: dict[str, str] = {}
        self._globs: dict[str, str] = {}
        self._script_files = Fingerprints(self.workspace, ctx.author == "model")
        self._program_files = Fingerprints(self.workspace)
        self._listings: dict[str, Listing] = {}
        self._digests: dict[str, Digests] = {}

    def setup(self, input: Any, with_model: bool) -> Digests:
        setup = self._settings | self._own_variables
        if with_model or self._agent.uses_model:
            setup[_MODEL] = self._model
        if self._agent.uses_environment:
            setup |= self._variables(words_in(input))
        return setup

    def commands(self, input: Any) -> list[Command]:
        if not (self._agent.uses_environment and isinstance(input, dict)):
            return []
        fields, own = self._agent.inputs.get("properties", {}), input.get("env")
        variables = self._environment | own if isinstance(own, dict) else self._environment
        return [
            Command(value, str(input.get("cwd") or ""), variables)
            for name, value in input.items()
            if fields.get(name, {}).get("x-template")
        ]

    def programs(self, commands: list[Command], tracked: Tracked) -> Digests:
        """Those on PATH, and those of the commands' own that the step does not name among its files."""
        found: Digests = {}
        named = (*tracked.sources, *tracked.outputs)
        for command in commands:
            path = command.variables.get("PATH")
            for word in command.programs():
                if digest := self._program(word, path):
                    found[f"the program {word}"] = digest
            for name in command.paths():
                if name not in named and (digest := self._script(name)) and not self._is_made(name, tracked):
                    found[f"the script {_label(os.path.normpath(name), {})}"] = digest
        return found

    def globbed(self, commands: list[Command], files: Fingerprints) -> Digests:
        """The files that the commands' own globs match."""
        return {
            f"what {_label(pattern, {})} matches": self._matched(pattern, files)
            for command in commands
            for pattern in command.globs()
        }

    def code(self, paths: tuple[str, ...]) -> Digests:
        if paths not in self._code:
            self._code[paths] = self.definition.code(paths, self.salt)
        return self._code[paths]

    def listing(self, pattern: str, files: Fingerprints) -> Listing:
        if pattern not in self._listings:
            self._listings[pattern] = files.listing(pattern)
        return self._listings[pattern]

    def digests(self, pattern: str, listing: Listing, files: Fingerprints) -> Digests:
        is_whole = listing is self._listings[pattern]
        if is_whole and pattern in self._digests:
            return self._digests[pattern]
        found: Digests = {}
        for name in sorted(listing):
            data = os.fsencode(f"{name}\0{files.content(listing[name])}")
            found[_label(name, found)] = digest_of_bytes(data, self.salt)
        if len(found) > _NAMED_FILES:
            shown = pattern.replace("\\", "")
            found = {_label(f"something in {shown}", {}): digest_of(list(found.values()))}
        if is_whole:
            self._digests[pattern] = found
        return found

    @cached_property
    def _settings(self) -> Digests:
        place = os.fsencode(f"{os.path.realpath(self.workspace)} {self.ctx.umask}")
        return {
            "the workspace or the umask": digest_of_bytes(place, self.salt),
            f"the agent {self._agent.id}": digest_of(self.definition.settings(), self.salt),
        }

    @cached_property
    def _model(self) -> str:
        return digest_of(self.definition.model(), self.salt)

    @cached_property
    def _environment(self) -> dict[str, str]:
        known = load_config().dotenv | dotenv_of(self.workspace) | self.ctx.environment
        return {name: value for name, value in known.items() if name not in _SET_BY_THE_SHELL}

    @cached_property
    def _own_variables(self) -> Digests:
        return self._variables(self.definition.words())

    def _variables(self, words: set[str]) -> Digests:
        """Any word counts, since `printenv NAME` and a script in another language have no `$`."""
        names = sorted(words & self._environment.keys())
        return {
            f"${name}": digest_of_bytes(os.fsencode(self._environment[name]), self.salt) for name in names
        }

    def _program(self, word: str, path: str | None) -> str:
        if (word, path) not in self._programs:
            found = shutil.which(word, path=path)
            self._programs[word, path] = self._digest([found], self._program_files) if found else ""
        return self._programs[word, path]

    def _script(self, name: str) -> str:
        if name not in self._scripts:
            path = os.path.join(self.workspace, name)
            counts = os.path.isfile(path) and (is_script(name) or os.access(path, os.X_OK))
            self._scripts[name] = self._digest([name], self._script_files) if counts else ""
        return self._scripts[name]

    def _is_made(self, name: str, tracked: Tracked) -> bool:
        [shape] = overlaps.shapes(globs.escape(os.path.normpath(self.workspace / name)), self.workspace)
        outputs = (each for pattern in tracked.outputs for each in overlaps.shapes(pattern, self.workspace))
        return any(overlaps.meet(shape, output) for output in outputs)

    def _matched(self, pattern: str, files: Fingerprints) -> str:
        if pattern not in self._globs:
            names = sorted(glob.glob(pattern, root_dir=self.workspace))
            self._globs[pattern] = self._digest(names, files)
        return self._globs[pattern]

    def _digest(self, names: list[str], files: Fingerprints) -> str:
        known = list(names)
        for name in names:
            with suppress(InputError):  # a program may run, and yet not be readable
                known.append(files.content_at(name))
        return digest_of_bytes(os.fsencode("\0".join(known)), self.salt)


class _Look:
    """One step's files, at one moment."""

    def __init__(self, tracked: Tracked, around: Surroundings) -> None:
        self._tracked = tracked
        self._around = around
        known = tracked.last.hashes if tracked.last else None
        self._files = Fingerprints(around.workspace, around.ctx.author == "model", known)
        self.listings: list[Listing] = []  # of the sources

    @property
    def hashes(self) -> dict[str, str]:
        return dict(list(self._files.hashes.items())[:_KEPT_HASHES])

    def sources(self) -> Digests:
        """Without the step's own outputs, unless a source names nothing else."""
        own: set[str] = set()
        for pattern in self._tracked.outputs:
            with suppress(InputError):
                own.update(self._around.listing(pattern, self._files))
        digests: Digests = {}
        with explained("sources"):
            for pattern in self._tracked.sources:
                listing = self._around.listing(pattern, self._files)
                if not own.isdisjoint(listing):
                    listing = {name: each for name, each in listing.items() if name not in own} or listing
                _merge(digests, self._around.digests(pattern, listing, self._files))
                self.listings.append(listing)
        return digests

    def globbed(self, commands: list[Command]) -> Digests:
        return self._around.globbed(commands, self._files)

    def unmatched(self) -> str:
        """After `sources`. A glob that matches nothing may be a mistake, which hides the real sources."""
        for pattern, listing in zip(self._tracked.sources, self.listings, strict=True):
            if not listing:
                return f"no file matches the source {pattern}, from the workspace"
        return ""

    def outputs(self) -> dict[str, Digests]:
        """By pattern."""
        made = {}
        with explained("outputs"):
            for pattern in self._tracked.outputs:
                if not (listing := self._around.listing(pattern, self._files)):
                    raise InputError(f"no file matches {pattern}.")
                made[pattern] = self._around.digests(pattern, listing, self._files)
        return made


def check(tracked: Tracked, around: Surroundings) -> Finding:
    """Whether all that the agent knows of a step is as it was at its last success."""
    last, look = tracked.last, _Look(tracked, around)
    assert last
    try:
        commands = around.commands(tracked.input)
        setup = around.setup(tracked.input, with_model=_MODEL in last.setup)
        why = (
            difference(last.code, around.code(tuple(last.code)))
            or difference(last.sources, look.sources())
            or look.unmatched()
            or difference(last.outputs, _together(look.outputs()))
            or difference(last.setup, setup | around.programs(commands, tracked) | look.globbed(commands))
        )
    except Exception as error:  # the step then runs, and fails with the same words
        why = describe(error)
    return Finding(why=well_formed(redact(why)), hashes=look.hashes)


class Stamper:
    """Made just before a step starts. Raises InputError if a source cannot be read."""

    def __init__(self, tracked: Tracked, input: Any, around: Surroundings) -> None:
        self.tracked = tracked
        self._code = around.code(tuple(around.definition.files()))
        self._commands = around.commands(input)
        self._setup = around.setup(input, with_model=False) | around.programs(self._commands, tracked)
        self._model = ""
        with suppress(InputError):  # a step that needs no model does not fail for a mistake in [llm]
            self._model = around.setup(None, with_model=True)[_MODEL]
        self._before = _Look(tracked, around)
        self._sources = self._before.sources()

    def finish(self, around: Surroundings, used_model: bool) -> tuple[Stamp, Digests, str]:
        """The stamp, `Report.made`, and why the stamp is not to be kept. Raises for a missing output."""
        tracked, look = self.tracked, _Look(self.tracked, around)
        outputs = look.outputs()
        setup = self._setup | look.globbed(self._commands)  # only now: a step may make what they match
        stamp = Stamp(
            slot=tracked.slot,
            given=tracked.given,
            code=around.code(tuple(around.definition.files())) | self._code,
            setup=setup | {_MODEL: self._model} if used_model else setup,
            sources=self._sources,
            outputs=_together(outputs),
        )
        try:
            flaw = difference(self._sources, look.sources()) or self._rewritten(look)
        except InputError as error:
            flaw = str(error)
        stamp.hashes = look.hashes
        made = {pattern: digest_of(list(digests.values())) for pattern, digests in outputs.items()}
        rested_on = [stamp.given, stamp.setup, stamp.sources, flaw and os.urandom(8).hex()]
        return stamp, made or {"": digest_of(rested_on)}, flaw

    def _rewritten(self, after: _Look) -> str:
        """A source that was changed and changed back may have been read in between."""
        for earlier, later in zip(self._before.listings, after.listings, strict=True):
            if name := next((name for name in later if earlier.get(name) != later[name]), None):
                return f"{_label(name, {})} was written to"
        return ""


def _label(name: str, taken: Digests) -> str:
    """Two names may look alike once their secrets and odd bytes are gone."""
    label = well_formed(redact(name))
    return f"{label} ({len(taken)})" if label in taken else label


def _merge(digests: Digests, more: Digests) -> None:
    for label, digest in more.items():
        digests[label] = (
            digest if digests.get(label, digest) == digest else digest_of([digests[label], digest])
        )


def _together(by_pattern: dict[str, Digests]) -> Digests:
    digests: Digests = {}
    for more in by_pattern.values():
        _merge(digests, more)
    return digests
