"""The files that tools leave behind, and make again when they are gone."""

import os
from itertools import pairwise

SHARED = ".cache"  # of no one tool, so it may hold what cannot be made again
_ANYWHERE = frozenset(
    [
        *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".import_linter_cache"),
        *(".hypothesis", ".coverage", ".npm", ".eslintcache", SHARED),
    ]
)
_IN_NODE_MODULES = (".vite", ".vite-temp")  # elsewhere, `.vite` holds a build's manifest


def is_cache(path: str) -> bool:
    """Also of what a cache holds."""
    return any(_names_cache(*pair) for pair in pairwise(["", *path.split("/")]))


def is_top_of_cache(path: str) -> bool:
    folder, name = os.path.split(path)
    return _names_cache(os.path.basename(folder), name)


def _names_cache(folder: str, name: str) -> bool:
    return name in _ANYWHERE or (folder == "node_modules" and name in _IN_NODE_MODULES)
