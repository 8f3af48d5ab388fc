temperature: 0
driver_config:
  max_turns: 30
