"""Running a program for a step."""

from switchboard.common.sdk.programs import (
    ProcessResult,
    check_exit,
    run_process,
    step_environment,
    step_file,
)
from switchboard.common.secrets.known import child_environment

__all__ = ["ProcessResult", "check_exit", "child_environment", "run_process", "step_environment", "step_file"]
