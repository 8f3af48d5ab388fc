"""The router's process: its loop, and what it hears and says."""
