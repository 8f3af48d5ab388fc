"""The `switchboard` command: a thin HTTP client, and the launcher of the dataflow."""
