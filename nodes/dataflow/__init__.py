"""Wiring, starting, reaching and stopping a project's dataflow."""
