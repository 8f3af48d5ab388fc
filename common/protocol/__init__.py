"""What crosses between nodes, and what the journal stores."""
