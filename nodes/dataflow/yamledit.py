"""Adds and deletes entries of a YAML file as edits of its text, so that all else stays as it was typed."""

import re
import textwrap
from typing import Any

import yaml

from switchboard.common.errors import InputError, Place, dotted


def scalar(value: Any) -> str:
    """A value on one line, quoted where YAML needs it."""
    return yaml.safe_dump(
        [value], default_flow_style=True, allow_unicode=True, sort_keys=False, width=1 << 20
    )[1:-2]


def block(value: Any, depth: int = 2) -> str:
    """A value in block style down to `depth`, and in flow style below."""
    if not depth or not value or not isinstance(value, dict | list):
        if isinstance(value, str) and "\n" in value:
            return "|-\n" + textwrap.indent(value, "  ")
        return scalar(value)
    if isinstance(value, list):
        return "\n".join("- " + block(item, depth).replace("\n", "\n  ") for item in value)
    lines = []
    for key, item in value.items():
        text = block(item, depth - 1)
        nested = depth > 1 and item and isinstance(item, dict | list)
        lines.append(f"{scalar(key)}:\n{textwrap.indent(text, '  ')}" if nested else f"{scalar(key)}: {text}")
    return "\n".join(lines)


def append(text: str, place: Place, entries: dict[str, Any] | list[Any]) -> str:
    """Adds entries to the end of the mapping or list at `place`."""
    node = _find(text, place)
    spans = _spans(node)
    if node.flow_style:
        at = spans[-1][1] if spans else node.end_mark.index - 1
        return f"{text[:at]}{', ' if spans else ''}{scalar(entries)[1:-1]}{text[at:]}"
    at = _line_end(text, spans[-1][1])
    before = text[_line_start(text, spans[-1][0]) : spans[-1][0]]
    indent = len(before) if isinstance(entries, dict) else len(before) - len(before.lstrip())
    while (comment := re.match(r"( *)#.*\n", text[at:])) and len(comment[1]) > indent:
        at += comment.end()  # part of the last entry
    are_nodes = isinstance(entries, list) and isinstance(entries[0], dict)
    added = textwrap.indent(block(entries, 2 if are_nodes else 1), " " * indent)
    gap = "\n" if are_nodes else ""
    return f"{text[:at]}{gap}{added}\n{text[at:]}"


def delete(text: str, place: Place) -> str:
    """Deletes the entry at `place`. A comment above it stays."""
    node = _find(text, place[:-1])
    spans = _spans(node)
    index = place[-1] if isinstance(place[-1], int) else [key.value for key, _ in node.value].index(place[-1])
    start, end = spans[index]
    if not node.flow_style:
        return text[: _line_start(text, start)] + text[_line_end(text, end) :]
    if text[end:].lstrip().startswith(","):
        return text[:start] + text[end:].lstrip()[1:].lstrip(" ")
    return text[:start].rstrip(" ").removesuffix(",") + text[end:]


def _find(text: str, place: Place) -> Any:
    node: Any = yaml.compose(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    for part in place:
        node = node.value[part] if isinstance(part, int) else {k.value: v for k, v in node.value}.get(part)
        if not isinstance(node, yaml.CollectionNode):
            raise InputError(f"{dotted(place)} must be written out as a list or mapping.", place)
    return node


def _spans(node: Any) -> list[tuple[int, int]]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else [(item, item) for item in node.value]
    return [(first.start_mark.index, max(_end(first), _end(last))) for first, last in pairs]


def _end(node: Any) -> int:
    """The parser ends a block collection at the next token, past comments that are not part of it."""
    if isinstance(node, yaml.ScalarNode) or node.flow_style:
        return int(node.end_mark.index)
    return _spans(node)[-1][1]


def _line_start(text: str, index: int) -> int:
    return text.rfind("\n", 0, index) + 1


def _line_end(text: str, index: int) -> int:
    return text.index("\n", index - 1) + 1
