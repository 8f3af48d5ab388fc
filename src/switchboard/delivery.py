"""Posting a message to a target that config.toml names."""

from switchboard.common.delivery import deliver, targets

__all__ = ["deliver", "targets"]
