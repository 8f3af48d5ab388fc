"""What stands behind a YAML agent. A driver of your own is a subclass of `switchboard.Driver`."""
