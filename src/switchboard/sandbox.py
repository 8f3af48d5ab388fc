"""Running a program on a copy of the workspace."""

from switchboard.common.errors import NoSandboxError
from switchboard.common.files.changes.showing import listed
from switchboard.common.process.sandbox.copy import Copy, why_no_sandbox
from switchboard.common.process.sandbox.layer import is_cache

__all__ = ["Copy", "NoSandboxError", "is_cache", "listed", "why_no_sandbox"]
