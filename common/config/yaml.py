"""YAML as its author meant it: `no`, `1.10` and dates stay text, and mistakes name their line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import yaml

from switchboard.common import limits
from switchboard.common.config.yaml_faults import fault_of
from switchboard.common.errors import InputError, Place
from switchboard.common.values import scalars

_TAG = "tag:yaml.org,2002:"
_NUMBER_TAGS = {f"{_TAG}int": int, f"{_TAG}float": float}
_ODD_BREAKS = re.compile("[\x85\u2028\u2029]")  # only double quotes keep these as they are
_UNQUOTED = 'a value that starts with {{ needs quotes around it: "{{...}}"'
_BRACES = re.compile(r"\{\{\s*(.+?)\s*\}\}")


@dataclass
class Document:
    name: str
    data: Any = None
    lines: dict[Place, int] = field(default_factory=dict)
    long_texts: dict[Place, tuple[int, str]] = field(default_factory=dict)  # first line, and as written

    @contextmanager
    def located(self) -> Iterator[None]:
        """Puts the file and line before any InputError raised inside."""
        try:
            yield
        except InputError as error:
            place = error.place
            while place and place not in self.lines:
                place = place[:-1]
            line = self._line_of(place, str(error))
            message = f"{self.name}:{line}: {error}"
            raise InputError(message, error.place, error.status, line, error.param) from None

    def _line_of(self, place: Place, message: str) -> int:
        """In a text of several lines, that of the reference which the message quotes."""
        first, written = self.long_texts.get(place, (0, ""))
        if quoted := _BRACES.search(message):
            for reference in _BRACES.finditer(written):
                if reference[1] == quoted[1]:
                    return first + written.count("\n", 0, reference.start())
        return self.lines.get(place, 1)


def parse_yaml(text: str, name: str, spelled: bool = False) -> Document:
    """With `spelled`, an unquoted `True` or `NULL` is a `scalars.Word`, for the caller to settle."""
    reader = _Reader(text, Document(name), spelled)
    try:
        return reader.read()
    except yaml.MarkedYAMLError as error:
        raise reader.error(*fault_of(error, text)) from None
    except yaml.reader.ReaderError as error:
        line = text.partition(chr(int(error.character)))[0].count("\n") + 1
        raise reader.error(line, f"YAML does not allow the character U+{error.character:04X}.") from None


def dump_yaml(value: Any) -> str:
    """JSON data as YAML that `parse_yaml` reads back exactly."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        read_back = scalars.read(value)
        if _ODD_BREAKS.search(value):
            style = '"'
        elif "\n" in value:
            style = "|"
        elif tag in _NUMBER_TAGS and isinstance(read_back, str):
            style = "'"  # which makes the dumper write the tag
        elif tag == f"{_TAG}str" and type(read_back) is not str:
            style = "'"
        return super().represent_scalar(tag, value, style)


class _Reader:
    """Builds values from the parser's events, so that limits apply before anything is expanded."""

    def __init__(self, text: str, document: Document, spelled: bool) -> None:
        self.text = text
        self.document = document
        self.spelled = spelled
        self.events = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # the value, its size and its depth
        self.count = self.deepest = 0

    def error(self, line: int, message: str, status: int = 422) -> InputError:
        return InputError(f"{self.document.name}:{line}: {message}", status=status, line=line)

    def read(self) -> Document:
        for event in self.events:
            if isinstance(event, yaml.NodeEvent) and not scalars.is_null(value := self.value(event, ())):
                if self.document.data is not None:
                    raise self.error(_line(event), "a second document starts here; a file holds one.")
                self.document.data = value
        return self.document

    def value(self, event: Any, place: Place) -> Any:
        line, before, outer = _line(event), self.count, self.deepest
        self.document.lines.setdefault(place, line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.error(
                    line, f"unknown alias *{event.anchor}. Text that starts with * needs quotes."
                )
            value, size, depth = self.anchors[str(event.anchor)]
            self.deepest = max(outer, self.nested(len(place) + depth, line))
            return self.counted(value, size, line)
        self.deepest = self.nested(len(place), line)
        if event.tag not in (None, f"{_TAG}str", *_NUMBER_TAGS):
            raise self.error(
                line, f"tags such as '{event.tag}' are not read. Text that starts with ! needs quotes."
            )
        if isinstance(event, yaml.ScalarEvent):
            value = self.scalar(event)
            self.keep_if_long(event, place)
            self.count += len(event.value) // 64  # an alias of long text costs what the text does
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(item, (*place, index)) for index, item in enumerate(self.children())]
        else:
            value = self.mapping(place)
        self.counted(value, 1, line)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.count - before, self.deepest - len(place))
        self.deepest = max(outer, self.deepest)
        return value

    def keep_if_long(self, event: Any, place: Place) -> None:
        start, end = event.start_mark, event.end_mark
        if end.line > start.line and "{{" in event.value:
            self.document.long_texts[place] = (start.line + 1, self.text[start.index : end.index])

    def scalar(self, event: Any) -> Any:
        if kind := _NUMBER_TAGS.get(event.tag):
            for reading in scalars.readings(event.value):
                if type(reading) is kind:
                    return reading
            raise self.error(_line(event), f"'{event.value}' is not written as a !!{kind.__name__}.")
        if event.style or event.tag:
            return event.value
        value = scalars.read(event.value) if event.value else None
        return value.meaning if isinstance(value, scalars.Word) and not self.spelled else value

    def nested(self, depth: int, line: int) -> int:
        if depth > limits.NESTING:
            raise self.error(line, f"values nest deeper than the limit of {limits.NESTING}.")
        return depth

    def counted(self, value: Any, size: int, line: int) -> Any:
        self.count += size
        if self.count > limits.YAML_NODES:
            raise self.error(line, f"the file expands past the limit of {limits.YAML_NODES:,} values.", 413)
        return value

    def children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def mapping(self, place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merges = False
        for key in self.children():
            if not isinstance(key, yaml.ScalarEvent):
                raise self.error(_line(key), _UNQUOTED)
            if key.value in own:
                raise self.error(_line(key), f"duplicate key '{key.value}'.")
            self.document.lines[(*place, key.value)] = _line(key)
            own[key.value] = self.value(next(self.events), (*place, key.value))
            merges |= key.value == "<<" and not key.style
        bases = own.pop("<<") if merges else []
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise self.error(self.document.lines[(*place, "<<")], "<< merges only mappings.")
            own = base | own
        return own


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
