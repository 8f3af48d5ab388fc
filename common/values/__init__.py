"""When a text is a number or a boolean."""
