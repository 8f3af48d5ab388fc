"""What the router, the nodes and the agents share."""
