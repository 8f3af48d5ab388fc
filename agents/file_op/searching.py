"""Searches the text files and documents of a folder."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from switchboard import Context, InputError
from switchboard.agents.file_op import patterns
from switchboard.agents.file_op.query import Match, Query
from switchboard.agents.file_op.ranking import Line, Ranking
from switchboard.agents.file_op.reading import open_text
from switchboard.agents.file_op.walk import FILES, Found, shown, walk
from switchboard.agents.shared.workspace import KeyFiles, has_private_name, is_private, locate
from switchboard.documents import HEAD_BYTES, Document, DocumentReader, is_document
from switchboard.files import explained, textfile
from switchboard.text import redact

_TEXT_CHARS = 300  # of one hit
_NAMED = 20  # files that could not be searched
_BROKEN_WORD = re.compile(r"\b(\w{1,40})-\n(\w+)")

Hit = dict[str, Any]


class Search:
    def __init__(self, ctx: Context, query: str, limit: int, documents: DocumentReader) -> None:
        self.ctx = ctx
        self.root = locate(ctx.workspace, ".")
        self.query = Query(query)
        self.ranking = Ranking(limit)
        self.documents = documents
        self.for_model = ctx.author == "model"
        self.keys = KeyFiles(self.root)
        self.unsearched: list[tuple[str, str]] = []
        self.searched = self.private = 0
        self.turns: Counter[Match] = Counter()  # in the file at hand

    def run(self, path: str) -> list[Hit]:
        for count, name in enumerate(self._files(path)):
            if self.documents.is_closed or count == FILES:
                self.unsearched.insert(0, (path, f"files past the first {FILES:,}. Give a narrower `path`."))
                break
            try:
                with open(os.open(f"{self.root}/{name}", os.O_RDONLY | os.O_NOFOLLOW), "rb", 0) as file:
                    self._search_file(name, file)
            except OSError as error:
                self._failed(name, error)
            except InputError as error:
                self.unsearched.append((name, str(error)))
        lines, more = self.ranking.best()
        if not lines and self.query.problem:
            raise InputError(f"No line has the text `{self.query.text}`, and {self.query.problem}")
        self.ctx.progress(f"Files searched: {self.searched:,}. Matching lines: {len(lines) + more:,}.\n")
        if self.private:
            self.ctx.progress(f"Hidden or configuration files and folders left out: {self.private:,}.\n")
        return [*map(self._hit, lines), *self._notes(path, more)]

    def _files(self, path: str) -> Iterator[str]:
        """`path` is a file, a folder or a glob."""
        start, glob = self._split(path)
        target = locate(self.root, start)
        if self.for_model and is_private(self.root, start, target, self.keys):
            raise InputError(f"{start} may hold keys, so it is not searched. `read` asks the user first.")
        if not target.is_dir():
            with explained(start):
                textfile.require_file(target)
            yield str(target.relative_to(self.root))
            return
        # `*.py` matches at any depth, and `src/*.py` only in src.
        anchor = "/" if start != "." else ""
        with explained(path):
            wanted = [patterns.glob(anchor + each) for each in patterns.alternatives(glob)] if glob else []
        skip = len(os.path.join(target, ""))
        is_empty = True
        for found in walk(self.root, target, self._may_see, self._failed):
            if not found.entry.is_file(follow_symlinks=False):
                continue
            is_wanted = not wanted or any(each(shown(found.entry.path[skip:])) for each in wanted)
            if is_wanted and self._may_see(found):
                is_empty = False
                yield found.path
        if is_empty and glob:
            self.unsearched.append((path, "no file that may be searched matches this glob."))

    def _split(self, path: str) -> tuple[str, str]:
        """Where to start, and the glob from there on. A name that exists, such as `[id]`, is no glob."""
        locate(self.root, path)
        for name in re.finditer(r"[^/]+", path):
            is_wild = re.search(r"[*?\[{]", name[0])
            if is_wild and not os.path.lexists(locate(self.root, path[: name.end()])):
                return path[: name.start()] or ".", path[name.start() :].removesuffix("/")
        return path, ""

    def _may_see(self, found: Found) -> bool:
        if self.for_model and has_private_name(found.entry.name):
            self.private += 1
            return False
        return True

    def _failed(self, name: str, error: OSError) -> None:
        self.unsearched.append((name, f"{error.strerror}."))

    def _search_file(self, name: str, file: BinaryIO) -> None:
        if self.for_model and os.fstat(file.fileno()) in self.keys:
            self.private += 1
            return
        self.turns.clear()
        if is_document(file.read(HEAD_BYTES), name):
            self._search_document(name, self.documents.load(file))
        elif opened := open_text(file, "replace"):
            blocks, end = opened
            self._search_lines(name, {}, self._noting_lost_letters(name, blocks), end)
        else:
            return
        self.searched += 1

    def _noting_lost_letters(self, name: str, blocks: Iterable[str]) -> Iterator[str]:
        """Of an older encoding only ASCII is read, which a query with other letters must be told."""
        has_lost = False
        for block in blocks:
            has_lost = has_lost or "\ufffd" in block
            yield block
        if has_lost and not self.query.text.isascii():
            self.unsearched.append((name, "its letters that are not UTF-8. Save it as UTF-8."))

    def _search_document(self, name: str, document: Document) -> None:
        for number, part in enumerate(document.parts, 1):
            if document.unit in ("page", "slide"):
                self._search_page(name, number, part.text)
            else:
                self._search_lines(name, {"sheet": part.name} if part.name else {}, [part.text], "\n")
        if scans := [str(number) for number, part in enumerate(document.parts, 1) if part.is_scan]:
            some = ", ".join(scans[:20]) + ("…" if scans[20:] else "")
            self.unsearched.append((name, f"{document.unit} {some}: scanned or a picture."))

    def _search_lines(self, name: str, place: dict[str, int | str], blocks: Iterable[str], end: str) -> None:
        number, nearby = 1, set[str]()
        for block in blocks:
            if self.documents.is_closed:
                return
            lines: list[str] = []
            for index, match in self.query.matches(block, end):
                if self._counts(match, nearby):
                    lines = lines or block.split(end)
                    where = place | {"line": number + index}
                    self.ranking.add(Line(name, where, lines[index], match, nearby, self.turns[match]))
            number += block.count(end)

    def _search_page(self, name: str, number: int, text: str) -> None:
        """A page's lines break anywhere, so a hit has the next line too, and a divided word is joined."""
        joined = _BROKEN_WORD.sub(r"\1\2 \1-\2\n", text) if "-\n" in text else text
        nearby = set[str]()
        lines: list[str] = []
        for index, match in self.query.matches(joined):
            if self._counts(match, nearby):
                lines = lines or text.split("\n")
                passage = "\n".join(lines[index : index + 2])
                self.ranking.add(Line(name, {"page": number}, passage, match, nearby, self.turns[match]))

    def _counts(self, match: Match, nearby: set[str]) -> bool:
        """Counts a matching line. False once its file has enough such lines to fill the list."""
        self.ranking.counts[match.words] += 1
        self.turns[match] += 1
        nearby.update(match.words)
        return self.turns[match] <= self.ranking.limit

    def _hit(self, line: Line) -> Hit:
        text = line.text.rstrip()
        if len(text) > _TEXT_CHARS:
            text = redact(text)  # half of a secret would not be recognised later
            start = max(0, min(self.query.position(text) - _TEXT_CHARS // 2, len(text) - _TEXT_CHARS))
            stop = start + _TEXT_CHARS
            text = ("…" if start else "") + text[start:stop] + ("…" if text[stop:] else "")
        return {"path": shown(line.path, self.ctx), "text": text, **line.place}

    def _notes(self, path: str, more: int) -> list[Hit]:
        """In the result itself, so that whoever reads it does not take a part for the whole."""
        notes = [(name, f"Not searched: {why}") for name, why in self.unsearched[:_NAMED]]
        if unnamed := len(self.unsearched[_NAMED:]):
            notes.append((path, f"Not searched: {unnamed:,} more files, for such reasons."))
        if more:
            notes.append((path, f"{more:,} more matches were left out. Narrow `query` or `path`."))
        return [{"path": shown(name), "text": text, "left_out": True} for name, text in notes]
