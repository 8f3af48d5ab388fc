"""Open-ended tasks, done by the configured model and judged by their effects."""
