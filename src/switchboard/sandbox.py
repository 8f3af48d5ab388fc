"""Running a program on a copy of the workspace."""

from switchboard.common.errors import NoSandboxError
from switchboard.common.process.sandbox.copy import Copy, why_no_sandbox
from switchboard.common.process.sandbox.layer import is_cache

__all__ = ["Copy", "NoSandboxError", "is_cache", "why_no_sandbox"]
