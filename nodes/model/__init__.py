"""Serves the embedded model."""
