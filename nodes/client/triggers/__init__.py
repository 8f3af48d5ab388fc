"""What starts a run without a caller."""
