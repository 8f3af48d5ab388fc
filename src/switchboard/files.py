"""Finding, reading and changing a user's files, whose encoding and line ends are kept."""

from switchboard.common.config.yaml import parse_yaml
from switchboard.common.errors import explained
from switchboard.common.files import globs, textfile
from switchboard.common.files.changes.change_set import ChangeSet, StaleError
from switchboard.common.files.changes.showing import listed
from switchboard.common.files.kinds import picture_type
from switchboard.common.files.saving import append_to_file, make_folders, replace_file
from switchboard.common.paths import state_dir
from switchboard.common.protocol.messages import Inexact
from switchboard.common.values.references import is_picture, is_reference, references_in

__all__ = [
    "ChangeSet",
    "Inexact",
    "StaleError",
    "append_to_file",
    "explained",
    "globs",
    "is_picture",
    "is_reference",
    "listed",
    "make_folders",
    "parse_yaml",
    "picture_type",
    "references_in",
    "replace_file",
    "state_dir",
    "textfile",
]
