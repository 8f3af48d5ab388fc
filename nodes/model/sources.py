"""From a name in `[model] models` to a GGUF file on this machine."""

import fcntl
import glob
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from switchboard.common.errors import SwitchboardError
from switchboard.common.paths import project_dir

_WEIGHTS = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
_QUANTIZATION = "Q4_K_M"
_PART = re.compile(r"-\d{5}-of-(\d{5})(?=\.gguf$)", re.IGNORECASE)
_PROGRESS_SECONDS = 2

Say = Callable[[str], None]


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "switchboard"


def obtain(name: str, say: Say) -> Path:
    """`FILE.gguf`, a GGUF repository as `OWNER/NAME-GGUF[:QUANTIZATION]`, or a repository to convert."""
    if name.lower().endswith(".gguf"):
        if not (path := project_dir() / Path(name).expanduser()).is_file():
            raise SwitchboardError("there is no such file.")
        return path
    repository, _, quantization = name.partition(":")
    if not quantization and "gguf" not in repository.lower():
        return _converted(repository, say)
    return _quantized(repository, quantization or _QUANTIZATION, say)


def _quantized(repository: str, quantization: str, say: Say) -> Path:
    from huggingface_hub import HfApi

    with suppress(FileNotFoundError):
        folder = _download(repository, [], say, offline=True)
        here = (str(file.relative_to(folder)) for file in folder.rglob("*"))
        if files := _model_files(here, quantization):
            return folder / files[0]
    with _hub(offline=False):
        files = _model_files(HfApi().list_repo_files(repository), quantization)
    if not files:
        raise SwitchboardError(f"it has no {quantization} file.")
    return _download(repository, [glob.escape(file) for file in files], say, offline=False) / files[0]


def _model_files(files: Iterable[str], quantization: str) -> list[str]:
    """The parts of one whole model, in order. F16 is not BF16, and an `mmproj` file only reads pictures."""
    named = re.compile(rf"(?<![a-z0-9]){re.escape(quantization)}(?![a-z0-9_])", re.IGNORECASE)
    models: dict[str, list[str]] = {}
    for file in sorted(files):
        if file.lower().endswith(".gguf") and named.search(file) and "mmproj" not in file.lower():
            models.setdefault(_PART.sub("", file), []).append(file)
    for model in sorted(models, key=len):  # a longer name is a variant
        parts = models[model]
        numbered = _PART.search(parts[0])
        if not numbered:
            return parts[:1]
        if len(parts) >= int(numbered[1]):
            return parts
    return []


def _converted(repository: str, say: Say) -> Path:
    from switchboard.nodes.model.convert import check, convert

    cache = cache_dir() / "models"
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
    from huggingface_hub import snapshot_download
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

    with _hub(offline):
        folder = snapshot_download(
            repository, allow_patterns=patterns, local_files_only=offline, tqdm_class=Progress
        )
    return Path(folder)


@contextmanager
def _hub(offline: bool) -> Iterator[None]:
    """Sends the hub's requests our way, and puts its failures into words."""
    import httpx2
    from huggingface_hub import constants, set_client_factory
    from huggingface_hub.errors import HFValidationError
    from huggingface_hub.utils._http import hf_request_event_hook

    from switchboard.common.network import proxy_for, sync_client

    hooks = {"request": [hf_request_event_hook]}  # it upholds HF_HUB_OFFLINE
    set_client_factory(lambda: sync_client(event_hooks=hooks, follow_redirects=True, timeout=None))
    try:
        if not offline and proxy_for(constants.ENDPOINT):
            constants.HF_HUB_DISABLE_XET = True  # that faster transfer makes its own connections
        yield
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
