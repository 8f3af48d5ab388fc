"""The router: plans requests, schedules steps and keeps the journal."""
