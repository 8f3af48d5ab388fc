"""What several built-in agents need."""
