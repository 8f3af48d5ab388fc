"""What an agent is written with, and the node that runs it."""
