"""The models on offer: the team, and each pipeline file of the project."""

from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from switchboard.common.errors import InputError, did_you_mean
from switchboard.common.text import parse_json
from switchboard.common.values.references import Reference
from switchboard.common.values.validation import unfenced
from switchboard.nodes.client.chat.errors import ChatError
from switchboard.nodes.client.workbench import pipeline_files
from switchboard.nodes.client.workbench.pipeline_files import PipelineFile

TEAM = "switchboard"
_FILES = "files"  # the parameter that takes the list of what is attached
_MESSAGE = "message"  # the parameter that takes the user's words


def listed(project: Path) -> list[dict[str, Any]]:
    """A pipeline goes by its path, without the ending if nothing else has that name."""
    created = {TEAM: 0}
    for entry in pipeline_files.list_files(project):
        path = PurePosixPath(entry["path"])
        short = str(path.with_suffix(""))
        is_found_by_short = path.suffix.islower() and short not in created
        created[short if is_found_by_short else str(path)] = int(entry["modified"])
    return [{"id": id, "object": "model", "created": time, "owned_by": TEAM} for id, time in created.items()]


def described(project: Path, model: str) -> dict[str, Any]:
    for each in listed(project):
        if each["id"] == model:
            return each
    raise _unknown(project, model)


def _unknown(project: Path, model: str) -> ChatError:
    hint = did_you_mean(model, [each["id"] for each in listed(project)])
    return ChatError(f"There is no model '{model}'. {hint}", "model_not_found", status=404)


def pipeline_for(project: Path, model: str, message: str, files: list[Reference]) -> dict[str, Any]:
    """The fields of a run's body."""
    file = _file_of(project, model)
    declared = pipeline_files.top_level(file["source"]).get("params")
    declared = dict(declared) if isinstance(declared, dict) else {}
    if files and _FILES not in declared:
        raise ChatError(f"This pipeline takes no file: it has no parameter `{_FILES}`.", "invalid_value")
    params = {_FILES: files} if files else {}
    params |= _params({name: value for name, value in declared.items() if name != _FILES}, message)
    return {"source": file["source"], "file": file["path"], "params": params}


def _file_of(project: Path, model: str) -> PipelineFile:
    for path in (f"{model}.yaml", f"{model}.yml", model):
        with suppress(InputError, OSError):
            return pipeline_files.open_file(project, path)
    raise _unknown(project, model)


def _params(declared: dict[str, Any], message: str) -> dict[str, Any]:
    """Words such as "go" must not replace a default such as `target: staging`."""
    given, mistake = _named_values(declared, message)
    if given and not mistake:
        return given
    if _MESSAGE in declared:
        return {_MESSAGE: message}
    required = [name for name, default in declared.items() if default is None]
    takers = required or [name for name, default in declared.items() if default == ""]
    # JSON that names no parameter may be the data for the one that takes the message.
    if mistake and declared and (len(takers) != 1 or given.keys() & declared.keys()):
        raise ChatError(f"The pipeline was not started: {mistake}", "invalid_value")
    if len(required) > 1:
        example = ", ".join(f'"{name}": ...' for name in required)
        raise ChatError(
            f"This pipeline needs several values. Send them as JSON: {{{example}}}", "invalid_value"
        )
    return {takers[0]: message} if len(takers) == 1 else {}


def _named_values(declared: dict[str, Any], message: str) -> tuple[dict[str, Any], str]:
    """Those of a message that is written as a JSON object, and why they are not the parameters."""
    text = unfenced(message).strip()
    if not text.startswith("{"):
        return {}, ""
    try:
        given: dict[str, Any] = parse_json(text)
    except ValueError as error:
        return {}, f"the message is not valid JSON: {error}"
    if unknown := [name for name in given if name not in declared]:
        return given, f"it has no parameter '{unknown[0]}'. {did_you_mean(unknown[0], declared)}"
    return given, ""
