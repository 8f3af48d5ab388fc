"""Running a program on a copy of the workspace."""

from switchboard.common.errors import NoSandboxError
from switchboard.common.files.changes.caches import is_cache
from switchboard.common.process.sandbox.copy import Copy, why_no_sandbox
from switchboard.common.process.sandbox.hidden import hidden_in

__all__ = ["Copy", "NoSandboxError", "hidden_in", "is_cache", "why_no_sandbox"]
