"""What a run does next. Nothing here has dora, SQLite, a clock or a model inside."""
