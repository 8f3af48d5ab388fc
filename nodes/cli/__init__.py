"""The `switchboard` command, a thin HTTP client."""
