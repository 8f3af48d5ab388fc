"""Which agents there are, and which attempts each holds."""
