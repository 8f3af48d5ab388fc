name: ran
schedule:
  cron: 19 2 12 2 1 *
  timezone: UTC
steps:
- id: tick
  agent: toy
  input:
    op: echo
    value: ran
