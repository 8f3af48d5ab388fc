"""What stands behind a YAML agent. A driver of your own is a subclass of `Driver`."""

from agents.drivers.driver import Driver, Result

__all__ = ["Driver", "Result"]
