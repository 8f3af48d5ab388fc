"""From a name in `[model] models` to a GGUF file on this machine."""

import fcntl
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from switchboard.common.errors import SwitchboardError
from switchboard.common.paths import project_dir

_WEIGHTS = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
_QUANTIZATION = "Q4_K_M"
_PROGRESS_SECONDS = 2

Say = Callable[[str], None]


def obtain(name: str, say: Say) -> Path:
    """`FILE.gguf`, a GGUF repository as `OWNER/NAME-GGUF[:QUANTIZATION]`, or a repository to convert."""
    if name.lower().endswith(".gguf"):
        if not (path := project_dir() / Path(name).expanduser()).is_file():
            raise SwitchboardError("there is no such file.")
        return path
    repository, _, quantization = name.partition(":")
    if not quantization and "gguf" not in repository.lower():
        return _converted(repository, say)
    quantization = quantization or _QUANTIZATION
    patterns = [f"*{each}*.gguf" for each in (quantization.lower(), quantization.upper())]
    for offline in (True, False):
        with suppress(*([FileNotFoundError] if offline else [])):
            folder = _download(repository, patterns, say, offline)
            # Of a model in several parts, llama.cpp wants the first.
            if files := sorted(file for pattern in patterns for file in folder.rglob(pattern)):
                return files[0]
    raise SwitchboardError(f"it has no {quantization} file.")


def _converted(repository: str, say: Say) -> Path:
    from switchboard.nodes.model.convert import check, convert

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "switchboard" / "models"
    target = cache / f"{repository.replace('/', '--')}-Q8_0.gguf"
    if target.exists():
        return target
    cache.mkdir(parents=True, exist_ok=True)
    with target.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # another dataflow may be at it
        if not target.exists():
            check(_download(repository, _WEIGHTS[:1], say, offline=False))
            folder = _download(repository, _WEIGHTS, say, offline=False)
            say(f"Converting {repository} to GGUF. This happens once.")
            convert(folder, target.with_suffix(".part"))
            target.with_suffix(".part").replace(target)
    return target


def _download(repository: str, patterns: list[str], say: Say, offline: bool) -> Path:
    import httpx2
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError
    from tqdm import tqdm  # type: ignore[import-untyped]

    class Progress(tqdm):  # type: ignore[misc]
        said = 0.0

        def display(self, *_: Any, **__: Any) -> None:
            if (
                self.unit == "B"
                and (self.total or 0) > 1e7
                and time.monotonic() - Progress.said > _PROGRESS_SECONDS
            ):
                Progress.said = time.monotonic()
                say(f"Downloading {repository}: {self.n / 1e6:,.0f} of {self.total / 1e6:,.0f} MB")

    try:
        folder = snapshot_download(
            repository, allow_patterns=patterns, local_files_only=offline, tqdm_class=Progress
        )
    except HFValidationError:
        raise SwitchboardError("this is neither a .gguf file nor a Hugging Face name, OWNER/NAME.") from None
    except (OSError, httpx2.HTTPError) as error:
        if offline:
            raise
        cause = error.__cause__ or error
        status = getattr(getattr(cause, "response", None), "status_code", None)
        raise SwitchboardError(
            f"it cannot be downloaded ({f'HTTP {status}' if status else cause})."
        ) from None
    return Path(folder)
