"""Running one action with no dataflow, for tests and for `switchboard call`."""
