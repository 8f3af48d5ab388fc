"""Text for people: values, excerpts and error messages, with secrets hidden."""

from switchboard.common.errors import did_you_mean, invalid
from switchboard.common.secrets.known import hide
from switchboard.common.secrets.markers import redact
from switchboard.common.text import as_text, clip, one_line, read_text

__all__ = ["as_text", "clip", "did_you_mean", "hide", "invalid", "one_line", "read_text", "redact"]
