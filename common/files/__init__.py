"""Finding, reading and saving users' files."""
