"""Changes to a workspace as data: shown, applied whole, finished after a crash, and undone."""
