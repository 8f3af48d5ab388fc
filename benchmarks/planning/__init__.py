"""How often the configured model plans right."""
