"""Runs a command on a copy-on-write view of a workspace, with no network and no secrets."""
