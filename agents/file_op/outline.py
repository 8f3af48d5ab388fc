"""A folder as an indented tree, of which the upper levels are shown first."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice

from switchboard import Context
from switchboard.agents.file_op.walk import FILES, Found, locate_folder, shown, walk
from switchboard.agents.shared.workspace import locate

_LEVEL = 20  # names of a folder that come before any of the next level


def draw(ctx: Context, path: str, limit: int) -> str:
    root, folder = locate(ctx.workspace, "."), locate_folder(ctx.workspace, path)
    children: dict[str, list[Found]] = defaultdict(list)
    notes: dict[str, str] = {}

    def enters(found: Found) -> bool:
        if found.entry.name.startswith("."):
            notes[found.path] = " (hidden, not opened)"
        return found.path not in notes

    def on_error(name: str, error: OSError) -> None:
        notes[name.removesuffix("/")] = f" ({error.strerror})"

    everything = list(islice(walk(root, folder, enters, on_error), FILES))
    for found in everything:
        children[found.path.rpartition("/")[0] or "."].append(found)
    kept = {found.path for found in _foremost(everything, limit)}
    top = str(folder.relative_to(root))

    def lines(parent: str, indent: str) -> Iterator[str]:
        here = [found for found in children[parent] if found.path in kept]
        for found in here:
            mark = "/" if found.is_folder else " (link)" if found.entry.is_symlink() else ""
            yield f"{indent}{shown(found.entry.name, ctx)}{mark}{notes.get(found.path, '')}"
            yield from lines(found.path, f"{indent}  ")
        if more := len(children[parent]) - len(here):
            yield f"{indent}… {more:,} more"

    drawn = [f"{shown(top, ctx)}/{notes.get(top, '')}", *lines(top, "  ")]
    if len(kept) < len(everything):
        drawn.append("Some names were left out. Give a folder as `path` to see more of it.")
    return "\n".join(drawn)


def _foremost(everything: list[Found], limit: int) -> list[Found]:
    """Folders take turns, so that a crowded one does not push out the others. A name follows its folder."""
    taken: Counter[str] = Counter()
    turns: dict[str, float] = {}
    for found in sorted(everything, key=lambda found: (found.path.count("/"), not found.is_folder)):
        parent = found.path.rpartition("/")[0]
        taken[parent] += 1
        turns[found.path] = turns.get(parent, 0) + _LEVEL + taken[parent]
    return sorted(everything, key=lambda found: turns[found.path])[:limit]
