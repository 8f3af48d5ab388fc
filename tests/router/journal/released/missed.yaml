name: missed
schedule:
  cron: 45 3 12 2 1 *
  timezone: UTC
steps:
- id: tick
  agent: toy
  input:
    op: echo
    value: missed
