"""The nodes that only watch events."""
